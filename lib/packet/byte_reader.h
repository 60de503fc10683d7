/* A bounds-checked reader over packet bytes. A read past the end returns zeros and sets a sticky error
 * status, so a parser can read its entire header and check the status once. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "packet/counters.h"

enum {
    BYTE_READER_MAX_READ = 40
};

typedef struct {
    const uint8_t *position;
    uint32_t captured_length, wire_length; /* Bytes remaining in the buffer and on the wire. */
    counter_t status;                      /* COUNTER_in_flows until the first error. */
} byte_reader_t;

static inline uint16_t load_be16(const uint8_t *bytes)
{
    return bytes[0] << 8 | bytes[1];
}

static inline uint32_t load_be32(const uint8_t *bytes)
{
    return (uint32_t)load_be16(bytes) << 16 | load_be16(bytes + 2);
}

static inline uint16_t load_le16(const uint8_t *bytes)
{
    return bytes[1] << 8 | bytes[0];
}

static inline uint32_t load_le32(const uint8_t *bytes)
{
    return (uint32_t)load_le16(bytes + 2) << 16 | load_le16(bytes);
}

static inline bool byte_reader_is_ok(const byte_reader_t *reader)
{
    return reader->status == COUNTER_in_flows;
}

/** Sets `status` unless an error is already set, and makes all further reads fail. */
static inline void byte_reader_set_error(byte_reader_t *reader, counter_t status)
{
    if (byte_reader_is_ok(reader))
        reader->status = status;
    reader->captured_length = reader->wire_length = 0;
}

/** Skips `count` bytes, which must be within wire_length but need not have been captured. */
static inline void byte_reader_skip(byte_reader_t *reader, uint32_t count)
{
    if (G_UNLIKELY(count > reader->wire_length)) {
        byte_reader_set_error(reader, COUNTER_malformed);
        return;
    }
    uint32_t available = MIN(count, reader->captured_length);
    reader->position += available;
    reader->captured_length -= available;
    reader->wire_length -= count;
}

/** Returns the next `count` bytes without advancing. `count` must not exceed BYTE_READER_MAX_READ. */
static inline const uint8_t *byte_reader_peek(byte_reader_t *reader, uint32_t count)
{
    static const uint8_t zeros[BYTE_READER_MAX_READ];
    if (G_LIKELY(count <= reader->captured_length))
        return reader->position;
    byte_reader_set_error(reader, count > reader->wire_length ? COUNTER_malformed : COUNTER_truncated);
    return zeros;
}

static inline const uint8_t *byte_reader_read(byte_reader_t *reader, uint32_t count)
{
    const uint8_t *bytes = byte_reader_peek(reader, count);
    byte_reader_skip(reader, count);
    return bytes;
}

/** Sets the remaining length from a header's length field. Bytes beyond `length` are padding. */
static inline void byte_reader_set_length(byte_reader_t *reader, uint32_t length)
{
    reader->wire_length = length;
    reader->captured_length = MIN(reader->captured_length, length);
}
