#include "table/table_scan.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/text.h"
#include "table/cell.h"

/** Maps a column to its outputs. */
typedef struct {
    int value_index; /* Index in the row's values, or -1. */
    bool is_categorical;
    bool use_fast_path; /* The column is numeric and not also requested as text. */
    unsigned text_mask; /* One bit per index in the row's texts. */
} column_mapping_t;

enum {
    MAX_THREADS = 8, /* Reading and delivery are serialized, so more threads would only wait for the locks. */
    BUFFERS_PER_THREAD = 2
};

/** A batch of rows, from reading to delivery. */
typedef struct {
    row_batch_t *batch;
    size_t capacity;
    uint64_t *lines;
    double *values, *weights;
    const char *(*texts)[TABLE_MAX_TEXT_COLUMNS];
    table_rows_t converted;
    int status; /* With `error`: the failure that follows the converted rows, if any. */
    ntc_error_t error;
    bool is_converted; /* Protected by delivery_mutex. */
} scan_buffer_t;

/* Each thread reads a numbered batch and converts it. One thread at a time delivers the converted batches in
 * order, while the others go on to further batches. */
typedef struct {
    table_t *table;
    const table_layout_t *layout;
    const table_scan_t *scan;
    column_mapping_t *mappings;
    scan_buffer_t *buffers; /* Batch n uses buffer n % buffer_count. */
    size_t buffer_count;

    pthread_mutex_t read_mutex;
    uint64_t next_batch_number;
    bool finished;

    pthread_mutex_t delivery_mutex;
    pthread_cond_t batch_delivered;
    uint64_t next_to_deliver;
    bool is_delivering;
    int status;
    ntc_error_t *err;
} table_scanner_t;

static int reject_cell(const table_scanner_t *scanner, const csv_raw_record_t *record, size_t column,
                       const char *text, const char *reason, ntc_error_t *err)
{
    return ntc_fail(err, NTC_EINPUT, "%s, line %" PRIu64 ", column %zu (%.80s): '%.80s' %s",
                    table_get_path(scanner->table), record->line.number, column + 1,
                    scanner->layout->columns[column].name, text, reason);
}

/** Returns an error message for an invalid cell, or nullptr on success. */
static const char *convert_cell(const table_scanner_t *scanner, size_t column, const char *text,
                                double *value)
{
    const table_layout_t *layout = scanner->layout;
    if (cell_is_missing(text)) {
        *value = FEATURE_MISSING;
        return nullptr;
    }
    if (scanner->mappings[column].is_categorical) {
        *value = cell_parse_category(text, layout->decimal_mark);
        return nullptr;
    }
    if (strpbrk(text, layout->ambiguous_marks)) {
        double comma_value;
        bool point = cell_parse_number(text, '.', value), comma = cell_parse_number(text, ',', &comma_value);
        if (point && comma)
            return "has an ambiguous decimal mark; save the numbers with a decimal point, no separator for "
                   "thousands, "
                   "and commas between fields";
        if (comma) {
            *value = comma_value;
            return nullptr;
        }
    }
    table_column_type_t type = layout->columns[column].type;
    if (cell_parse_number(text, layout->decimal_mark, value) ||
        ((type == COLUMN_BOOLEAN || type == COLUMN_EMPTY) && cell_parse_boolean(text, value)))
        return nullptr;
    if (cell_parse_number(text, layout->decimal_mark == '.' ? ',' : '.', value))
        return "has a different decimal mark than the first rows";
    if (table_find_column(scanner->table, text) >= 0)
        return "is a column name: this is the header of a concatenated table whose columns differ from the "
               "first";
    if (type == COLUMN_EMPTY)
        return "is text, but the column is empty in the first rows and was therefore read as numbers; move "
               "this row up, or exclude the column";
    return "is not a number; correct it, write ? for a missing value, or exclude the column";
}

/** Returns the end of the cell if it is a plain decimal number, empty or ?; otherwise nullptr. */
static inline const char *convert_decimal_fast(const char *text, char decimal_mark, char separator,
                                               double *value)
{
    const char *cell_end = cell_scan_decimal(text, decimal_mark, value);
    if (!cell_end) {
        *value = FEATURE_MISSING;
        cell_end = text + (*text == '?');
    }
    return *cell_end == separator || *cell_end == '\0' ? cell_end : nullptr;
}

