/* Copies of consecutive raw records, for lookahead in a table and for passing rows to another thread. */
#pragma once

#include "io/csv_reader.h"

typedef struct row_batch row_batch_t;

row_batch_t *row_batch_new(void);
void row_batch_free(row_batch_t *batch); /* Accepts nullptr. */
void row_batch_clear(row_batch_t *batch);

void row_batch_add(row_batch_t *batch, const csv_raw_record_t *record);
size_t row_batch_get_count(const row_batch_t *batch);
size_t row_batch_get_byte_count(const row_batch_t *batch);
/** The caller may modify the record's text, which is valid until the batch changes. */
csv_raw_record_t row_batch_get(const row_batch_t *batch, size_t index);
