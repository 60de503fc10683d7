/* Single-pass reader for a CSV or ARFF table or a Zeek log, plain or compressed. */
#pragma once

#include "table/table_layout.h"

typedef struct table table_t;

/** Reads the header and infers the layout from the first rows. Fails if there are no data rows. */
int table_open(const char *path, table_t **out, ntc_error_t *err);
void table_close(table_t *table); /* Accepts nullptr. */

const char *table_get_path(const table_t *table);
const table_layout_t *table_get_layout(const table_t *table);

/** Returns the index of the column called `name`, else of one that differs only in case and punctuation, else
 * -1. */
int table_find_column(const table_t *table, const char *name);
/** Like table_find_column, but fails if the column, which the training table has, is missing. `used`, if not
 * nullptr, marks the columns already matched, which cannot match again. */
int table_require_column(const table_t *table, const char *name, bool *used, int *column, ntc_error_t *err);
/** Resolves the user's `selector`, a 1-based column number or a column name, to *column. */
int table_resolve_column(const table_t *table, const char *selector, int *column, ntc_error_t *err);

/** Returns the index of the `window` column in a feature table from ntcd, or -1 for any other table. */
int table_find_window_column(const table_t *table);

/** Replaces the contents of `batch` with the next rows. `batch` is empty at end of file. */
int table_next_batch(table_t *table, row_batch_t *batch, ntc_error_t *err);
/** Returns the fraction of the file that has been read, from 0 to 1; always 0 for a pipe. */
double table_get_progress(const table_t *table);
