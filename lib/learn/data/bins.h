/* Quantile binning of a numeric column into bytes. A value's bin is the number of edges that it exceeds; bin
 * 0 is reserved for missing values. Values are passed as order-preserving float bits. */
#pragma once

#include "learn/data/dataset.h"

typedef struct {
    size_t count;
    float values[BIN_COUNT - 1];
} bin_edges_t;

/** Computes equal-frequency edges from `rows`. With few enough distinct values, each gets its own bin. */
void bin_edges_fit(bin_edges_t *edges, const uint32_t *ordered_bits, const uint32_t *rows, size_t row_count);
void bin_edges_apply(const bin_edges_t *edges, const uint32_t *ordered_bits, size_t count, uint8_t *bins);
