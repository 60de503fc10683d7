/* Converts the rows of a table to feature values on multiple threads. */
#pragma once

#include "feature/feature.h"
#include "table/table.h"

enum {
    TABLE_MAX_TEXT_COLUMNS = 16
};

typedef struct {
    int column;
    feature_kind_t kind;
} table_value_column_t;

typedef struct {
    size_t count;
    const uint64_t *lines;
    const double *values;                         /* value_count per row: finite, or FEATURE_MISSING. */
    const char *(*texts)[TABLE_MAX_TEXT_COLUMNS]; /* "" for a column that was not requested. */
    const double *weights;                        /* ARFF instance weights; 0 for a row without one. */
    double progress;
} table_rows_t;

typedef struct {
    const table_value_column_t *values; /* The columns must be distinct. */
    size_t value_count;
    int text_columns[TABLE_MAX_TEXT_COLUMNS]; /* Columns to return as text, or -1. */
    size_t text_count;
    unsigned threads;
    /** Called with the rows in file order, never concurrently. An error return stops the scan. */
    int (*on_rows)(void *context, const table_rows_t *rows, ntc_error_t *err);
    void *context;
} table_scan_t;

/** Reports the first error in file order, with its line and column. */
int table_scan_rows(table_t *table, const table_scan_t *scan, ntc_error_t *err);
