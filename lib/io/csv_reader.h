/* Reader for delimited text: plain or compressed, with an optional byte-order mark, any line ending, and
 * comma, semicolon, tab or '|' as the separator. Quotes and surrounding whitespace are stripped from fields.
 * Blank rows are skipped. */
#pragma once

#include <glib.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "io/lines.h"

enum {
    CSV_RECORD_MAX_FIELDS = 65536
};

/** Valid until the next call on its reader. */
typedef struct {
    uint64_t line; /* 1-based number of the record's first line. */
    size_t count;
    const char *const *fields;
} csv_record_t;

typedef struct csv_reader csv_reader_t;

int csv_reader_open(const char *path, csv_reader_t **out, ntc_error_t *err);
/** Creates a reader for unread `lines`, and takes ownership of them. */
csv_reader_t *csv_reader_from_lines(line_reader_t *lines);
void csv_reader_close(csv_reader_t *reader); /* Accepts nullptr. */

/** Returns 1 if a record was read, 0 at end of file, or an error code. Error messages include the path and
 * line number. */
int csv_reader_next(csv_reader_t *reader, csv_record_t *record, ntc_error_t *err);

/** An unquoted record that is not yet split into fields, so that other threads can split it. */
typedef struct {
    line_t line;
    char separator; /* NUL if the fields may contain the file's separator. */
    double weight;  /* The instance weight of an ARFF row, or 0. */
} csv_raw_record_t;

int csv_reader_next_raw(csv_reader_t *reader, csv_raw_record_t *record, ntc_error_t *err);

/** Trims and NUL-terminates the field at *cursor and returns it. Advances *cursor to the next field, or past
 * the end of `record`. */
static inline char *csv_raw_record_next_field(const csv_raw_record_t *record, char **cursor)
{
    char *start = *cursor, *end = record->line.text + record->line.length;
    char *separator = memchr(start, record->separator, end - start);
    end = separator ? separator : end;
    *cursor = end + 1;
    while (start < end && g_ascii_isspace(*start))
        start++;
    while (start < end && g_ascii_isspace(end[-1]))
        end--;
    *end = '\0';
    return start;
}

static inline bool csv_raw_record_has_field(const csv_raw_record_t *record, const char *cursor)
{
    return cursor <= record->line.text + record->line.length;
}

bool csv_raw_record_is_blank(const csv_raw_record_t *record);

/** Makes the reader skip every later record that equals `header` apart from letter case and spaces, as the
 * headers of concatenated files do. csv_reader_read_header calls this. */
void csv_reader_set_header(csv_reader_t *reader, const csv_raw_record_t *header);
bool csv_reader_is_header(const csv_reader_t *reader, const csv_raw_record_t *record);

/** Returns `name` in lower case without spaces, tabs, '_', '-' and '.', for comparison. Free the result with
 * g_free. */
char *csv_normalize_column_name(const char *name);

/** A column that is matched by name, ignoring letter case, spaces and punctuation. */
typedef struct {
    const char *names; /* The canonical name, then its aliases: "src_ip|src|source_ip". */
    bool required;
} csv_column_t;

/** Reads through the header row, skipping any title rows above it. Sets positions[i] to the index of
 * columns[i], or -1. On failure, `err` names the missing required column. */
int csv_reader_read_header(csv_reader_t *reader, const csv_column_t *columns, size_t count, int *positions,
                           ntc_error_t *err);

/** Returns the number of fields in the record that csv_reader_next or csv_reader_read_header read last. */
size_t csv_reader_get_field_count(const csv_reader_t *reader);

/** Returns the field at `position`, or "" if `position` is -1 or out of range. */
static inline const char *csv_record_get_field(const csv_record_t *record, int position)
{
    return position >= 0 && (size_t)position < record->count ? record->fields[position] : "";
}
