/* Line reader for plain or compressed text files with LF, CR or CRLF line endings. Skips a byte-order
 * mark. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum {
    LINE_MAX_BYTES = 16 << 20
};

/** The caller may modify `text`, which is valid until the next call on the reader. */
typedef struct {
    char *text;
    size_t length;
    uint64_t number; /* 1-based. */
} line_t;

typedef struct line_reader line_reader_t;

int line_reader_open(const char *path, line_reader_t **out, ntc_error_t *err);
/** Reads a copy of `text`. `name` stands for the path in error messages. */
line_reader_t *line_reader_from_text(const char *name, const char *text);
void line_reader_close(line_reader_t *reader); /* Accepts nullptr. */

/** Returns 1 if a line was read, 0 at end of file, or an error code. */
int line_reader_next(line_reader_t *reader, line_t *line, ntc_error_t *err);

/** Returns the start of the file (at least 256 KiB, or all of a shorter file). Valid until the first line is
 * read. */
const char *line_reader_peek_head(const line_reader_t *reader);
const char *line_reader_get_path(const line_reader_t *reader);
/** Returns the fraction of the file that has been read, from 0 to 1; always 0 for a pipe. */
double line_reader_get_progress(const line_reader_t *reader);
