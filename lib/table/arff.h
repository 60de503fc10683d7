/* Reader for Weka's ARFF format: a header that declares the columns, then rows whose values may be single-
 * or double-quoted. */
#pragma once

#include "io/csv_reader.h"

typedef struct {
    char *name;
    bool numeric;
} arff_attribute_t;

/** Returns an empty array of arff_attribute_t that owns the names. */
GArray *arff_new_attribute_list(void);

/** Detects ARFF from `head`, the start of the file; the file name is not used. */
bool arff_has_header(const char *head);

/** Reads through the @data line and sets *out to an array of arff_attribute_t. Free it with g_array_unref. */
int arff_read_header(line_reader_t *lines, GArray **out, ntc_error_t *err);

/** Like csv_reader_next_raw. The text of `record` may point into `scratch`. Skips the header of a
 * concatenated file, and fails if it differs from `attributes`. */
int arff_read_record(line_reader_t *lines, const GArray *attributes, GString *scratch,
                     csv_raw_record_t *record, ntc_error_t *err);
