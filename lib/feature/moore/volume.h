/* Packet and byte counts per side, for any protocol. */
#pragma once

#include "feature/registry.h"

typedef enum {
    VOLUME_PACKETS,
    VOLUME_DATA_PACKETS,
    VOLUME_DATA_BYTES,
    VOLUME_TRUNCATED_PACKETS,
    VOLUME_TRUNCATED_BYTES,
    VOLUME_COUNTER_COUNT,
} volume_counter_t;

typedef struct {
    uint64_t counts[VOLUME_COUNTER_COUNT];
    uint32_t min_payload, max_payload; /* Over non-empty payloads. */
    int64_t first_data_ns, last_data_ns;
} volume_stats_t;

/** `arg` is a volume_counter_t. */
feature_fn volume_get_counter;
feature_fn volume_get_max_payload, volume_get_min_payload, volume_get_mean_payload, volume_get_data_duration;
