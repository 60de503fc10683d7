#include "flow/entry.h"

#include <glib.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

enum {
    FIRST_AMBIGUOUS_PORT = 600, /* NFS and other RPC clients bind reserved ports from 600 up. */
    FIRST_EPHEMERAL_PORT = 32768,
    ETHERNET_MTU = 1500,
    MAX_SYN_DATA = 65535, /* Data in a SYN advances the acknowledgement number. */
};

/* Returns 0 for a server port, 1 for an ambiguous port, and 2 for an ephemeral port or port 0, which a
 * client that expects no reply may use. */
static int get_port_rank(uint16_t port)
{
    return port == 0 ? 2 : (port >= FIRST_AMBIGUOUS_PORT) + (port >= FIRST_EPHEMERAL_PORT);
}

/* Returns the side that sent a flow's first packet. Uses, in order: the SYN and ACK flags, a multicast or
 * broadcast destination, the ICMP type and the port ranks. On a tie the sender is the client. */
static side_t infer_sender_side(const packet_t *packet)
{
    const packet_key_t *key = &packet->key;
    if (packet->summary.tcp_flags & TH_SYN)
        return packet->summary.tcp_flags & TH_ACK ? SIDE_SERVER : SIDE_CLIENT;
    if (addr_is_multicast_or_broadcast(&key->addr[PACKET_DST]))
        return SIDE_CLIENT;
    if (key->proto == IPPROTO_ICMP || key->proto == IPPROTO_ICMPV6)
        return packet_is_icmp_reply(key) ? SIDE_SERVER : SIDE_CLIENT;
    return get_port_rank(key->port[PACKET_SRC]) < get_port_rank(key->port[PACKET_DST]) ? SIDE_SERVER
                                                                                       : SIDE_CLIENT;
}

side_t flow_entry_init(flow_entry_t *entry, const packet_t *packet, uint64_t key_extension)
{
    side_t side = infer_sender_side(packet);
    *entry = (flow_entry_t){ .key_extension = key_extension,
                             .needs_dns_lookup = true,
                             .flow = { .vlan = packet->key.vlan, .proto = packet->key.proto } };
    entry->flow.addr[side] = packet->key.addr[PACKET_SRC];
    entry->flow.port[side] = packet->key.port[PACKET_SRC];
    entry->flow.addr[!side] = packet->key.addr[PACKET_DST];
    entry->flow.port[!side] = packet->key.port[PACKET_DST];
    return side;
}

void flow_entry_free_buffers(flow_entry_t *entry, flow_entry_context_t *context)
{
    window_pool_free(&context->window_pool, (packet_summary_t *)entry->flow.packet_summaries,
                     entry->summary_capacity);
    entry->flow.packet_summaries = nullptr;
    entry->flow.summary_count = entry->summary_capacity = 0;
    g_clear_pointer(&entry->timeline, g_free);
}

void flow_entry_start_continuation(flow_entry_t *entry, flow_entry_context_t *context)
{
    flow_entry_free_buffers(entry, context);
    flow_t *flow = &entry->flow;
    *flow = (flow_t){ .addr = { flow->addr[0], flow->addr[1] },
                      .port = { flow->port[0], flow->port[1] },
                      .vlan = flow->vlan,
                      .proto = flow->proto,
                      .quality = FLOW_CONTINUED,
                      .message_sizes = flow->message_sizes,
                      .server_name = flow->server_name,
                      .server_name_source = flow->server_name_source };
    entry->has_earlier_payload |= entry->window_payload_packets > 0;
    entry->window_payload_packets = 0;
    entry->window_full = entry->window_changed = entry->was_reported = false;
}

/* True if a SYN from `side` with sequence number `isn` belongs to this connection. */
static bool is_isn_consistent(const flow_entry_t *entry, side_t side, uint32_t isn, bool precedes_flow)
{
    if (!(entry->isn_sides & 1 << side))
        return !entry->past_handshake;
    /* The ISN of a SYN that was captured out of order is slightly below the inferred ISN. */
    bool is_inferred = !(entry->syn_sides & 1 << side);
    return entry->isn[side] - isn <= (is_inferred && precedes_flow ? MAX_SYN_DATA : 0);
}

