#include "table/table.h"

#include "base/log.h"
#include "base/text.h"
#include "feature/feature.h"
#include "table/zeek_log.h"

/* A batch fits in the CPU cache. The first batch is larger, because column types are inferred from it. */
enum {
    BATCH_ROWS = 1000,
    BATCH_BYTES = 128 << 10,
    FIRST_BATCH_BYTES = 1 << 20,
    FIRST_BATCH_MIN_ROWS = 8
};

struct table {
    line_reader_t *lines;
    csv_reader_t *csv_reader; /* Only for CSV; it owns `lines`. */
    GArray *attributes;       /* The declared columns, except for CSV. */
    zeek_log_t zeek_log;      /* Its fields_line is nullptr for other formats. */
    GString *scratch;
    row_batch_t *first_batch; /* nullptr once table_next_batch has returned it. */
    table_layout_t layout;
    GHashTable *by_name, *by_normalized_name; /* Values are the column index + 1. */
};

static int fill_batch(table_t *table, row_batch_t *batch, size_t min_rows, size_t max_bytes, ntc_error_t *err)
{
    for (size_t row_count = 0;
         row_count < min_rows || (row_count < BATCH_ROWS && row_batch_get_byte_count(batch) < max_bytes);
         row_count++) {
        csv_raw_record_t record;
        int ret = table->csv_reader ? csv_reader_next_raw(table->csv_reader, &record, err)
                  : table->zeek_log.fields_line
                      ? zeek_log_read_record(&table->zeek_log, table->lines, &record, err)
                      : arff_read_record(table->lines, table->attributes, table->scratch, &record, err);
        if (ret <= 0)
            return ret;
        row_batch_add(batch, &record);
    }
    return NTC_OK;
}

static int detect_format(table_t *table, ntc_error_t *err)
{
    const char *head = line_reader_peek_head(table->lines);
    if (arff_has_header(head))
        return arff_read_header(table->lines, &table->attributes, err);
    if (g_str_has_prefix(head, "{\""))
        return ntc_fail(err, NTC_EINPUT, "%s: is JSON; a table must be CSV, ARFF or a tab-separated Zeek log",
                        table_get_path(table));
    if (!(table->attributes = zeek_log_parse_header(head, &table->zeek_log)))
        table->csv_reader = csv_reader_from_lines(table->lines);
    return NTC_OK;
}

/** Makes the CSV reader skip the headers of concatenated files, and removes those in the first batch. In a
 * table without numbers, a header cannot be distinguished from a row. */
static void skip_repeated_headers(table_t *table)
{
    const table_layout_t *layout = &table->layout;
    bool has_numbers = false;
    for (size_t i = 0; i < layout->column_count; i++)
        has_numbers |= layout->columns[i].type == COLUMN_NUMERIC;
    if (!table->csv_reader || !layout->has_header || !has_numbers)
        return;
    csv_raw_record_t header = row_batch_get(table->first_batch, layout->first_row - 1);
    csv_reader_set_header(table->csv_reader, &header);
    row_batch_t *rows = row_batch_new();
    for (size_t i = 0; i < row_batch_get_count(table->first_batch); i++) {
        csv_raw_record_t record = row_batch_get(table->first_batch, i);
        if (i < layout->first_row || !csv_reader_is_header(table->csv_reader, &record))
            row_batch_add(rows, &record);
    }
    if (row_batch_get_count(rows) < row_batch_get_count(table->first_batch)) {
        table_layout_clear(&table->layout);
        table_layout_infer(rows, nullptr, &table->layout);
    }
    row_batch_free(table->first_batch);
    table->first_batch = rows;
}

static int read_layout(table_t *table, ntc_error_t *err)
{
    int ret = detect_format(table, err);
    if (ret == NTC_OK)
        ret = fill_batch(table, table->first_batch, FIRST_BATCH_MIN_ROWS, FIRST_BATCH_BYTES, err);
    if (ret != NTC_OK)
        return ret;
    if (!table_layout_infer(table->first_batch, table->attributes, &table->layout) ||
        table->layout.column_count == 0)
        return ntc_fail(err, NTC_EINPUT, "%s: %s", table_get_path(table),
                        table->layout.column_count ? "there are no rows below the header"
                                                   : "the file is empty");
    skip_repeated_headers(table);

    /* Insert in reverse order, so that the first of several columns with equal keys has precedence. */
    for (size_t column = table->layout.column_count; column > 0; column--) {
        char *name = table->layout.columns[column - 1].name;
        g_hash_table_insert(table->by_name, name, GSIZE_TO_POINTER(column));
        g_hash_table_insert(table->by_normalized_name, csv_normalize_column_name(name),
                            GSIZE_TO_POINTER(column));
    }
    return NTC_OK;
}

