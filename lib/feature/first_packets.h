/* Features of a flow's endpoints and of the sizes and inter-arrival times of its first payload packets. */
#pragma once

#include "feature/registry.h"

enum {
    FIRST_PACKET_COUNT = 4,
};

/** The cached analysis for these features: the first packets with payload, padded with nullptr. */
typedef struct {
    const packet_summary_t *packets[SIDE_SELECTOR_COUNT][FIRST_PACKET_COUNT];
} first_packets_t;

extern const feature_set_t first_packets_features;
