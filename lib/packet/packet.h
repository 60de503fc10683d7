/* A decoded packet, and the decoder. */
#pragma once

#include "base/addr.h"
#include "packet/counters.h"
#include "packet/frame.h"
#include "packet/packet_summary.h"

enum {
    PACKET_SRC,
    PACKET_DST
};
enum {
    PACKET_MAX_TUNNELS = 8
};

/** The fields that identify a flow. */
typedef struct {
    addr_t addr[2];
    uint16_t port[2]; /* ICMP: the type, then the paired request or reply type, or else the code. */
    uint16_t vlan, inner_vlan;
    uint16_t echo_id; /* The identifier of an ICMP request or reply. */
    uint8_t proto;
    /* A hash of the VLAN ids, the MPLS VPN label and the overlay network ids around the packet; 0 if there
     * are none. One connection may be seen with several values, so it is not part of the flow hash. */
    uint32_t network_id;
} packet_key_t;

/** Set in network_id if it includes a VNI, a GRE key or an I-SID. */
constexpr uint32_t PACKET_NETWORK_IS_OVERLAY = UINT32_C(1) << 31;

static inline void packet_key_add_network(packet_key_t *key, uint32_t id, bool is_overlay)
{
    uint32_t hash = key->network_id * UINT32_C(0x9e3779b1) + id + (id >> 31);
    is_overlay |= key->network_id >> 31;
    key->network_id = is_overlay ? hash | PACKET_NETWORK_IS_OVERLAY : hash & ~PACKET_NETWORK_IS_OVERLAY;
}

typedef enum : uint8_t {
    FRAGMENT_NONE,
    FRAGMENT_FIRST,
    FRAGMENT_LATER
} packet_fragment_type_t;

/** Identifies the IP datagram that a fragment belongs to. It has no padding, so memcmp can compare it. */
typedef struct {
    addr_t addr[2];
    uint32_t id, proto, network_id;
} packet_datagram_key_t;

/** The members that only fragments have are last, so that other packets touch fewer cache lines. */
typedef struct {
    packet_key_t key;         /* A non-first fragment has no ports. */
    packet_summary_t summary; /* SUMMARY_FROM_SERVER is not set yet. */
    const uint8_t *payload;   /* It points into the frame. */
    uint32_t payload_captured;
    uint32_t ip_id_and_offset;         /* IP ID and fragment offset, or 0 if the IP ID is 0 or absent. */
    uint8_t transport_header_captured; /* The bytes of the transport header that precede `payload`. */
    packet_fragment_type_t fragment_type;
    bool is_tunnelled;
    bool is_offloaded;            /* The IP length field is 0, or a UDP packet holds several datagrams. */
    uint16_t last_ethertype;      /* Of a frame without IP: the header at which decoding ended, or 0. */
    uint16_t proxy_header_length; /* The preprocessor moves `payload` past a PROXY protocol header. */

    /* Set only for fragments. */
    packet_datagram_key_t datagram;
    bool is_outer_fragment; /* The outer packet is the fragment; `summary` is the inner one's. */
} packet_t;

/** Returns the start of the transport header in the frame. */
static inline const uint8_t *packet_get_transport_header(const packet_t *packet)
{
    return packet->payload - packet->transport_header_captured;
}

/** Fills `packet` and returns COUNTER_in_flows, or returns the counter for the reason to drop the frame. */
counter_t packet_decode(const frame_t *frame, bool decapsulate, packet_t *packet);

/** True if `type` belongs to a request/reply pair of ICMP or ICMPv6, as selected by `proto`. */
bool icmp_type_is_paired(uint8_t proto, uint16_t type);
/** True if the ICMP type in `key` is the reply type of a request/reply pair. */
bool packet_is_icmp_reply(const packet_key_t *key);
