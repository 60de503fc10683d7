/* Formats results as text, CSV or JSON, and escapes untrusted strings for each format. Every field and
 * section has a machine-readable `key` and a human-readable `title`. JSON and CSV omit a field whose key is
 * nullptr; text omits one whose title is nullptr. */
#pragma once

#include <glib.h>
#include <stdio.h>

#include "output/value.h"

typedef struct {
    const char *key, *title;
    /* If not 0, a text table omits this column when it does not fit the line width. Lower ranks are fitted
     * first. */
    uint8_t optional_rank;
} writer_name_t;

typedef struct {
    writer_name_t name;
    value_t value;
} writer_field_t;

typedef enum {
    TEXT_STYLE_PLAIN,
    TEXT_STYLE_HEADING,
    TEXT_STYLE_SUCCESS,
    TEXT_STYLE_WARNING,
    TEXT_STYLE_ERROR,
    TEXT_STYLE_COUNT
} text_style_t;

typedef enum {
    SECTION_OBJECT, /* Named fields. */
    SECTION_TABLE,  /* Rows. A first section with no key is the top-level JSON array. */
    SECTION_STREAM, /* Unbounded rows; in JSON, one object per line. */
} writer_section_t;

typedef struct writer writer_t;

typedef void writer_cells_fn(writer_t *writer, const writer_field_t *cells, size_t count);

/** The methods of an output format. All except write_row may be nullptr. */
struct writer {
    void (*open_section)(writer_t *writer, writer_section_t section, writer_name_t name);
    void (*close_section)(writer_t *writer);
    void (*write_field)(writer_t *writer, const writer_field_t *field);
    writer_cells_fn *write_header, *write_row;
    void (*print_line)(writer_t *writer, text_style_t style, const char *message);
    void (*write_json)(writer_t *writer, const char *key, const char *document);
    void (*flush)(writer_t *writer);
    void (*finish)(writer_t *writer);
};

/** Receives each complete line of a text writer. */
typedef void writer_line_fn(void *context, text_style_t style, const char *line);

writer_t *writer_new_text(writer_line_fn *sink, void *context);
/** Returns a text writer for `stream`. On a terminal, its tables omit optional columns that do not fit. */
writer_t *writer_new_text_stream(FILE *stream);
writer_t *writer_new_csv(FILE *stream);
writer_t *writer_new_json(FILE *stream);
/** Flushes pending output and frees `writer`, which may be nullptr. */
void writer_finish(writer_t *writer);

static inline bool writer_is_human_readable(const writer_t *writer)
{
    return writer->print_line != nullptr;
}

void writer_open_section(writer_t *writer, writer_section_t section, const char *key, const char *title);
void writer_close_section(writer_t *writer);
void writer_write_field(writer_t *writer, const char *key, const char *title, value_t value);
void writer_write_fields(writer_t *writer, const writer_field_t *fields, size_t count);
/** All rows of a table must have the same cell names in the same order. */
void writer_write_row(writer_t *writer, const writer_field_t *cells, size_t count);
#define WRITER_WRITE_ROW(writer, cells) writer_write_row(writer, cells, G_N_ELEMENTS(cells))
/** Declares a table's columns, so that CSV has a header even with no rows. */
void writer_write_header(writer_t *writer, const writer_field_t *cells, size_t count);
/** Prints a message line in text output; CSV and JSON ignore it. */
[[gnu::format(printf, 3, 4)]] void writer_print_line(writer_t *writer, text_style_t style, const char *format,
                                                     ...);
/** Prints a blank line in text output, if more text follows. */
void writer_print_blank_line(writer_t *writer);
/** Writes `names` as a JSON array, or as comma-separated text. */
void writer_write_list(writer_t *writer, const char *key, const char *title, char *const *names,
                       size_t count);
/** Writes content that is already formatted: `json` under `key` in JSON output, `text` in text output. */
void writer_write_preformatted(writer_t *writer, const char *key, const char *json, const char *text);
/** Flushes buffered rows. Call it before waiting for more rows. */
void writer_flush(writer_t *writer);