bool flow_entry_is_superseded(const flow_entry_t *entry, side_t side, const packet_summary_t *summary)
{
    if ((summary->tcp_flags & (TH_SYN | TH_RST)) != TH_SYN)
        return false;
    /* Some embedded devices use the same ISN for every connection. */
    if (flow_entry_has_both_fins(entry) && !(summary->tcp_flags & TH_ACK) &&
        summary->time_ns > entry->flow.last_ns)
        return true;
    bool precedes_flow = summary->time_ns <= entry->flow.first_ns;
    if (is_isn_consistent(entry, side, summary->seq, precedes_flow))
        return false;
    if (!(summary->tcp_flags & TH_ACK))
        return true;
    /* With SYN cookies, each SYN-ACK for the same SYN may have a different ISN. */
    return entry->past_handshake && !is_isn_consistent(entry, !side, summary->ack - 1, precedes_flow);
}

bool flow_entry_is_resumed_by(const flow_entry_t *entry, side_t side, const packet_summary_t *summary)
{
    return summary->flags & SUMMARY_NO_TCP ||
           (!(summary->tcp_flags & TH_SYN) && tcp_stream_is_in_sequence(&entry->stream, side, summary));
}

#define SWAP_SIDES(pair)                                \
    do {                                                \
        typeof((pair)[0]) client = (pair)[SIDE_CLIENT]; \
        (pair)[SIDE_CLIENT] = (pair)[SIDE_SERVER];      \
        (pair)[SIDE_SERVER] = client;                   \
    } while (0)

static uint8_t swap_side_bits(uint8_t sides)
{
    return sides >> 1 | (sides & 1) << 1;
}

static void swap_sides(flow_entry_t *entry)
{
    flow_t *flow = &entry->flow;
    SWAP_SIDES(flow->addr);
    SWAP_SIDES(flow->port);
    SWAP_SIDES(flow->packets);
    SWAP_SIDES(flow->bytes);
    SWAP_SIDES(flow->payload_bytes);
    SWAP_SIDES(flow->payload_summary);
    SWAP_SIDES(entry->payload_prefixes);
    SWAP_SIDES(entry->isn);
    timeline_swap_sides(entry->timeline);
    SWAP_SIDES(entry->networks.ids);
    SWAP_SIDES(entry->networks.ttls);
    entry->networks.known_sides = swap_side_bits(entry->networks.known_sides);
    SWAP_SIDES(entry->stream.next_seq);
    entry->stream.known_sides = swap_side_bits(entry->stream.known_sides);
    entry->stream.closed_sides = swap_side_bits(entry->stream.closed_sides);
    entry->fin_sides = swap_side_bits(entry->fin_sides);
    entry->isn_sides = swap_side_bits(entry->isn_sides);
    for (uint32_t i = 0; i < flow->summary_count; i++)
        ((packet_summary_t *)flow->packet_summaries)[i].flags ^= SUMMARY_FROM_SERVER;
    entry->window_changed = entry->needs_dns_lookup = true;
}

/* Returns the sender's side. Swaps client and server if a late handshake contradicts the port heuristic. */
static side_t track_syn(flow_entry_t *entry, side_t side, const packet_summary_t *summary)
{
    side_t handshake_side = summary->tcp_flags & TH_ACK ? SIDE_SERVER : SIDE_CLIENT;
    if (handshake_side != side && !entry->syn_sides && !(entry->flow.quality & FLOW_CONTINUED)) {
        swap_sides(entry);
        side = handshake_side;
    }
    entry->isn[side] = summary->seq;
    if (!entry->past_handshake) /* With SYN cookies, each SYN-ACK may have a different ISN. */
        entry->stream.known_sides &= ~(1 << side);
    entry->syn_sides |= 1 << side;
    entry->isn_sides |= 1 << side;
    if (summary->flags & SUMMARY_MSS)
        entry->mss = MAX(entry->mss, summary->mss_or_urgent);
    if (!entry->past_handshake) /* A refused connection may be accepted on retry. */
        entry->has_rst = false;
    return side;
}

static void infer_isn(flow_entry_t *entry, side_t side, uint32_t next_seq)
{
    if (entry->isn_sides & 1 << side)
        return;
    entry->isn[side] = next_seq - 1;
    entry->isn_sides |= 1 << side;
}

static side_t track_tcp(flow_entry_t *entry, side_t side, const packet_summary_t *summary)
{
    uint8_t flags = summary->tcp_flags;
    if (flags & TH_RST) {
        entry->has_rst = true;
        return side;
    }
    if (flags & TH_SYN)
        side = track_syn(entry, side, summary);
    else
        entry->past_handshake = true;
    infer_isn(entry, side, summary->seq);
    if (flags & TH_ACK)
        infer_isn(entry, !side, summary->ack);
    if (flags & TH_FIN)
        entry->fin_sides |= 1 << side;
    return side;
}

