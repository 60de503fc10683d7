/* The storage layout of samples_t, private to lib/learn. */
#pragma once

#include "learn/data/samples.h"

/* Rows are stored in column-major blocks. BLOCK_ROWS is not a power of two, so that the columns of one row
 * do not map to the same cache sets. */
enum {
    BLOCK_ROWS = 1040
};

typedef struct {
    uint32_t group; /* Group and label ids start at 0, in order of first appearance. */
    float weight;
    uint32_t application; /* 0: none. */
    uint8_t label;
    uint8_t kind : 7;
    uint8_t is_test : 1;
} sample_row_t;

typedef struct {
    GHashTable *id_by_name;
    GPtrArray *names;
} samples_name_table_t;

struct samples {
    size_t column_count, row_count;
    feature_info_t *columns;
    size_t *column_offsets; /* Byte offset of each column in a block, then the block size. */
    GPtrArray *blocks;
    GArray *rows; /* sample_row_t */
    samples_name_table_t labels, applications, groups;
    GStringChunk *strings;
    /* Only in a view of payload_anonymizer.h or ratio_features.h: for each column, nullptr or the values that
     * replace its cells.
     */
    double **replaced_columns;
};

static inline const sample_row_t *samples_get_row(const samples_t *samples, size_t row)
{
    return &g_array_index(samples->rows, sample_row_t, row);
}

/** Returns up to BLOCK_ROWS values: doubles for a categorical column, otherwise ordered float bits
 * (uint32_t). */
static inline void *samples_get_cells(const samples_t *samples, size_t block, size_t column)
{
    return (char *)samples->blocks->pdata[block] + samples->column_offsets[column];
}

/** Writes the order-preserving integer form of each row's value in `column` to `ordered_bits`. */
void samples_get_ordered_bits(const samples_t *samples, size_t column, uint32_t *ordered_bits);
