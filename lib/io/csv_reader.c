#include "io/csv_reader.h"

#include <csv.h>
#include <glib.h>
#include <inttypes.h>
#include <string.h>

enum {
    SAMPLE_LINES = 64
};

struct csv_reader {
    line_reader_t *lines;
    char separator;
    GPtrArray *fields;
    csv_raw_record_t last_record; /* Of csv_reader_next. */
    csv_raw_record_t header;      /* Owns its text; nullptr if not set. */

    /* For records with quotes. */
    struct csv_parser parser;
    GString *unquoted;
    size_t unquoted_count;
    bool complete;
};

/** Returns the maximum number of sampled lines of `text` with the same non-zero count of unquoted `separator`
 * characters. */
static size_t count_consistent_lines(const char *text, char separator)
{
    size_t counts[SAMPLE_LINES + 1] = {}, line_count = 0, max_matches = 0;
    for (bool quoted = false; *text && line_count < SAMPLE_LINES; text++) {
        quoted ^= *text == '"';
        if (!quoted && *text == separator)
            counts[line_count]++;
        else if (!quoted && (*text == '\n' || *text == '\r'))
            line_count += counts[line_count] > 0;
    }
    for (size_t i = 0; counts[i]; i++) {
        size_t match_count = 0;
        for (size_t k = i; counts[k]; k++)
            match_count += counts[k] == counts[i];
        max_matches = MAX(max_matches, match_count);
    }
    return max_matches;
}

/* On a tie, tab and semicolon have precedence over comma, which also occurs inside numbers. */
static char detect_separator(const char *head)
{
    char best = ',';
    size_t max_line_count = 0;
    for (const char *candidate = "\t;,|"; *candidate; candidate++) {
        size_t line_count = strchr(head, *candidate) ? count_consistent_lines(head, *candidate) : 0;
        if (line_count > max_line_count) {
            max_line_count = line_count;
            best = *candidate;
        }
    }
    return best;
}

csv_reader_t *csv_reader_from_lines(line_reader_t *lines)
{
    csv_reader_t *reader = g_new0(csv_reader_t, 1);
    reader->lines = lines;
    reader->separator = detect_separator(line_reader_peek_head(lines));
    reader->fields = g_ptr_array_new();
    reader->unquoted = g_string_new(nullptr);
    csv_init(&reader->parser, CSV_APPEND_NULL);
    csv_set_delim(&reader->parser, reader->separator);
    csv_set_blk_size(&reader->parser, 1 << 16);
    return reader;
}

int csv_reader_open(const char *path, csv_reader_t **out, ntc_error_t *err)
{
    line_reader_t *lines;
    int ret = line_reader_open(path, &lines, err);
    if (ret == NTC_OK)
        *out = csv_reader_from_lines(lines);
    return ret;
}

void csv_reader_close(csv_reader_t *reader)
{
    if (!reader)
        return;
    line_reader_close(reader->lines);
    csv_free(&reader->parser);
    g_string_free(reader->unquoted, TRUE);
    g_ptr_array_unref(reader->fields);
    g_free(reader->header.line.text);
    g_free(reader);
}

static void on_field(void *text, size_t length, void *context)
{
    csv_reader_t *reader = context;
    if (reader->unquoted_count++ > 0)
        g_string_append_c(reader->unquoted, '\0');
    g_string_append_len(reader->unquoted, text, (gssize)length);
}

static void on_record(int, void *context)
{
    ((csv_reader_t *)context)->complete = true;
}

/** Parses `line` into reader->unquoted, reading further lines while a quoted field is open. */
static int unquote_record(csv_reader_t *reader, line_t line, ntc_error_t *err)
{
    uint64_t first_line = line.number;
    g_string_truncate(reader->unquoted, 0);
    reader->unquoted_count = 0;
    reader->complete = false;
    for (size_t bytes = 0; bytes <= LINE_MAX_BYTES; bytes += line.length + 1) {
        csv_parse(&reader->parser, line.text, line.length, on_field, on_record, reader);
        csv_parse(&reader->parser, "\n", 1, on_field, on_record, reader);
        if (csv_error(&reader->parser))
            return ntc_fail(err, NTC_ENOMEM, "%s: out of memory", line_reader_get_path(reader->lines));
        if (reader->complete)
            return NTC_OK;
        int ret = line_reader_next(reader->lines, &line, err);
        if (ret < 0)
            return ret;
        if (ret == 0)
            break;
    }
    return ntc_fail(err, NTC_EINPUT, "%s, line %" PRIu64 ", column %zu: unterminated quote",
                    line_reader_get_path(reader->lines), first_line, reader->unquoted_count + 1);
}

bool csv_raw_record_is_blank(const csv_raw_record_t *record)
{
    for (size_t i = 0; i < record->line.length; i++)
        if (record->line.text[i] != record->separator && !g_ascii_isspace(record->line.text[i]))
            return false;
    return true;
}

void csv_reader_set_header(csv_reader_t *reader, const csv_raw_record_t *header)
{
    g_free(reader->header.line.text);
    reader->header = *header;
    reader->header.line.text = g_memdup2(header->line.text, header->line.length + 1);
}

/** Returns the next character of `record` at *offset in lower case, a newline for a run of separators, or NUL
 * at the end. Skips spaces. */
