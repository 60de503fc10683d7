#include "feature/moore/sequence.h"

#include <math.h>

#include "feature/context.h"
#include "feature/moore/segments.h"

/* Bounds the work per packet: bytes beyond the first MAX_OVERLAPS overlapped segments count as
 * retransmitted. */
enum {
    MAX_OVERLAPS = 256
};

/* The state of one direction: the segments sent, and the peer's acknowledgements and window. */
typedef struct {
    sequence_stats_t *stats;
    segment_list_t segments;
    segment_t *acked;      /* This segment and all before it are acknowledged. */
    int64_t acked_sent_ns; /* Latest transmission time of any acknowledged segment. */
    int64_t unwrap_base;   /* A recent unwrapped sequence number. */
    int64_t syn_seq, fin_seq, latest_end;
    uint32_t full_size, duplicate_ack_count;
    uint32_t peer_ack;
    uint16_t peer_window;
    bool started, past_syn, fin_seen, rst_seen, peer_zero_window, past_initial_window;
} tcp_sender_t;

static int64_t unwrap_sequence(const tcp_sender_t *sender, uint32_t number)
{
    return sender->unwrap_base + (int32_t)(number - (uint32_t)sender->unwrap_base);
}

static void record_retransmission(tcp_sender_t *sender, segment_t *segment, int64_t now, bool record_delay)
{
    uint64_t *counts = sender->stats->counts;
    segment->retransmission_count++;
    if (!record_delay)
        return;
    if (segment->start <= sender->acked->start) {
        sender->acked_sent_ns = now;
    } else {
        counts[SEQUENCE_MAX_RETRANSMISSIONS] =
            MAX(counts[SEQUENCE_MAX_RETRANSMISSIONS], segment->retransmission_count);
        moments_add(&sender->stats->delays[DELAY_RETRANSMISSION], get_elapsed_ns(segment->sent_ns, now));
    }
    segment->sent_ns = now;
}

static segment_t *fill_gap(tcp_sender_t *sender, segment_t *previous, int64_t start, int64_t end, int64_t now)
{
    if (start < sender->acked->start) {
        sender->stats->counts[SEQUENCE_CUMULATIVELY_ACKED]++;
        sender->acked_sent_ns = now;
    }
    return segment_list_insert_after(&sender->segments, previous, start,
                                     MIN(end, previous->next->start) - start, now);
}

/* Records the range [start, end), which starts before the end of the last segment. Returns the number of
 * retransmitted bytes. */
static uint64_t record_overlap(tcp_sender_t *sender, int64_t start, int64_t end, int64_t now)
{
    segment_list_t *list = &sender->segments;
    int64_t overlap_end = MIN(end, segment_get_end(list->last));
    segment_t *segment = segment_list_find(list, start);
    uint64_t retransmitted_bytes = 0;
    bool out_of_order = false;

    for (unsigned overlaps = 0; start < overlap_end && overlaps < MAX_OVERLAPS; overlaps++) {
        if (start >= segment_get_end(segment) && start < segment->next->start) {
            out_of_order |= end < segment_get_end(segment->next);
            segment = fill_gap(sender, segment, start, end, now);
        } else {
            if (start >= segment_get_end(segment))
                segment = segment->next;
            record_retransmission(sender, segment, now, retransmitted_bytes == 0);
            retransmitted_bytes += MIN(end, segment_get_end(segment)) - start;
        }
        start = segment_get_end(segment);
    }
    if (end > overlap_end)
        segment_list_append(list, overlap_end, end - overlap_end, now);
    sender->stats->counts[SEQUENCE_OUT_OF_ORDER] += out_of_order;
    return retransmitted_bytes + MAX(overlap_end - start, 0);
}

static void count_segment(tcp_sender_t *sender, const packet_summary_t *packet, uint64_t length,
                          uint64_t retransmitted_bytes)
{
    uint64_t *counts = sender->stats->counts;
    uint64_t new_bytes = length - retransmitted_bytes;
    unsigned first_syn = packet->tcp_flags & TH_SYN && sender->stats->syn_count == 0;
    unsigned first_fin = packet->tcp_flags & TH_FIN && !sender->fin_seen;
    counts[SEQUENCE_UNIQUE_BYTES] +=
        MIN(packet->payload_length, new_bytes - MIN(new_bytes, first_syn + first_fin));
    if (retransmitted_bytes) {
        counts[SEQUENCE_RETRANSMITTED_PACKETS]++;
        counts[SEQUENCE_RETRANSMITTED_BYTES] += retransmitted_bytes;
    } else if (packet->payload_length && !sender->past_initial_window) {
        counts[SEQUENCE_INITIAL_PACKETS]++;
        counts[SEQUENCE_INITIAL_BYTES] += packet->payload_length;
    }
}

