/* Reads variable-length records from a stream in place. Only a record that spans two blocks is copied. The
 * blocks come from read(2): copying into the L2 cache costs no more than mapping and unmapping the pages. */
#pragma once

#include <glib.h>

#include "io/stream.h"

/** Zero-initialize it, and set `stream`. */
typedef struct {
    stream_t *stream;
    const uint8_t *data; /* The next `size` bytes of input, in a block or in `joined`. */
    size_t size;
    const uint8_t *block; /* The part of the current block that follows them. */
    size_t block_size;
    GByteArray *joined;
    bool is_at_end; /* A request has failed because the stream ended, or because of error_code. */
    int error_code; /* From the stream. */
    ntc_error_t error;
} record_reader_t;

void record_reader_clear(record_reader_t *reader); /* Does not close the stream. */

/** The slow path of record_reader_peek. */
const uint8_t *record_reader_fill(record_reader_t *reader, size_t size);

/** Returns the next `size` bytes, which are valid until the next call. Returns nullptr if the stream ends
 * first; reader->size is then the number of bytes that remain. */
static inline const uint8_t *record_reader_peek(record_reader_t *reader, size_t size)
{
    return G_LIKELY(size <= reader->size) ? reader->data : record_reader_fill(reader, size);
}

/** Consumes `size` bytes, at most reader->size. They stay valid until the next peek. */
static inline void record_reader_consume(record_reader_t *reader, size_t size)
{
    reader->data += size;
    reader->size -= size;
}
