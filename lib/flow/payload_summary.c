#include "flow/payload_summary.h"

#include <glib.h>
#include <string.h>

#include "base/vector.h"

enum {
    LENGTH_SEARCH_BYTES = 12,
    MAX_UNCOUNTED_HEADER = 22,
    PADDING = '.', /* Fills the buffer past the payload: punctuation is the only class not counted. */
};

/* Fixed-length, branch-free loops over a padded copy, so that the compiler vectorizes them. */
static void count_byte_classes(uint8_t byte_class_counts[BYTE_STAT_COUNT],
                               const uint8_t data[PAYLOAD_INSPECTED_BYTES], unsigned inspected_length)
{
    uint8_t zero = 0, control = 0, high = 0, digit = 0, upper = 0, lower = 0;
    for (unsigned i = 0; i < PAYLOAD_INSPECTED_BYTES; i++) {
        uint8_t byte = data[i];
        zero += byte == 0;
        control += (uint8_t)(byte - 1) < ' ' - 1;
        high += byte > '~';
        digit += (uint8_t)(byte - '0') < 10;
        upper += (uint8_t)(byte - 'A') < 26;
        lower += (uint8_t)(byte - 'a') < 26;
    }
    uint8_t present[UINT8_MAX + 1] = {}, distinct = 0;
#pragma GCC unroll 8
    for (unsigned i = 0; i < inspected_length; i++)
        present[data[i]] = 1;
    for (unsigned i = 0; i <= UINT8_MAX; i++)
        distinct += present[i];

    const uint8_t counts[BYTE_STAT_COUNT] = {
        [BYTE_STAT_TOTAL] = inspected_length,
        [BYTE_STAT_DISTINCT] = distinct,
        [BYTE_STAT_ZERO] = zero,
        [BYTE_STAT_CONTROL] = control,
        [BYTE_STAT_HIGH] = high,
        [BYTE_STAT_DIGIT] = digit,
        [BYTE_STAT_UPPER] = upper,
        [BYTE_STAT_LOWER] = lower,
    };
    memcpy(byte_class_counts, counts, sizeof(counts));
}

static uint8_t get_byte_class(uint8_t byte)
{
    return (byte > 0) + (byte >= ' ') + (byte > '~');
}

static void record_byte_classes(payload_summary_t *summary, const uint8_t *data, unsigned inspected_length)
{
    uint8_t classes[PAYLOAD_PREFIX_SIZE];
#pragma GCC unroll 1
    for (unsigned i = 0; i < PAYLOAD_PREFIX_SIZE; i++)
        classes[i] = get_byte_class(data[i]);
    for (unsigned i = 0; i < PAYLOAD_PREFIX_SIZE; i += 4)
        summary->byte_classes[i / 4] =
            classes[i] | classes[i + 1] << 2 | classes[i + 2] << 4 | classes[i + 3] << 6;
    unsigned run_length = 0;
    while (run_length < inspected_length && (uint8_t)(data[run_length] - ' ') <= '~' - ' ')
        run_length++;
    summary->printable_run = run_length;
}

/* How well a candidate field matches the payload length. Adjacent bytes often match in several encodings, so
 * matches are ranked. */
typedef enum {
    LENGTH_MATCH_NONE,
    LENGTH_MATCH_APPROXIMATE, /* It excludes a header of plausible size. */
    LENGTH_MATCH_EXACT,       /* It equals the length of the payload, or of the part after the field. */
    LENGTH_MATCH_EXACT_BE16   /* Exact, and 16 bits in network byte order. */
} length_match_t;

static length_match_t match_length_field(uint32_t value, uint32_t length, unsigned offset,
                                         payload_length_encoding_t encoding)
{
    uint32_t remainder = length - value, field_end = offset + (encoding == LENGTH_U8 ? 1 : 2);
    if (G_LIKELY(remainder > field_end + (encoding == LENGTH_U8 ? 0 : MAX_UNCOUNTED_HEADER)) || value == 0 ||
        value > length)
        return LENGTH_MATCH_NONE;
    if (remainder != 0 && remainder != field_end)
        return LENGTH_MATCH_APPROXIMATE;
    return encoding == LENGTH_BE16 ? LENGTH_MATCH_EXACT_BE16 : LENGTH_MATCH_EXACT;
}