static int convert_row(const table_scanner_t *scanner, const csv_raw_record_t *record, double *values,
                       const char **texts, ntc_error_t *err)
{
    const size_t count = scanner->layout->column_count;
    const char separator = record->separator, *end = record->line.text + record->line.length;
    const char decimal_mark = scanner->layout->decimal_mark;
    char *cursor = record->line.text;
    for (size_t column = 0; column < count; column++) {
        if (cursor > end)
            return ntc_fail(err, NTC_EINPUT, "%s, line %" PRIu64 ": the row ends after column %zu of %zu",
                            table_get_path(scanner->table), record->line.number, column, count);
        const column_mapping_t *mapping = &scanner->mappings[column];
        const char *cell_end =
            mapping->use_fast_path && decimal_mark != separator
                ? convert_decimal_fast(cursor, decimal_mark, separator, &values[mapping->value_index])
                : nullptr;
        if (cell_end) {
            cursor += cell_end + 1 - cursor;
            continue;
        }
        const char *text = csv_raw_record_next_field(record, &cursor);
        const char *reason = mapping->value_index < 0
                                 ? nullptr
                                 : convert_cell(scanner, column, text, &values[mapping->value_index]);
        if (reason)
            return reject_cell(scanner, record, column, text, reason, err);
        for (unsigned bits = mapping->text_mask; bits; bits &= bits - 1)
            texts[__builtin_ctz(bits)] = text_unescape_csv_field(text);
    }
    for (size_t column = count; csv_raw_record_has_field(record, cursor); column++)
        if (*csv_raw_record_next_field(record, &cursor))
            return ntc_fail(err, NTC_EINPUT,
                            "%s, line %" PRIu64 ", column %zu: the table has only %zu columns",
                            table_get_path(scanner->table), record->line.number, column + 1, count);
    return NTC_OK;
}

static int convert_batch(const table_scanner_t *scanner, scan_buffer_t *buffer, ntc_error_t *err)
{
    size_t count = row_batch_get_count(buffer->batch), width = scanner->scan->value_count;
    if (count > buffer->capacity) {
        buffer->capacity = count;
        buffer->converted.lines = buffer->lines = g_renew(uint64_t, buffer->lines, count);
        buffer->converted.values = buffer->values = g_renew(double, buffer->values, count *width + 1);
        buffer->converted.weights = buffer->weights = g_renew(double, buffer->weights, count);
        buffer->converted.texts = buffer->texts = g_realloc_n(buffer->texts, count, sizeof(*buffer->texts));
    }
    for (size_t row = buffer->converted.count = 0; row < count; row = ++buffer->converted.count) {
        csv_raw_record_t record = row_batch_get(buffer->batch, row);
        buffer->lines[row] = record.line.number;
        buffer->weights[row] = record.weight;
        for (size_t i = 0; i < TABLE_MAX_TEXT_COLUMNS; i++)
            buffer->texts[row][i] = "";
        int ret = convert_row(scanner, &record, buffer->values + row * width, buffer->texts[row], err);
        if (ret != NTC_OK)
            return ret;
    }
    return NTC_OK;
}

static scan_buffer_t *get_buffer(const table_scanner_t *scanner, uint64_t batch_number)
{
    return &scanner->buffers[batch_number % scanner->buffer_count];
}

static int deliver_rows(const table_scanner_t *scanner, const scan_buffer_t *buffer)
{
    int ret = buffer->converted.count > 0
                  ? scanner->scan->on_rows(scanner->scan->context, &buffer->converted, scanner->err)
                  : NTC_OK;
    if (ret == NTC_OK && buffer->status != NTC_OK)
        *scanner->err = buffer->error;
    return ret ?: buffer->status;
}

static void submit_converted_batch(table_scanner_t *scanner, scan_buffer_t *buffer)
{
    pthread_mutex_lock(&scanner->delivery_mutex);
    buffer->is_converted = true;
    while (!scanner->is_delivering && scanner->status == NTC_OK &&
           (buffer = get_buffer(scanner, scanner->next_to_deliver))->is_converted) {
        scanner->is_delivering = true;
        pthread_mutex_unlock(&scanner->delivery_mutex);
        int ret = deliver_rows(scanner, buffer);
        pthread_mutex_lock(&scanner->delivery_mutex);
        scanner->status = ret;
        scanner->is_delivering = buffer->is_converted = false;
        scanner->next_to_deliver++;
        pthread_cond_broadcast(&scanner->batch_delivered);
    }
    pthread_mutex_unlock(&scanner->delivery_mutex);
}

