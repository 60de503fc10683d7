#include "feature/moore/tcp.h"

#include <netinet/in.h>

#include "feature/context.h"

enum {
    MAX_WINDOW_SCALE = 14 /* RFC 7323 clamps larger shifts to this value. */
};

static void read_options(tcp_side_stats_t *sender, const packet_summary_t *packet)
{
    bool truncated = packet->flags & SUMMARY_OPTIONS_TRUNCATED;
    if (packet->tcp_flags & TH_SYN)
        sender->syn_options_seen |= !truncated;
    else
        sender->options_truncated |= truncated;
    sender->options |= packet->flags;
    if (packet->flags & SUMMARY_MSS)
        sender->mss = packet->mss_or_urgent;
    if (packet->flags & SUMMARY_WINDOW_SCALE)
        sender->window_scale = MIN(packet->window_scale, MAX_WINDOW_SCALE);
}

static void count_flags(uint64_t *counts, const packet_summary_t *packet)
{
    unsigned flags = packet->tcp_flags;
    bool has_payload = packet->payload_length, ack_without_rst = (flags & (TH_ACK | TH_RST)) == TH_ACK;
    counts[COUNT_ACKS] += !!(flags & TH_ACK);
    counts[COUNT_PURE_ACKS] += ((flags & (TH_ACK | TH_SYN | TH_FIN | TH_RST)) == TH_ACK) & !has_payload;
    counts[COUNT_PUSHED] += !!(flags & TH_PUSH) & has_payload;
    counts[COUNT_SYNS] += !!(flags & TH_SYN);
    counts[COUNT_FINS] += !!(flags & TH_FIN);
    counts[COUNT_ZERO_WINDOWS] += ack_without_rst & !packet->window;
    if (flags & TH_URG && has_payload) {
        counts[COUNT_URGENT_PACKETS]++;
        counts[COUNT_URGENT_BYTES] += packet->flags & SUMMARY_MSS ? 0 : packet->mss_or_urgent;
    }
    if (packet->sack_blocks) {
        counts[COUNT_SACKS]++;
        counts[COUNT_SACK_ACKS] += ack_without_rst;
        counts[COUNT_DSACKS] += ack_without_rst && packet->flags & SUMMARY_DSACK;
        counts[COUNT_MAX_SACK_BLOCKS] = MAX(counts[COUNT_MAX_SACK_BLOCKS], packet->sack_blocks);
    }
}

static bool is_scaling_enabled(const tcp_side_stats_t *sides)
{
    return sides[SIDE_CLIENT].options & sides[SIDE_SERVER].options & SUMMARY_WINDOW_SCALE;
}

static bool has_declined_option(const tcp_side_stats_t *side, unsigned option)
{
    return side->syn_options_seen && !(side->options & option);
}

static bool is_scaling_known(const tcp_side_stats_t *sides)
{
    return is_scaling_enabled(sides) || has_declined_option(&sides[SIDE_CLIENT], SUMMARY_WINDOW_SCALE) ||
           has_declined_option(&sides[SIDE_SERVER], SUMMARY_WINDOW_SCALE);
}

static void add_window(tcp_side_stats_t *sides, const packet_summary_t *packet)
{
    tcp_side_stats_t *sender = &sides[packet_summary_get_side(packet)];
    tcp_window_stats_t *windows = &sender->windows;
    uint32_t window = packet->window;
    if (packet->tcp_flags & TH_RST || !(packet->tcp_flags & (TH_ACK | TH_SYN)))
        window = 0;

    if (window && !(packet->tcp_flags & TH_SYN)) {
        if (is_scaling_enabled(sides)) {
            window <<= sender->window_scale;
            if (!windows->scaled)
                *windows = (tcp_window_stats_t){ .scaled = true };
        } else {
            windows->scale_unknown |= !is_scaling_known(sides);
        }
    }
    windows->count++;
    windows->sum += window;
    windows->max = MAX(windows->max, window);
    windows->min = MIN(windows->min - 1, window - 1) + 1; /* 0 - 1 wraps, so zero windows are ignored. */
}

static void read_headers(feature_context_t *context)
{
    tcp_side_stats_t *sides = context->tcp;
    const packet_summary_t *packets = feature_context_get_packets(context);
    sides[SIDE_CLIENT] = sides[SIDE_SERVER] = (tcp_side_stats_t){};
    for (const packet_summary_t *packet = packets; packet < packets + context->flow->summary_count;
         packet++) {
        if (packet->flags & SUMMARY_NO_TCP)
            continue;
        read_options(&sides[packet_summary_get_side(packet)], packet);
        count_flags(sides[packet_summary_get_side(packet)].counts, packet);
        add_window(sides, packet);
    }
}

