/* Timing features: duration, time in bulk and idle mode, throughput and bandwidth. */
#pragma once

#include "feature/registry.h"

typedef enum {
    MODE_BULK,
    MODE_IDLE,
    MODE_COUNT
} timing_mode_t;

typedef struct {
    uint64_t time_ns[MODE_COUNT];
    uint32_t transitions;
} timing_modes_t;

/** `arg` is a timing_mode_t. */
feature_fn timing_compute_mode_time, timing_compute_mode_percent;
feature_fn timing_compute_duration, timing_compute_transitions, timing_compute_max_idle_time,
    timing_compute_throughput, timing_compute_bandwidth;