/* The first capacities fit a single SYN, a request with its response, and a full default window. */
static void grow_window(flow_entry_t *entry, flow_entry_context_t *context)
{
    uint32_t old_capacity = entry->summary_capacity;
    uint32_t target_capacity = old_capacity + MAX(old_capacity / 2, 2);
    /* A SYN flood fills the table with TCP flows of one or two packets. */
    if (entry->flow.proto == IPPROTO_TCP && old_capacity <= 2)
        target_capacity = old_capacity < 2 ? old_capacity + 1 : 10;
    entry->summary_capacity = MAX(MIN(target_capacity, context->window.max_packets), old_capacity + 1);
    entry->flow.packet_summaries =
        window_pool_grow(&context->window_pool, (packet_summary_t *)entry->flow.packet_summaries,
                         old_capacity, entry->summary_capacity);
}

static void add_to_window(flow_entry_t *entry, side_t side, const packet_t *packet,
                          flow_entry_context_t *context)
{
    flow_t *flow = &entry->flow;
    if (flow->summary_count == entry->summary_capacity)
        grow_window(entry, context);
    const packet_summary_t *summary = &packet->summary;
    packet_summary_t *stored = (packet_summary_t *)&flow->packet_summaries[flow->summary_count++];
    *stored = *summary;
    stored->flags = summary->flags | side;

    if (summary->payload_length > 0 && !summary->is_later_fragment) {
        payload_summary_add_packet(flow->payload_summary, entry->payload_prefixes, side, packet->payload,
                                   packet->payload_captured, summary->payload_length, context->payload_bytes);
        entry->window_payload_packets++;
    }
    bool is_unlimited = context->window.payload_packets == FLOW_WINDOW_ALL;
    entry->window_changed = true;
    entry->window_full = flow->summary_count >= context->window.max_packets ||
                         (!is_unlimited && entry->window_payload_packets >= context->window.payload_packets);
}

/* Adds `packet` without its PROXY protocol header. The sequence numbers of the earlier summaries are moved
 * past the header, so that the window describes the connection as the client made it. */
static void add_to_window_after_proxy_header(flow_entry_t *entry, side_t side, const packet_t *packet,
                                             flow_entry_context_t *context)
{
    uint32_t header_length = packet->proxy_header_length,
             header_seq = packet->summary.seq + !!(packet->summary.tcp_flags & TH_SYN);
    for (uint32_t i = 0; i < entry->flow.summary_count; i++) {
        packet_summary_t *earlier = (packet_summary_t *)&entry->flow.packet_summaries[i];
        if (packet_summary_get_side(earlier) != side)
            earlier->ack += earlier->ack == header_seq ? header_length : 0;
        else if (header_seq - earlier->seq <= 1)
            earlier->seq += header_length;
    }
    packet_t remainder = *packet;
    remainder.summary.seq += header_length;
    remainder.summary.payload_length -= header_length;
    if (remainder.summary.payload_captured != SUMMARY_ALL_CAPTURED)
        remainder.summary.payload_captured -= header_length;
    if (remainder.summary.payload_length > 0 || remainder.summary.tcp_flags & (TH_SYN | TH_FIN))
        add_to_window(entry, side, &remainder, context);
}

/* A bounded window omits the segments that carry no new data, so that they do not displace those that do.
 * The window of the entire flow keeps them for the retransmission features. */
static void add_to_window_unless_redundant(flow_entry_t *entry, side_t side, const packet_t *packet,
                                           flow_entry_context_t *context)
{
    const packet_summary_t *summary = &packet->summary;
    if (!(summary->flags & SUMMARY_NO_TCP) && context->window.payload_packets != FLOW_WINDOW_ALL &&
        G_UNLIKELY(tcp_stream_check_redundant(&entry->stream, &entry->flow, side, summary))) {
        if (entry->flow.summary_count > 0 && !(summary->tcp_flags & (TH_SYN | TH_FIN)))
            return;
        packet_t header = *packet; /* A window is never empty, and has every SYN and FIN. */
        header.summary.seq += summary->tcp_flags & TH_SYN ? 0 : summary->payload_length;
        header.summary.payload_length = 0;
        header.summary.payload_captured = SUMMARY_ALL_CAPTURED;
        add_to_window(entry, side, &header, context);
    } else if (G_UNLIKELY(packet->proxy_header_length > 0)) {
        add_to_window_after_proxy_header(entry, side, packet, context);
    } else {
        add_to_window(entry, side, packet, context);
    }
}