static void find_length_field(payload_summary_t *summary, const uint8_t *data, unsigned inspected_length,
                              uint32_t length)
{
    length_match_t best_match = LENGTH_MATCH_NONE;
    for (unsigned offset = 0; offset < LENGTH_SEARCH_BYTES && offset + 1 < inspected_length &&
                              best_match < LENGTH_MATCH_EXACT_BE16;
         offset++) {
        const uint32_t values[] = {
            [LENGTH_BE16] = data[offset] << 8 | data[offset + 1],
            [LENGTH_LE16] = data[offset + 1] << 8 | data[offset],
            [LENGTH_U8] = data[offset],
        };
#pragma GCC unroll 3
        for (unsigned encoding = LENGTH_BE16; encoding <= LENGTH_U8; encoding++) {
            length_match_t match = match_length_field(values[encoding], length, offset, encoding);
            if (match > best_match) {
                best_match = match;
                summary->length_encoding = encoding;
                summary->length_offset = offset;
                summary->length_remainder = length - values[encoding];
            }
        }
    }
}

static void compute_match_mask(uint8_t mask[2], const uint8_t *data, const payload_prefix_t *reference,
                               unsigned common_length)
{
    static const uint16_t weights[PAYLOAD_PREFIX_SIZE] = { 1 << 15, 1 << 14, 1 << 13, 1 << 12,
                                                           1 << 11, 1 << 10, 1 << 9,  1 << 8,
                                                           1 << 7,  1 << 6,  1 << 5,  1 << 4,
                                                           1 << 3,  1 << 2,  1 << 1,  1 };
    uint16_t bits = 0;
#pragma GCC unroll 1
    for (unsigned i = 0; i < PAYLOAD_PREFIX_SIZE; i++)
        bits |= -(uint16_t)(data[i] == reference->bytes[i]) & weights[i];
    bits &= ~(UINT16_MAX >> MIN(common_length, PAYLOAD_PREFIX_SIZE));
    mask[0] = bits >> 8;
    mask[1] = bits;
}

VECTORISED void payload_summary_add_packet(payload_summary_t summaries[SIDE_COUNT],
                                           payload_prefix_t prefixes[SIDE_COUNT], side_t side,
                                           const uint8_t *bytes, uint32_t captured_length, uint32_t length,
                                           unsigned max_stored_bytes)
{
    payload_summary_t *summary = &summaries[side];
    unsigned packet_index = summary->packet_count,
             inspected_length = MIN(MIN(captured_length, length), PAYLOAD_INSPECTED_BYTES);
    summary->packet_count += packet_index < UINT8_MAX;
    if (packet_index >= PAYLOAD_INSPECTED_PACKETS || inspected_length == 0 || max_stored_bytes == 0)
        return;

    uint8_t padded[PAYLOAD_INSPECTED_BYTES];
    const uint8_t *data = inspected_length == sizeof(padded)
                              ? bytes
                              : memcpy(memset(padded, PADDING, sizeof(padded)), bytes, inspected_length);
    count_byte_classes(summary->byte_class_counts[packet_index], data, inspected_length);
    if (packet_index > 0) {
        compute_match_mask(summary->self_match_mask, data, &prefixes[side],
                           MIN(inspected_length, summary->byte_class_counts[0][BYTE_STAT_TOTAL]));
        return;
    }
    summary->stored_byte_count = MIN(inspected_length, MIN(max_stored_bytes, PAYLOAD_MAX_STORED_BYTES));
    memcpy(summary->first_bytes, data, summary->stored_byte_count);
    memcpy(prefixes[side].bytes, data, PAYLOAD_PREFIX_SIZE);
    record_byte_classes(summary, data, inspected_length);
    find_length_field(summary, data, inspected_length, length);
    compute_match_mask(summary->peer_match_mask, data, &prefixes[!side],
                       MIN(inspected_length, summaries[!side].byte_class_counts[0][BYTE_STAT_TOTAL]));
}
