/* A flow seen as a contact attempt: who started it, and how the target responded. */
#pragma once

#include "flow/flow.h"

typedef enum : uint8_t {
    CONTACT_IGNORED,    /* Multicast, a TCP flow whose start was not seen, or another protocol. */
    CONTACT_UNANSWERED, /* The target sent nothing. */
    CONTACT_REFUSED,    /* TCP: the target sent only RST. */
    CONTACT_HALF_OPEN,  /* TCP: the target sent SYN-ACK, and the source did not complete the handshake. */
    CONTACT_ANSWERED,   /* A TCP connection in which the source sent no payload, or an answered datagram. */
    CONTACT_SESSION,    /* A TCP connection in which the source sent payload. */
    CONTACT_UNSOLICITED_SYN_ACK, /* TCP: a SYN-ACK without a SYN, and no other packet except RST. */
} contact_outcome_t;

/** It points into its flow. */
typedef struct {
    const flow_t *flow;
    contact_outcome_t outcome;
    const addr_t *source, *target;
    uint16_t source_port, target_port; /* 0 for ICMP. */
    uint64_t packets, payload_bytes;   /* Sent by the source. */
    uint8_t ttl;                       /* Of the first packet; 0 if unknown. */
    bool is_stealth_probe;             /* TCP without SYN, ACK or RST: a FIN, NULL or Xmas probe. */
    bool is_first; /* Set by the detector: the source has not contacted this port of the target recently. */
} contact_t;

contact_t contact_from_flow(const flow_t *flow);
/** Whether `port` is that of a UDP service that attackers scan for, and use to amplify a flood. */
bool contact_is_udp_service_port(uint16_t port);

static inline bool contact_has_failed(const contact_t *contact)
{
    return contact->outcome == CONTACT_UNANSWERED || contact->outcome == CONTACT_REFUSED;
}

/** Returns the source's mean payload bytes per packet. */
static inline uint64_t contact_get_mean_payload(const contact_t *contact)
{
    return contact->payload_bytes / contact->packets;
}
