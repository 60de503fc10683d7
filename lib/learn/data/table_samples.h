/* Loads a training table, and optionally a test table, into samples. */
#pragma once

#include "learn/data/samples.h"
#include "model/model.h"
#include "table/table_scan.h"

typedef struct {
    const char *path;
    const char *test_path; /* May be nullptr. Its columns are matched by name. */
    const char *class_column,
        *group_column;         /* Selectors for table_resolve_column. Defaults: the last column, and none. */
    const char *const *ignore; /* Each a column, a range such as 1-4, or a comma-separated list of these. */
    size_t ignore_count;
    const char *include; /* A list like those of `ignore`: identifier and label columns to use as features. */
    const model_t *model; /* If not nullptr, the features are exactly this model's. */
    uint64_t max_memory;  /* In bytes. Loading fails as soon as the estimate for training exceeds it. */
    unsigned threads;
    bool (*progress)(void *context, const char *stage, uint64_t done, uint64_t total); /* May be nullptr. */
    void *progress_context;
} table_source_t;

typedef struct {
    samples_t *samples; /* Owned by the caller. */
    bool has_window;    /* The table is a feature table from ntcd. */
    uint32_t window;
} table_samples_t;

/** Skips rows without a class, and logs a warning about them. */
int table_samples_load(const table_source_t *source, table_samples_t *out, ntc_error_t *err);

/** Finds the column of each of the model's features. */
int table_find_model_columns(const table_t *table, const model_t *model, table_value_column_t *values,
                             ntc_error_t *err);
