/* Statistics of packet inter-arrival times and lengths, for one side or both. */
#pragma once

#include "feature/moore/moments.h"
#include "feature/registry.h"

typedef enum {
    MEASURE_INTERARRIVAL_TIME,
    MEASURE_IP_LENGTH,
    MEASURE_HEADER_LENGTH,
    MEASURE_COUNT
} series_measure_t;
typedef enum {
    STAT_MIN,
    STAT_Q1,
    STAT_MEDIAN,
    STAT_Q3,
    STAT_MAX,
    STAT_MEAN,
    STAT_VARIANCE
} series_statistic_t;

enum {
    SERIES_COUNT = MEASURE_COUNT * SIDE_SELECTOR_COUNT
};

typedef struct {
    moments_t moments;
    double quartiles[3];
} series_t;

/** `arg` is a series_statistic_t. */
feature_fn series_compute_interarrival, series_compute_wire_length, series_compute_ip_length,
    series_compute_header_length;

/** The Ethernet header length, assumed for every link type so that VLAN tags and tunnels change no
 * feature. */
enum {
    WIRE_HEADER_BYTES = 14
};

static inline uint64_t get_ip_length(const packet_summary_t *packet)
{
    return (uint64_t)packet->header_length + packet->payload_length;
}