static void update_message_sizes(flow_entry_t *entry, side_t side, const packet_t *packet)
{
    message_sizes_state_t *state = &entry->message_sizes_state;
    uint32_t length = packet->summary.payload_length - packet->proxy_header_length;
    if (length == 0)
        return;
    if (state->count == 0 &&
        (side != SIDE_CLIENT || !message_sizes_is_handshake(packet, entry->syn_sides & 1 << SIDE_CLIENT)))
        state->is_finished = true;
    else
        message_sizes_add_packet(&entry->flow.message_sizes, state, side, length);
}

static unsigned get_packet_quality_flags(const flow_entry_t *entry, const packet_t *packet)
{
    const packet_summary_t *summary = &packet->summary;
    bool is_truncated =
        summary->payload_captured != SUMMARY_ALL_CAPTURED || summary->flags & SUMMARY_OPTIONS_TRUNCATED;
    bool is_oversized = !(summary->flags & SUMMARY_NO_TCP) &&
                        summary->header_length + summary->payload_length > ETHERNET_MTU &&
                        summary->payload_length > entry->mss;
    return (is_truncated ? FLOW_TRUNCATED : 0) | (is_oversized || packet->is_offloaded ? FLOW_OFFLOADED : 0);
}

[[gnu::always_inline]] inline unsigned flow_entry_count_packet(flow_entry_t *entry, side_t side,
                                                               const packet_t *packet,
                                                               flow_entry_context_t *context)
{
    const packet_summary_t *summary = &packet->summary;
    flow_t *flow = &entry->flow;
    if (G_UNLIKELY(timeline_get_minute(summary->time_ns) != timeline_get_minute(flow->last_ns)))
        entry->timeline = timeline_add_packet(entry->timeline, flow, side, summary);
    flow->first_ns = MIN(flow->first_ns, summary->time_ns);
    flow->last_ns = MAX(flow->last_ns, summary->time_ns);
    flow->packets[side]++;
    flow->bytes[side] += (uint64_t)summary->header_length + summary->payload_length;
    flow->payload_bytes[side] += summary->payload_length;
    dialogue_add_packet(&flow->dialogue, side, packet->payload,
                        context->payload_bytes ? packet->payload_captured : 0, summary->payload_length);
    flow->vlan = flow->vlan ?: packet->key.vlan;
    if (!(summary->flags & SUMMARY_NO_TCP))
        tcp_stream_add_segment(&entry->stream, side, summary);
    unsigned quality = get_packet_quality_flags(entry, packet);
    flow->quality |= quality;
    return quality;
}

unsigned flow_entry_add_packet(flow_entry_t *entry, side_t side, const packet_t *packet,
                               flow_entry_context_t *context)
{
    const packet_summary_t *summary = &packet->summary;
    flow_t *flow = &entry->flow;
    bool is_first_packet = flow->packets[SIDE_CLIENT] + flow->packets[SIDE_SERVER] == 0;
    if (is_first_packet)
        flow->first_ns = flow->last_ns = summary->time_ns;
    if (!(summary->flags & SUMMARY_NO_TCP))
        side = track_tcp(entry, side, summary);
    else if (!is_first_packet)
        entry->past_handshake = true;

    if (!entry->message_sizes_state.is_finished)
        update_message_sizes(entry, side, packet);
    if (!entry->window_full)
        add_to_window_unless_redundant(entry, side, packet, context);
    else if (context->window.max_packets == FLOW_WINDOW_MAX_PACKETS &&
             flow->summary_count >= FLOW_WINDOW_MAX_PACKETS)
        flow->quality |= FLOW_CAPPED;
    return flow_entry_count_packet(entry, side, packet, context);
}

void flow_entry_update_quality(flow_entry_t *entry)
{
    flow_t *flow = &entry->flow;
    flow->quality &= ~(FLOW_ONE_WAY | FLOW_MID_STREAM | FLOW_NO_SYN);
    if (flow->packets[SIDE_CLIENT] == 0 || flow->packets[SIDE_SERVER] == 0)
        flow->quality |= FLOW_ONE_WAY;
    if (flow->proto == IPPROTO_TCP && !(entry->syn_sides & 1 << SIDE_CLIENT))
        flow->quality |= entry->syn_sides ? FLOW_NO_SYN : FLOW_MID_STREAM;
}