/** Returns false if the scan has failed. */
static bool wait_for_buffer(table_scanner_t *scanner, uint64_t batch_number)
{
    pthread_mutex_lock(&scanner->delivery_mutex);
    while (scanner->status == NTC_OK && batch_number - scanner->next_to_deliver == scanner->buffer_count)
        pthread_cond_wait(&scanner->batch_delivered, &scanner->delivery_mutex);
    bool is_running = scanner->status == NTC_OK;
    pthread_mutex_unlock(&scanner->delivery_mutex);
    return is_running;
}

/** Returns nullptr at the end of the scan. */
static scan_buffer_t *read_batch(table_scanner_t *scanner)
{
    scan_buffer_t *buffer = nullptr;
    pthread_mutex_lock(&scanner->read_mutex);
    if (!scanner->finished && wait_for_buffer(scanner, scanner->next_batch_number)) {
        buffer = get_buffer(scanner, scanner->next_batch_number++);
        buffer->batch = buffer->batch ?: row_batch_new();
        buffer->status = table_next_batch(scanner->table, buffer->batch, &buffer->error);
        buffer->converted.progress = table_get_progress(scanner->table);
        scanner->finished = buffer->status != NTC_OK || row_batch_get_count(buffer->batch) == 0;
    }
    pthread_mutex_unlock(&scanner->read_mutex);
    return buffer;
}

static void *scan_batches(void *scanner)
{
    for (scan_buffer_t *buffer; (buffer = read_batch(scanner));) {
        buffer->status = convert_batch(scanner, buffer, &buffer->error) ?: buffer->status;
        submit_converted_batch(scanner, buffer);
    }
    return nullptr;
}

static void clear_buffer(scan_buffer_t *buffer)
{
    row_batch_free(buffer->batch);
    g_free(buffer->lines);
    g_free(buffer->values);
    g_free(buffer->weights);
    g_free(buffer->texts);
}

static column_mapping_t *build_column_mappings(const table_layout_t *layout, const table_scan_t *scan)
{
    size_t column_count = layout->column_count;
    bool is_point_ambiguous = strchr(layout->ambiguous_marks, '.');
    column_mapping_t *mappings = g_new(column_mapping_t, column_count);
    for (size_t i = 0; i < column_count; i++)
        mappings[i] = (column_mapping_t){ .value_index = -1 };
    for (size_t i = 0; i < scan->value_count; i++) {
        bool is_categorical = scan->values[i].kind == FEATURE_CATEGORICAL;
        mappings[scan->values[i].column] =
            (column_mapping_t){ (int)i, is_categorical, !is_categorical && !is_point_ambiguous };
    }
    for (size_t i = 0; i < scan->text_count; i++) {
        if (scan->text_columns[i] >= 0) {
            mappings[scan->text_columns[i]].text_mask |= 1U << i;
            mappings[scan->text_columns[i]].use_fast_path = false;
        }
    }
    return mappings;
}

int table_scan_rows(table_t *table, const table_scan_t *scan, ntc_error_t *err)
{
    size_t thread_count = CLAMP(scan->threads, 1, MAX_THREADS);
    size_t buffer_count = thread_count > 1 ? BUFFERS_PER_THREAD * thread_count : 1;
    table_scanner_t scanner = { .table = table,
                                .layout = table_get_layout(table),
                                .scan = scan,
                                .mappings = build_column_mappings(table_get_layout(table), scan),
                                .buffers = g_new0(scan_buffer_t, buffer_count),
                                .buffer_count = buffer_count,
                                .read_mutex = PTHREAD_MUTEX_INITIALIZER,
                                .delivery_mutex = PTHREAD_MUTEX_INITIALIZER,
                                .batch_delivered = PTHREAD_COND_INITIALIZER,
                                .err = err };
    pthread_t workers[MAX_THREADS];
    size_t worker_count = 0;
    while (worker_count + 1 < thread_count &&
           pthread_create(&workers[worker_count], nullptr, scan_batches, &scanner) == 0)
        worker_count++;
    scan_batches(&scanner);
    while (worker_count > 0)
        pthread_join(workers[--worker_count], nullptr);
    for (size_t i = 0; i < buffer_count; i++)
        clear_buffer(&scanner.buffers[i]);
    g_free(scanner.buffers);
    g_free(scanner.mappings);
    return scanner.status;
}
