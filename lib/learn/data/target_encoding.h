/* Target encoding: represents a categorical value (key), such as a port, by the class frequencies of the
 * groups in which it occurs. A training row is encoded without its own group (leave-one-group-out), so that
 * it has the same distribution as a new flow at inference. */
#pragma once

#include "base/keyed_sort.h"
#include "learn/data/data_split.h"

/** Sorted keys, and class_count + 1 quantized frequencies per key, as in model.proto. */
typedef struct {
    GArray *keys;
    GByteArray *frequencies;
} target_encoding_table_t;

/** Returns all rows, sorted by sampling group and then by label. The caller frees the array. */
sort_entry_t *target_encoding_sort_rows(const dataset_row_t *rows, size_t count);

/** Fills `table`, and writes class_count + 1 inputs per row to `bins`. `prior` may be nullptr; see
 * port_prior.h. */
void target_encoding_build(const samples_t *samples, size_t column, const dataset_row_t *rows,
                           const sort_entry_t *by_sampling_group, size_t class_count, const GArray *prior,
                           target_encoding_table_t *table, uint8_t *bins);
void target_encoding_clear(target_encoding_table_t *table);
