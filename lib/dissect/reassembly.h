/* Bounded reassembly of a byte stream from segments that may be reordered, repeated or overlapping: TCP
 * segments, or QUIC CRYPTO frames. Data that arrives in order and is consumed at once is not copied. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    /* Limits both the unconsumed bytes and the distance of a segment from next_offset. It is the largest TLS
     * ClientHello that is parsed, plus an allowance for record headers. */
    REASSEMBLY_WINDOW = 20 << 10,
    REASSEMBLY_MAX_MEMORY = 96 << 10, /* Includes overlaps and the overhead of each out-of-order segment. */
};

/** The return value with which a consumer ends the delivery. */
constexpr size_t REASSEMBLY_STOP = SIZE_MAX;

/** Called for each segment, in stream order, with the unconsumed bytes up to the end of that segment. Returns
 * the number of bytes that it consumed, or REASSEMBLY_STOP. */
typedef size_t reassembly_consume_fn(void *context, const uint8_t *data, size_t length);

/** Zero-initialize it, and set next_offset to the offset of the first byte. Offsets wrap around. */
typedef struct {
    uint32_t next_offset;
    uint32_t memory_size; /* Bytes allocated; 0 if nothing is buffered. */
    uint32_t buffer_length;
    uint8_t *buffer;                     /* The unconsumed bytes before next_offset. */
    struct reassembly_segment *segments; /* The segments after next_offset, sorted by offset. */
} reassembly_t;

/** Adds a segment, and delivers all data that is now contiguous. Returns false if a limit is exceeded. After
 * that, or after REASSEMBLY_STOP, only reassembly_clear may be called. */
bool reassembly_add(reassembly_t *reassembly, uint32_t offset, const uint8_t *data, size_t length,
                    reassembly_consume_fn *consume, void *context);

/** True if bytes are missing between next_offset and `offset`. */
static inline bool reassembly_is_after_gap(const reassembly_t *reassembly, uint32_t offset)
{
    return (int32_t)(offset - reassembly->next_offset) > 0;
}

/** Frees the buffered data, and sets next_offset to 0. */
void reassembly_clear(reassembly_t *reassembly);
