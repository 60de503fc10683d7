/* Labelled training rows. A numeric value uses 4 bytes, a categorical value 8, and each row about 24
 * more. */
#pragma once

#include "feature/feature.h"
#include "model/model.h"

enum {
    SAMPLES_MAX_ROWS = 100000000,
    SAMPLES_MAX_COLUMNS = 10000
};

typedef struct samples samples_t;

typedef struct {
    const char *label;       /* The ground-truth class. */
    const char *application; /* A finer label within the class, or nullptr. */
    const char *group;       /* Rows of one group are in the same partition. nullptr: a single-row group. */
    double weight;           /* Multiplies the weight that training assigns to the row. 0 means 1. */
    bool is_test;            /* If false for every row, training holds out test groups itself. */
    flow_kind_t kind;        /* The flow's kind; 0 for a row of a feature table. */
} sample_t;

/** Copies each column's name, kind, flags and cost. Names must be unique. Training may select any column, so
 * omit export-only features. Declare a text column as categorical. */
int samples_new(const feature_info_t *columns, size_t count, samples_t **out, ntc_error_t *err);
void samples_free(samples_t *samples); /* Accepts nullptr. */

/** Copies a row. `values` has one entry per column, finite or FEATURE_MISSING. Fails if a limit is exceeded
 * or the label is not a valid class name; the caller adds the file and line to the message. */
int samples_add(samples_t *samples, const double *values, const sample_t *sample, ntc_error_t *err);

size_t samples_get_count(const samples_t *samples);
size_t samples_get_column_count(const samples_t *samples);
const feature_info_t *samples_get_column(const samples_t *samples, size_t column);
/** Returns the index of the column called `name`, or -1. */
int samples_find_column(const samples_t *samples, const char *name);

/** Returns the stored value. Numeric values are rounded to float, as at inference. */
double samples_get_value(const samples_t *samples, size_t row, size_t column);
/** Returns the metadata of `row`. Its strings are owned by `samples`. */
sample_t samples_get_sample(const samples_t *samples, size_t row);
const char *samples_get_label(const samples_t *samples, size_t row);