static void process_segment(tcp_sender_t *sender, const packet_summary_t *packet)
{
    bool syn = packet->tcp_flags & TH_SYN, fin = packet->tcp_flags & TH_FIN;
    int64_t start = unwrap_sequence(sender, packet->seq),
            length = (int64_t)packet->payload_length + syn + fin;
    sender->latest_end = start + packet->payload_length;
    sender->past_syn |= !syn;
    sender->rst_seen |= !!(packet->tcp_flags & TH_RST);
    if (length == 0)
        return;

    if (sender->peer_zero_window && !syn) {
        sender->stats->counts[SEQUENCE_PROBE_PACKETS]++;
        sender->stats->counts[SEQUENCE_PROBE_BYTES] += packet->payload_length;
    } else if (start >= segment_get_end(sender->segments.last)) {
        segment_list_append(&sender->segments, start, MIN(length, UINT32_MAX), packet->time_ns);
        count_segment(sender, packet, length, 0);
    } else {
        count_segment(sender, packet, length, record_overlap(sender, start, start + length, packet->time_ns));
    }

    sender->unwrap_base = start;
    sender->started = true;
    if (syn) {
        sender->stats->syn_count++;
        sender->syn_seq = start;
    }
    if (fin) {
        sender->fin_seen = true;
        sender->fin_seq = sender->latest_end;
    }
}

static void sample_rtt(tcp_sender_t *sender, const segment_t *segment, int64_t now)
{
    sequence_stats_t *stats = sender->stats;
    uint64_t rtt = get_elapsed_ns(segment->sent_ns, now);
    moments_add(&stats->delays[DELAY_RTT], rtt);
    if (stats->syn_count == 1 && segment->start == sender->syn_seq)
        stats->handshake_rtt = ns_to_seconds(rtt);

    if (segment->length > sender->full_size || sender->full_size == 1) {
        sender->full_size = segment->length;
        stats->delays[DELAY_FULL_SIZE_RTT] = (moments_t){};
    }
    if (segment->length == sender->full_size)
        moments_add(&stats->delays[DELAY_FULL_SIZE_RTT], rtt);
}

static void acknowledge_segments(tcp_sender_t *sender, int64_t ack, int64_t now)
{
    uint64_t *counts = sender->stats->counts;
    for (segment_t *segment = sender->acked->next; segment && segment->start < ack; segment = segment->next) {
        if (ack != segment_get_end(segment))
            counts[SEQUENCE_CUMULATIVELY_ACKED]++;
        else if (sender->acked_sent_ns > segment->sent_ns)
            counts[SEQUENCE_POST_LOSS_ACKS]++;
        else if (segment->retransmission_count == 0)
            sample_rtt(sender, segment, now);
        sender->acked_sent_ns = MAX(sender->acked_sent_ns, segment->sent_ns);
        sender->acked = segment;
        sender->duplicate_ack_count = 0;
    }
}

static void process_ack(tcp_sender_t *sender, const packet_summary_t *packet)
{
    uint64_t *counts = sender->stats->counts;
    int64_t ack = unwrap_sequence(sender, packet->ack);
    if (ack != segment_get_end(sender->acked)) {
        acknowledge_segments(sender, ack, packet->time_ns);
    } else if (sender->past_syn && !packet->payload_length && packet->ack == sender->peer_ack &&
               packet->window == sender->peer_window) {
        counts[SEQUENCE_DUPLICATE_ACKS]++;
        counts[SEQUENCE_TRIPLE_DUPLICATES] += ++sender->duplicate_ack_count == 3;
    } else {
        sender->duplicate_ack_count = 0;
    }
    if (sender->started && ack != sender->syn_seq + 1)
        sender->past_initial_window = true;
}

static void process_peer_packet(tcp_sender_t *sender, const packet_summary_t *packet)
{
    if (packet->tcp_flags & TH_ACK)
        process_ack(sender, packet);
    if (packet->tcp_flags & TH_RST || !(packet->tcp_flags & (TH_ACK | TH_SYN)))
        return;
    sender->peer_ack = packet->ack;
    sender->peer_window = packet->window;
    sender->peer_zero_window = packet->window == 0;
}

static void init_sender(tcp_sender_t *sender, sequence_stats_t *stats, segment_t *storage)
{
    *stats = (sequence_stats_t){ .handshake_rtt = FEATURE_MISSING, .stream_length = FEATURE_MISSING };
    *sender = (tcp_sender_t){ .stats = stats, .acked = &sender->segments.head, .acked_sent_ns = INT64_MIN };
    segment_list_init(&sender->segments, storage);
}

