#include "table/row_batch.h"

typedef struct {
    csv_raw_record_t record;
    size_t offset; /* In row_batch.text, which is reallocated as the batch grows. */
} batch_row_t;

struct row_batch {
    GString *text;
    GArray *rows;
};

row_batch_t *row_batch_new(void)
{
    row_batch_t *batch = g_new(row_batch_t, 1);
    *batch = (row_batch_t){ g_string_new(nullptr), g_array_new(FALSE, FALSE, sizeof(batch_row_t)) };
    return batch;
}

void row_batch_free(row_batch_t *batch)
{
    if (!batch)
        return;
    g_string_free(batch->text, TRUE);
    g_array_unref(batch->rows);
    g_free(batch);
}

void row_batch_clear(row_batch_t *batch)
{
    g_string_truncate(batch->text, 0);
    g_array_set_size(batch->rows, 0);
}

void row_batch_add(row_batch_t *batch, const csv_raw_record_t *record)
{
    batch_row_t row = { *record, batch->text->len };
    g_array_append_val(batch->rows, row);
    g_string_append_len(batch->text, record->line.text, (gssize)record->line.length + 1);
}

size_t row_batch_get_count(const row_batch_t *batch)
{
    return batch->rows->len;
}

size_t row_batch_get_byte_count(const row_batch_t *batch)
{
    return batch->text->len;
}

csv_raw_record_t row_batch_get(const row_batch_t *batch, size_t index)
{
    batch_row_t row = g_array_index(batch->rows, batch_row_t, index);
    row.record.line.text = batch->text->str + row.offset;
    return row.record;
}
