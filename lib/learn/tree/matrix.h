/* A row-major matrix of the binned inputs of selected columns: the working set of one task. */
#pragma once

#include "learn/data/dataset.h"

typedef struct {
    const dataset_t *dataset;
    dataset_phase_t phase;
    const uint32_t *columns;
    size_t column_count;
} column_selection_t;

enum {
    MATRIX_LANES = 32
};

/** Inputs are permuted, and the first MATRIX_LANES are repeated after the last, so that MATRIX_LANES
 * consecutive inputs from any position are an unbiased sample. */
typedef struct {
    uint8_t *bins;
    size_t width, stride;
    uint16_t *positions; /* Input index -> position in a row. */
    uint16_t *inputs;    /* Position in a row -> input index. */
} matrix_t;

matrix_t matrix_new(const column_selection_t *selection, size_t row_count);
void matrix_clear(matrix_t *matrix);
void matrix_gather(const matrix_t *matrix, const column_selection_t *selection,
                   const augmented_sample_t *samples, size_t count);