static void finish_sender(tcp_sender_t *sender)
{
    sequence_stats_t *stats = sender->stats;
    int64_t end = sender->rst_seen ? sender->latest_end : sender->fin_seq;
    if (stats->syn_count && sender->fin_seen && end > sender->syn_seq)
        stats->stream_length = (double)(end - sender->syn_seq - 1);
    segment_list_clear(&sender->segments);
}

static void analyze_sequence(feature_context_t *context)
{
    size_t count = context->flow->summary_count;
    const packet_summary_t *packets = feature_context_get_packets(context);
    segment_t *storage = feature_context_get_scratch(context, SIDE_COUNT * count * sizeof(*storage));
    tcp_sender_t senders[SIDE_COUNT];
    for (side_t side = 0; side < SIDE_COUNT; side++)
        init_sender(&senders[side], &context->sequence[side], storage + side * count);

    for (const packet_summary_t *packet = packets; packet < packets + count; packet++) {
        if (packet->flags & SUMMARY_NO_TCP)
            continue;
        process_segment(&senders[packet_summary_get_side(packet)], packet);
        process_peer_packet(&senders[!packet_summary_get_side(packet)], packet);
    }
    for (side_t side = 0; side < SIDE_COUNT; side++)
        finish_sender(&senders[side]);
}

/* Returns nullptr if the flow has no TCP headers. */
static const sequence_stats_t *get_sequence_stats(feature_context_t *context, unsigned side)
{
    if (!tcp_has_headers(context))
        return nullptr;
    if (feature_context_mark_cached(context, ANALYSIS_SEQUENCE))
        analyze_sequence(context);
    return &context->sequence[side];
}

double sequence_get_counter(feature_context_t *context, unsigned side, unsigned counter)
{
    const sequence_stats_t *stats = get_sequence_stats(context, side);
    return stats ? (double)stats->counts[counter] : FEATURE_MISSING;
}

double sequence_get_initial_window(feature_context_t *context, unsigned side, unsigned counter)
{
    const sequence_stats_t *stats = get_sequence_stats(context, side);
    return stats && stats->syn_count ? (double)stats->counts[counter] : FEATURE_MISSING;
}

double sequence_get_handshake_rtt(feature_context_t *context, unsigned side, unsigned)
{
    const sequence_stats_t *stats = get_sequence_stats(context, side);
    return stats ? stats->handshake_rtt : FEATURE_MISSING;
}

double sequence_get_stream_length(feature_context_t *context, unsigned side, unsigned)
{
    const sequence_stats_t *stats = get_sequence_stats(context, side);
    return stats ? stats->stream_length : FEATURE_MISSING;
}

double sequence_get_missed_bytes(feature_context_t *context, unsigned side, unsigned arg)
{
    double length = sequence_get_stream_length(context, side, arg);
    return length == FEATURE_MISSING ? length
                                     : length - sequence_get_counter(context, side, SEQUENCE_UNIQUE_BYTES);
}

double sequence_get_sample_count(feature_context_t *context, unsigned side, unsigned kind)
{
    const sequence_stats_t *stats = get_sequence_stats(context, side);
    return stats ? stats->delays[kind].count : FEATURE_MISSING;
}

/* Returns nullptr if there are no samples of `kind`. */
static const moments_t *get_delay_moments(feature_context_t *context, unsigned side, sequence_delay_t kind)
{
    const sequence_stats_t *stats = get_sequence_stats(context, side);
    return stats && stats->delays[kind].count ? &stats->delays[kind] : nullptr;
}

double sequence_get_delay_min(feature_context_t *context, unsigned side, unsigned kind)
{
    const moments_t *moments = get_delay_moments(context, side, kind);
    return moments ? ns_to_seconds(moments->min) : FEATURE_MISSING;
}

double sequence_get_delay_max(feature_context_t *context, unsigned side, unsigned kind)
{
    const moments_t *moments = get_delay_moments(context, side, kind);
    return moments ? ns_to_seconds(moments->max) : FEATURE_MISSING;
}

double sequence_get_delay_mean(feature_context_t *context, unsigned side, unsigned kind)
{
    const moments_t *moments = get_delay_moments(context, side, kind);
    return moments ? moments_get_mean(moments) / NS_PER_S : FEATURE_MISSING;
}

double sequence_get_delay_stddev(feature_context_t *context, unsigned side, unsigned kind)
{
    const moments_t *moments = get_delay_moments(context, side, kind);
    if (!moments)
        return FEATURE_MISSING;
    /* The published definition is 0 for fewer than three samples. */
    return moments->count > 2 ? sqrt(moments_get_variance(moments)) / NS_PER_S : 0;
}
