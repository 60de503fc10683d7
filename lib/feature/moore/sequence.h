/* TCP sequence and acknowledgement analysis: retransmissions, reordering and round-trip times. */
#pragma once

#include "feature/moore/moments.h"
#include "feature/registry.h"

typedef enum {
    SEQUENCE_UNIQUE_BYTES,
    SEQUENCE_RETRANSMITTED_PACKETS,
    SEQUENCE_RETRANSMITTED_BYTES,
    SEQUENCE_PROBE_PACKETS,
    SEQUENCE_PROBE_BYTES,
    SEQUENCE_OUT_OF_ORDER,
    SEQUENCE_INITIAL_BYTES,
    SEQUENCE_INITIAL_PACKETS,
    SEQUENCE_POST_LOSS_ACKS,
    SEQUENCE_CUMULATIVELY_ACKED,
    SEQUENCE_DUPLICATE_ACKS,
    SEQUENCE_TRIPLE_DUPLICATES,
    SEQUENCE_MAX_RETRANSMISSIONS,
    SEQUENCE_COUNTER_COUNT,
} sequence_counter_t;

typedef enum {
    DELAY_RTT,
    DELAY_FULL_SIZE_RTT,
    DELAY_RETRANSMISSION,
    DELAY_KIND_COUNT
} sequence_delay_t;

/** Statistics of the segments that one side sent, including the peer's ACKs for them. */
typedef struct {
    uint64_t counts[SEQUENCE_COUNTER_COUNT];
    moments_t delays[DELAY_KIND_COUNT];
    uint32_t syn_count;
    double handshake_rtt, stream_length; /* Or FEATURE_MISSING. */
} sequence_stats_t;

/** `arg` is a sequence_counter_t. */
feature_fn sequence_get_counter, sequence_get_initial_window;
/** `arg` is a sequence_delay_t. */
feature_fn sequence_get_sample_count, sequence_get_delay_min, sequence_get_delay_max, sequence_get_delay_mean,
    sequence_get_delay_stddev;
feature_fn sequence_get_handshake_rtt, sequence_get_stream_length, sequence_get_missed_bytes;
