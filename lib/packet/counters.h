/* Packet and flow counters. Invalid packets are counted, not logged. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Each packet read has exactly one disposition, so these counters sum to `packets`. */
#define PACKET_DISPOSITIONS(X)                                                \
    X(in_flows, "Packets assigned to a flow.")                                \
    X(non_ip, "Frames that carry no IP packet, such as ARP.")                 \
    X(malformed, "Packets with invalid or inconsistent headers.")             \
    X(truncated, "Packets truncated before their ports and lengths.")         \
    X(unknown_link, "Frames of a link type that cannot be decoded.")          \
    X(duplicates, "Duplicate packets, such as those from a mirror port.")     \
    X(unmatched_fragments, "IP fragments whose first fragment was not seen.") \
    X(tunnel_fragments, "Later fragments of a tunnel packet, counted in full with its first fragment.")

#define PACKET_COUNTERS(X)                                                                     \
    X(packets, "Packets read.")                                                                \
    PACKET_DISPOSITIONS(X)                                                                     \
    X(snapped, "Packets in flows that lost payload to the snap length.")                       \
    X(offloaded, "Packets in flows that exceed the MTU because of segmentation offload.")      \
    X(tunnelled, "Packets in flows that were decapsulated from a tunnel.")                     \
    X(invalid_names, "Server names that were rejected because they are not host names.")       \
    X(undecryptable_quic,                                                                      \
      "QUIC packets with an unknown version, and Initial packets that failed authentication.") \
    X(reassembly_drops, "Handshakes and DNS responses discarded at a reassembly limit.")       \
    X(dns_cache_drops, "Unexpired DNS answers evicted because the DNS cache was full.")        \
    X(flows, "Flows that have ended.")                                                         \
    X(one_way_flows, "Ended flows with packets in one direction only.")                        \
    X(evicted_flows, "Flows ended early because the flow table was full.")                     \
    X(tcp_flows, "Ended TCP flows that continued past the handshake.")                         \
    X(one_way_tcp_flows, "Of those, flows seen in one direction only: the capture is asymmetric.")

#define AS_FIELD(name, help) uint64_t name;
typedef struct {
    PACKET_COUNTERS(AS_FIELD)
    /* A majority vote (Boyer-Moore) on the EtherType of the non_ip frames. */
    uint16_t non_ip_ethertype, non_ip_vote_count;
} counters_t;
#undef AS_FIELD

#define AS_INDEX(name, help) COUNTER_##name,
typedef enum : uint8_t {
    PACKET_COUNTERS(AS_INDEX) COUNTER_COUNT
} counter_t;
#undef AS_INDEX

/** The range of dispositions of packets that were not added to a flow. */
enum {
    COUNTER_FIRST_SKIPPED = COUNTER_in_flows + 1,
    COUNTER_LAST_SKIPPED = COUNTER_tunnel_fragments
};

typedef struct {
    const char *name, *help;
    size_t offset;
} counter_info_t;

const counter_info_t *counter_get_info(counter_t counter);
uint64_t counters_get(const counters_t *counters, counter_t counter);
void counters_add(counters_t *counters, counter_t counter, uint64_t amount);
/** Call for each non_ip frame, with its last_ethertype. */
void counters_add_ethertype(counters_t *counters, uint16_t ethertype);
void counters_merge(counters_t *sum, const counters_t *addend);
