#include "flow/network_match.h"

enum {
    MAX_ROUTER_HOPS = 4 /* Between two capture points. */
};

static constexpr int64_t MAX_ROUTER_DELAY_NS = 3 * NS_PER_S; /* It includes address resolution. */

typedef struct {
    bool is_routed;       /* The TTL differs slightly from that of the flow's packets. */
    bool is_copy;         /* The deduplicator saw the same bytes in the flow's network. */
    bool is_one_untagged; /* Mirror ports tag a packet on egress but not on ingress, or vice versa. */
} network_evidence_t;

static network_match_t match_tcp_segment(const flow_entry_t *entry, side_t side,
                                         const packet_summary_t *segment, network_evidence_t evidence)
{
    if (segment->tcp_flags & TH_SYN) {
        if (!(entry->syn_sides & 1 << side) || entry->isn[side] != segment->seq)
            return NETWORK_MATCH_NONE;
        return evidence.is_routed ? NETWORK_MATCH_ALIAS
               : evidence.is_copy ? NETWORK_MATCH_SUSPECTED_COPY
                                  : NETWORK_MATCH_NONE;
    }
    bool is_same_stream = segment->seq == entry->stream.next_seq[side] ||
                          ((evidence.is_routed || evidence.is_one_untagged) &&
                           tcp_stream_is_in_sequence(&entry->stream, side, segment));
    return evidence.is_copy || is_same_stream ? NETWORK_MATCH_ALIAS : NETWORK_MATCH_NONE;
}

/* True if `packet` is the flow's first packet, delayed for longer than the deduplicator waits. */
static bool is_late_copy(const flow_entry_t *entry, const packet_t *packet)
{
    const flow_t *flow = &entry->flow;
    return flow->summary_count > 0 && (uint16_t)packet->ip_id_and_offset == entry->networks.first_ip_id &&
           packet->summary.payload_length == flow->packet_summaries[0].payload_length &&
           ABS(packet->summary.time_ns - flow->first_ns) < MAX_ROUTER_DELAY_NS;
}

network_match_t network_match_other_network(const flow_entry_t *entry, side_t side,
                                            const preprocessed_packet_t *preprocessed)
{
    const flow_networks_t *networks = &entry->networks;
    const packet_t *packet = &preprocessed->packet;
    const packet_summary_t *summary = &packet->summary;
    bool is_tcp = !(summary->flags & SUMMARY_NO_TCP);
    if (!(networks->known_sides & 1 << side))
        return !is_tcp || tcp_stream_is_in_sequence(&entry->stream, side, summary) ? NETWORK_MATCH_REVERSE
                                                                                   : NETWORK_MATCH_NONE;
    uint32_t packet_id = packet->key.network_id, flow_id = networks->ids[side];
    if (networks->has_alias && (packet_id == networks->alias_id || packet_id == networks->ids[!side]))
        return NETWORK_MATCH_ALIAS;

    int hop_count = ABS(summary->ttl - networks->ttls[side]);
    network_evidence_t evidence = { .is_routed = hop_count > 0 && hop_count <= MAX_ROUTER_HOPS,
                                    .is_one_untagged = packet_id == 0 || flow_id == 0 };
    /* Only a router forwards between two overlay networks. */
    evidence.is_copy = preprocessed->dedup_status == DEDUP_OTHER_NETWORK &&
                       preprocessed->original_network_id == flow_id &&
                       (hop_count > 0 || !(packet_id & flow_id & PACKET_NETWORK_IS_OVERLAY));
    if (is_tcp)
        return match_tcp_segment(entry, side, summary, evidence);
    /* Without an IP ID, the announcements that one device sends into each VLAN are identical. */
    bool is_forwarded = evidence.is_copy
                            ? hop_count > 0 || evidence.is_one_untagged || packet->ip_id_and_offset != 0
                            : evidence.is_routed && is_late_copy(entry, packet);
    return is_forwarded ? NETWORK_MATCH_ALIAS : NETWORK_MATCH_NONE;
}

void network_match_add_packet(flow_entry_t *entry, side_t side, const packet_t *packet)
{
    flow_networks_t *networks = &entry->networks;
    uint32_t network_id = packet->key.network_id;
    if (networks->known_sides == 0)
        networks->first_ip_id = packet->ip_id_and_offset;
    if (!(networks->known_sides & 1 << side)) {
        networks->known_sides |= 1 << side;
        networks->ids[side] = network_id;
        networks->ttls[side] = packet->summary.ttl;
    } else if (network_id != networks->ids[side] &&
               (!networks->has_alias || network_id != networks->ids[!side])) {
        networks->has_alias = true;
        networks->alias_id = network_id;
    }
}
