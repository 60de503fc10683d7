#include "io/record_reader.h"

#include <string.h>

void record_reader_clear(record_reader_t *reader)
{
    g_clear_pointer(&reader->joined, g_byte_array_unref);
}

/* Returns false at the end of the stream, or after an error. */
static bool ensure_block(record_reader_t *reader)
{
    if (reader->block_size == 0 && !reader->is_at_end) {
        ssize_t size = stream_read_block(reader->stream, &reader->block, &reader->error);
        reader->block_size = MAX(size, 0);
        reader->error_code = MIN(size, NTC_OK);
        reader->is_at_end = size <= 0;
    }
    return reader->block_size > 0;
}

const uint8_t *record_reader_fill(record_reader_t *reader, size_t size)
{
    if (reader->size == 0 && ensure_block(reader)) {
        reader->data = reader->block;
        reader->size = reader->block_size;
        reader->block_size = 0;
        if (size <= reader->size)
            return reader->data;
    }
    /* The remaining bytes are copied first, because reading the next block invalidates them. */
    GByteArray *joined = g_byte_array_append(g_byte_array_new(), reader->data, reader->size);
    record_reader_clear(reader);
    reader->joined = joined;
    while (joined->len < size && ensure_block(reader)) {
        size_t copy_size = MIN(size - joined->len, reader->block_size);
        g_byte_array_append(joined, reader->block, copy_size);
        reader->block += copy_size;
        reader->block_size -= copy_size;
    }
    reader->data = joined->data;
    reader->size = joined->len;
    return size <= reader->size ? reader->data : nullptr;
}
