/* Features of individual TCP headers: flags, options and advertised windows. */
#pragma once

#include <netinet/tcp.h>

#include "feature/registry.h"

typedef enum {
    COUNT_ACKS,
    COUNT_PURE_ACKS,
    COUNT_PUSHED,
    COUNT_SYNS,
    COUNT_FINS,
    COUNT_URGENT_PACKETS,
    COUNT_URGENT_BYTES,
    COUNT_ZERO_WINDOWS,
    COUNT_SACK_ACKS,
    COUNT_DSACKS,
    COUNT_MAX_SACK_BLOCKS,
    COUNT_SACKS,
    TCP_COUNTER_COUNT,
} tcp_counter_t;

typedef struct {
    uint64_t sum;
    uint32_t count, min, max;
    bool scaled;        /* The statistics were reset at the first scaled window. */
    bool scale_unknown; /* The statistics include a window whose scale is unknown. */
} tcp_window_stats_t;

typedef struct {
    uint64_t counts[TCP_COUNTER_COUNT];
    tcp_window_stats_t windows;
    uint16_t mss;
    uint8_t options; /* Bitwise OR of the flags of this side's packet summaries. */
    uint8_t window_scale;
    bool syn_options_seen;  /* A SYN was captured with all its options. */
    bool options_truncated; /* The snap length truncated the options of a non-SYN packet. */
} tcp_side_stats_t;

/** Returns whether any TCP header of the flow was captured. If not, every TCP feature is missing. */
bool tcp_has_headers(feature_context_t *context);

/** `arg` is a tcp_counter_t. */
feature_fn tcp_get_counter, tcp_get_sack_counter;
/** `arg` is the packet summary flag of the TCP option. */
feature_fn tcp_get_option_offered;
/** `arg` is STAT_MIN, STAT_MAX or STAT_MEAN. */
feature_fn tcp_get_window_statistic;
feature_fn tcp_get_window_scale, tcp_get_sacks_sent, tcp_get_mss;
