/* A summary of the payload in one direction of a flow: its first bytes, and statistics of further bytes that
 * are not stored. */
#pragma once

#include <stdint.h>

#include "packet/packet_summary.h"

enum {
    PAYLOAD_MAX_STORED_BYTES = 4,
    PAYLOAD_PREFIX_SIZE = 16,     /* Bytes that are classified individually and compared between packets. */
    PAYLOAD_INSPECTED_BYTES = 64, /* Bytes per packet that are counted by class; no more are read. */
    PAYLOAD_INSPECTED_PACKETS = 2,
};

typedef enum {
    BYTE_CLASS_ZERO,
    BYTE_CLASS_CONTROL,
    BYTE_CLASS_PRINTABLE,
    BYTE_CLASS_HIGH
} payload_byte_class_t;

/** Indexes of byte_class_counts. Punctuation and spaces have no counter of their own. */
typedef enum {
    BYTE_STAT_TOTAL,
    BYTE_STAT_DISTINCT,
    BYTE_STAT_ZERO,
    BYTE_STAT_CONTROL,
    BYTE_STAT_HIGH,
    BYTE_STAT_DIGIT,
    BYTE_STAT_UPPER,
    BYTE_STAT_LOWER,
    BYTE_STAT_COUNT
} payload_byte_stat_t;

typedef enum {
    LENGTH_NONE,
    LENGTH_BE16,
    LENGTH_LE16,
    LENGTH_U8
} payload_length_encoding_t;

/** Contains only bytes and is stored verbatim: append new fields only. All zero until the side has sent
 * payload. Unless stated otherwise, a field describes the side's first payload packet. */
typedef struct {
    uint8_t packet_count;      /* Payload packets added; saturates at 255. */
    uint8_t stored_byte_count; /* Valid bytes in first_bytes. */
    uint8_t first_bytes[PAYLOAD_MAX_STORED_BYTES];
    uint8_t byte_classes[PAYLOAD_PREFIX_SIZE / 4]; /* 2 bits per byte; see payload_summary_get_byte_class. */
    uint8_t printable_run;                         /* Number of leading printable bytes. */
    /* The most likely length field: its encoding, its offset, and the payload length minus its value. */
    uint8_t length_encoding, length_offset, length_remainder;
    /* Big-endian mask. Bit 15 - i is set if byte i equals byte i of the peer's first payload packet,
     * provided that packet came earlier. */
    uint8_t peer_match_mask[2];
    uint8_t byte_class_counts[PAYLOAD_INSPECTED_PACKETS][BYTE_STAT_COUNT];
    uint8_t self_match_mask[2]; /* Same format: this side's second packet against its first. */
} payload_summary_t;

/** The prefix of a side's first payload packet, for comparison with later packets. It is never stored. */
typedef struct {
    uint8_t bytes[PAYLOAD_PREFIX_SIZE];
} payload_prefix_t;

/** Call for each payload packet in the window, except non-first fragments. captured_length of its `length`
 * bytes are readable. Stores at most max_stored_bytes bytes; if that is 0, the payload is not inspected. */
void payload_summary_add_packet(payload_summary_t summaries[SIDE_COUNT],
                                payload_prefix_t prefixes[SIDE_COUNT], side_t side, const uint8_t *bytes,
                                uint32_t captured_length, uint32_t length, unsigned max_stored_bytes);

static inline payload_byte_class_t payload_summary_get_byte_class(const payload_summary_t *summary,
                                                                  unsigned offset)
{
    return summary->byte_classes[offset / 4] >> (offset % 4 * 2) & 3;
}
