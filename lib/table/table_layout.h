/* Infers the header position, the column types and the decimal mark from the first rows of a table. */
#pragma once

#include "table/row_batch.h"

typedef enum {
    COLUMN_NUMERIC,
    COLUMN_BOOLEAN, /* Numbers are also accepted. */
    COLUMN_EMPTY,   /* Only missing values so far. Parsed like COLUMN_BOOLEAN. */
    COLUMN_TEXT,
} table_column_type_t;

typedef enum {
    COLUMN_ROLE_FEATURE,
    COLUMN_ROLE_SERVICE, /* The protocol or server port: a feature, and also part of the flow's identity. */
    COLUMN_ROLE_IDENTIFIER, /* An id, a time, an address or the client port. */
    COLUMN_ROLE_LABEL,
} table_column_role_t;

typedef struct {
    char *name; /* UTF-8, unique within the table. */
    table_column_type_t type;
    table_column_role_t role;
    bool unnamed; /* The header cell is empty, as for a row index column. */
} table_column_t;

typedef struct {
    table_column_t *columns;
    size_t column_count;
    bool has_header;             /* A CSV header precedes first_row. */
    size_t first_row;            /* Batch index of the first data row, after any title and header. */
    size_t class_column;         /* The default class column: the last, except in some published tables. */
    char decimal_mark;           /* '.' or ','. */
    const char *ambiguous_marks; /* If the decimal mark is undetermined, the marks that make a number like
                                    1,234 ambiguous. */
} table_layout_t;

/** `attributes` is the header of an ARFF file or a Zeek log, or nullptr. Returns false if `rows` contains no
 * data row. */
bool table_layout_infer(const row_batch_t *rows, const GArray *attributes, table_layout_t *layout);
void table_layout_clear(table_layout_t *layout);