int table_open(const char *path, table_t **out, ntc_error_t *err)
{
    table_t *table = g_new0(table_t, 1);
    table->scratch = g_string_new(nullptr);
    table->first_batch = row_batch_new();
    table->by_name = g_hash_table_new(g_str_hash, g_str_equal);
    table->by_normalized_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    int ret = line_reader_open(path, &table->lines, err);
    if (ret == NTC_OK)
        ret = read_layout(table, err);
    if (ret == NTC_OK)
        *out = table;
    else
        table_close(table);
    return ret;
}

void table_close(table_t *table)
{
    if (!table)
        return;
    if (table->csv_reader)
        csv_reader_close(table->csv_reader);
    else
        line_reader_close(table->lines);
    g_hash_table_unref(table->by_name);
    g_hash_table_unref(table->by_normalized_name);
    table_layout_clear(&table->layout);
    row_batch_free(table->first_batch);
    g_string_free(table->scratch, TRUE);
    g_clear_pointer(&table->attributes, g_array_unref);
    g_free(table->zeek_log.fields_line);
    g_free(table);
}

const char *table_get_path(const table_t *table)
{
    return line_reader_get_path(table->lines);
}

const table_layout_t *table_get_layout(const table_t *table)
{
    return &table->layout;
}

double table_get_progress(const table_t *table)
{
    return line_reader_get_progress(table->lines);
}

int table_find_column(const table_t *table, const char *name)
{
    g_autofree char *key = csv_normalize_column_name(name);
    gpointer column = g_hash_table_lookup(table->by_name, name);
    return GPOINTER_TO_INT(column ? column : g_hash_table_lookup(table->by_normalized_name, key)) - 1;
}

int table_require_column(const table_t *table, const char *name, bool *used, int *column, ntc_error_t *err)
{
    int found = table_find_column(table, name);
    if (found < 0 || (used && used[found]))
        return ntc_fail(err, NTC_EINPUT, "%s has no column '%s', which the training rows have",
                        table_get_path(table), name);
    if (used)
        used[found] = true;
    *column = found;
    return NTC_OK;
}

int table_resolve_column(const table_t *table, const char *selector, int *column, ntc_error_t *err)
{
    const table_layout_t *layout = &table->layout;
    int named_column = table_find_column(table, selector);
    guint64 number;
    if (g_ascii_string_to_unsigned(selector, 10, 1, layout->column_count, &number, nullptr)) {
        *column = (int)number - 1;
        if (named_column >= 0 && named_column != *column)
            log_warning("%s: interpreting %s as a column number, not as the name of column %d",
                        table_get_path(table), selector, named_column + 1);
        return NTC_OK;
    }
    *column = named_column;
    if (named_column >= 0)
        return NTC_OK;
    text_suggestion_t suggestion = { .word = selector };
    for (size_t i = 0; i < layout->column_count; i++)
        text_suggestion_add_candidate(&suggestion, layout->columns[i].name);
    if (suggestion.best_match && !g_ascii_isdigit(*selector))
        return ntc_fail(err, NTC_EUSAGE, "%s has no column '%s'; did you mean '%s'?", table_get_path(table),
                        selector, suggestion.best_match);
    return ntc_fail(err, NTC_EUSAGE, "%s has no column '%s'; expected a name, or a number from 1 to %zu",
                    table_get_path(table), selector, layout->column_count);
}

int table_find_window_column(const table_t *table)
{
    for (size_t i = 0; i < table->layout.column_count; i++)
        if (g_str_has_prefix(table->layout.columns[i].name, "m0") &&
            feature_find(table->layout.columns[i].name) >= 0)
            return table_find_column(table, "window");
    return -1;
}

int table_next_batch(table_t *table, row_batch_t *batch, ntc_error_t *err)
{
    row_batch_clear(batch);
    if (!table->first_batch)
        return fill_batch(table, batch, 1, BATCH_BYTES, err);
    for (size_t i = table->layout.first_row; i < row_batch_get_count(table->first_batch); i++) {
        csv_raw_record_t record = row_batch_get(table->first_batch, i);
        row_batch_add(batch, &record);
    }
    g_clear_pointer(&table->first_batch, row_batch_free);
    return NTC_OK;
}
