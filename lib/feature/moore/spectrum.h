/* Spectral features: the lowest DFT frequencies of the packet count per millisecond, ranked by power. */
#pragma once

#include "feature/registry.h"

enum {
    SPECTRUM_BINS = 32,
    SPECTRUM_RANKS = 10,
    SPECTRUM_ORDERS = 48, /* A transform has 2^order points; a span of 2^64 ns needs order 47. */
};

typedef struct {
    double ranked[SIDE_SELECTOR_COUNT][SPECTRUM_RANKS];
    double arctans[SPECTRUM_ORDERS][SPECTRUM_BINS]; /* Cached across flows; 0 until computed. */
} spectrum_cache_t;

/** `arg` is the 1-based rank. */
feature_fn spectrum_get_ranked_frequency;
