/* Writes a feature table, header and rows, as CSV or ARFF. */
#pragma once

#include <stdio.h>

#include "flow/flow.h"
#include "label/label_set.h"

typedef enum {
    TABLE_WRITER_CSV,
    TABLE_WRITER_ARFF
} table_writer_format_t;

typedef struct {
    flow_t flow;
    const char *source;
    const label_row_t *label; /* nullptr if the flow is unlabelled. */
    double since_last_connection;
} table_writer_row_t;

enum {
    TABLE_WRITER_MAX_PACKETS = 1000
};

typedef struct table_writer table_writer_t;

/** Buffers the header. `labels` may be nullptr. The source and label strings of all rows must outlive the
 * writer. `packet_count` payload packets get size and gap columns. */
table_writer_t *table_writer_new(FILE *stream, table_writer_format_t format, flow_window_t window,
                                 uint32_t packet_count, const label_set_t *labels);
void table_writer_free(table_writer_t *writer); /* Accepts nullptr. */

/** `values` has one element for each feature in the registry. */
void table_writer_add_row(table_writer_t *writer, const table_writer_row_t *row, const double *values);
/** Writes the buffered rows to the stream. */
void table_writer_flush(table_writer_t *writer);
/** Returns the errno of the first failed write, or 0. */
int table_writer_get_error(const table_writer_t *writer);