bool tcp_has_headers(feature_context_t *context)
{
    if (context->flow->proto != IPPROTO_TCP)
        return false;
    for (uint32_t i = 0; i < context->flow->summary_count; i++)
        if (!(context->flow->packet_summaries[i].flags & SUMMARY_NO_TCP))
            return true;
    return false;
}

/* Returns the statistics indexed by side, or nullptr if the flow has no TCP headers. */
static const tcp_side_stats_t *get_header_stats(feature_context_t *context)
{
    if (!tcp_has_headers(context))
        return nullptr;
    if (feature_context_mark_cached(context, ANALYSIS_TCP))
        read_headers(context);
    return context->tcp;
}

double tcp_get_counter(feature_context_t *context, unsigned side, unsigned counter)
{
    const tcp_side_stats_t *sides = get_header_stats(context);
    return sides ? (double)sides[side].counts[counter] : FEATURE_MISSING;
}

double tcp_get_sack_counter(feature_context_t *context, unsigned side, unsigned counter)
{
    const tcp_side_stats_t *sides = get_header_stats(context);
    if (!sides || (sides[side].options_truncated && !sides[side].counts[COUNT_SACKS]))
        return FEATURE_MISSING;
    return (double)sides[side].counts[counter];
}

static bool is_offered_by_either(const tcp_side_stats_t *sides, unsigned options)
{
    return sides && (sides[SIDE_CLIENT].options | sides[SIDE_SERVER].options) & options;
}

double tcp_get_sacks_sent(feature_context_t *context, unsigned side, unsigned)
{
    if (!is_offered_by_either(get_header_stats(context), SUMMARY_SACK_PERMITTED))
        return FEATURE_MISSING;
    return tcp_get_sack_counter(context, side, COUNT_SACKS);
}

double tcp_get_option_offered(feature_context_t *context, unsigned side, unsigned option)
{
    const tcp_side_stats_t *sides = get_header_stats(context);
    unsigned family = option == SUMMARY_SACK_PERMITTED ? option : SUMMARY_WINDOW_SCALE | SUMMARY_TIMESTAMP;
    if (!is_offered_by_either(sides, family))
        return FEATURE_MISSING;
    if (sides[side].options & option)
        return 1;
    return sides[side].syn_options_seen ? 0 : FEATURE_MISSING;
}

double tcp_get_window_scale(feature_context_t *context, unsigned side, unsigned)
{
    const tcp_side_stats_t *sides = get_header_stats(context);
    if (!is_offered_by_either(sides, SUMMARY_WINDOW_SCALE))
        return FEATURE_MISSING;
    if (has_declined_option(&sides[side], SUMMARY_WINDOW_SCALE))
        return 0;
    if (!(sides[side].options & SUMMARY_WINDOW_SCALE))
        return FEATURE_MISSING;
    bool past_syns = sides[SIDE_CLIENT].windows.count + sides[SIDE_SERVER].windows.count >
                     sides[SIDE_CLIENT].counts[COUNT_SYNS] + sides[SIDE_SERVER].counts[COUNT_SYNS];
    return past_syns && has_declined_option(&sides[!side], SUMMARY_WINDOW_SCALE) ? 0
                                                                                 : sides[side].window_scale;
}

double tcp_get_mss(feature_context_t *context, unsigned side, unsigned)
{
    const tcp_side_stats_t *sides = get_header_stats(context);
    if (!sides || !(sides[side].syn_options_seen || sides[side].options & SUMMARY_MSS))
        return FEATURE_MISSING;
    return sides[side].mss;
}

double tcp_get_window_statistic(feature_context_t *context, unsigned side, unsigned statistic)
{
    const tcp_side_stats_t *sides = get_header_stats(context);
    if (!sides || sides[side].windows.count == 0 || sides[side].windows.scale_unknown)
        return FEATURE_MISSING;
    const tcp_window_stats_t *windows = &sides[side].windows;
    if (statistic == STAT_MIN)
        return windows->min ? windows->min : FEATURE_MISSING;
    uint64_t bytes = statistic == STAT_MAX ? windows->max : windows->sum / windows->count;
    return (double)bytes;
}