static char read_significant_character(const csv_raw_record_t *record, size_t *offset)
{
    bool has_separator = false;
    for (; *offset < record->line.length; ++*offset) {
        char character = record->line.text[*offset];
        if (character == '\0' || character == record->separator)
            has_separator = true;
        else if (character != ' ')
            return has_separator ? '\n' : g_ascii_tolower(record->line.text[(*offset)++]);
    }
    return '\0';
}

bool csv_reader_is_header(const csv_reader_t *reader, const csv_raw_record_t *record)
{
    for (size_t offset = 0, header_offset = 0; reader->header.line.text;) {
        char character = read_significant_character(record, &offset);
        if (character != read_significant_character(&reader->header, &header_offset))
            return false;
        if (!character)
            return true;
    }
    return false;
}

int csv_reader_next_raw(csv_reader_t *reader, csv_raw_record_t *record, ntc_error_t *err)
{
    do {
        int ret = line_reader_next(reader->lines, &record->line, err);
        if (ret <= 0)
            return ret;
        record->separator = reader->separator;
        record->weight = 0;
        /* Fast path: a line without quotes, the common case in large tables, is not copied through
         * libcsv. */
        if (!memchr(record->line.text, '"', record->line.length))
            continue;
        if ((ret = unquote_record(reader, record->line, err)) != NTC_OK)
            return ret;
        *record =
            (csv_raw_record_t){ { reader->unquoted->str, reader->unquoted->len, record->line.number }, '\0' };
    } while (csv_raw_record_is_blank(record) || csv_reader_is_header(reader, record));
    return 1;
}

int csv_reader_next(csv_reader_t *reader, csv_record_t *record, ntc_error_t *err)
{
    csv_raw_record_t raw;
    int ret = csv_reader_next_raw(reader, &raw, err);
    if (ret <= 0)
        return ret;
    reader->last_record = raw;
    GPtrArray *fields = reader->fields;
    g_ptr_array_set_size(fields, 0);
    for (char *cursor = raw.line.text; csv_raw_record_has_field(&raw, cursor);) {
        if (fields->len == CSV_RECORD_MAX_FIELDS)
            return ntc_fail(err, NTC_ELIMIT, "%s, line %" PRIu64 ": more than the limit of %d columns",
                            line_reader_get_path(reader->lines), raw.line.number, CSV_RECORD_MAX_FIELDS);
        g_ptr_array_add(fields, csv_raw_record_next_field(&raw, &cursor));
    }
    *record = (csv_record_t){ raw.line.number, fields->len, (const char *const *)fields->pdata };
    return 1;
}

size_t csv_reader_get_field_count(const csv_reader_t *reader)
{
    return reader->fields->len;
}

char *csv_normalize_column_name(const char *name)
{
    char *key = g_ascii_strdown(name, -1), *to = key;
    for (const char *from = key; *from; from++)
        if (!strchr(" \t_-.", *from))
            *to++ = *from;
    *to = '\0';
    return key;
}

/** Earlier aliases have precedence, so `label` is preferred to `class` in a file that has both. */
static int find_column(const GPtrArray *keys, const csv_column_t *column)
{
    g_autofree char *normalized_names = csv_normalize_column_name(column->names);
    g_auto(GStrv) names = g_strsplit(normalized_names, "|", -1);
    guint position;
    for (char **name = names; *name; name++)
        if (g_ptr_array_find_with_equal_func((GPtrArray *)keys, *name, g_str_equal, &position))
            return (int)position;
    return -1;
}

/** Returns the number of `columns` found in `record`. Sets *missing to the first required column not found,
 * or nullptr. */
static size_t match_header(const csv_record_t *record, const csv_column_t *columns, size_t count,
                           int *positions, const csv_column_t **missing)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < record->count; i++)
        g_ptr_array_add(keys, csv_normalize_column_name(record->fields[i]));
    size_t found = 0;
    *missing = nullptr;
    for (size_t i = 0; i < count; i++) {
        positions[i] = find_column(keys, &columns[i]);
        found += positions[i] >= 0;
        if (positions[i] < 0 && columns[i].required && !*missing)
            *missing = &columns[i];
    }
    return found;
}

int csv_reader_read_header(csv_reader_t *reader, const csv_column_t *columns, size_t count, int *positions,
                           ntc_error_t *err)
{
    const char *path = line_reader_get_path(reader->lines);
    const csv_column_t *missing, *best_row_missing = nullptr;
    size_t max_found = 0;
    csv_record_t record;
    int ret = 0;
    for (int i = 0; i < SAMPLE_LINES && (ret = csv_reader_next(reader, &record, err)) > 0; i++) {
        size_t found = match_header(&record, columns, count, positions, &missing);
        if (!missing) {
            csv_reader_set_header(reader, &reader->last_record);
            return NTC_OK;
        }
        if (!best_row_missing || found > max_found) {
            max_found = found;
            best_row_missing = missing;
        }
    }
    if (ret < 0)
        return ret;
    if (!best_row_missing)
        return ntc_fail(err, NTC_EINPUT, "%s: the file is empty", path);
    return ntc_fail(err, NTC_EINPUT, "%s: found no header row with a column named '%.*s'", path,
                    (int)strcspn(best_row_missing->names, "|"), best_row_missing->names);
}
