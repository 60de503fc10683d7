#include "packet/pcapng.h"

#include <glib.h>
#include <stdckdint.h>
#include <string.h>

enum {
    BLOCK_INTERFACE = 1,
    BLOCK_OBSOLETE_PACKET = 2,
    BLOCK_SIMPLE_PACKET = 3,
    BLOCK_ENHANCED_PACKET = 6,
    BLOCK_SECTION = 0x0a0d0d0a
};
enum {
    OPTION_END = 0,
    OPTION_RESOLUTION = 9,
    OPTION_OFFSET = 14
};
enum {
    BYTE_ORDER_MAGIC = 0x1a2b3c4d,
    BLOCK_HEADER_SIZE = 8, /* Type and length. The length is repeated after the body. */
    MIN_BLOCK_SIZE = 12,
    MAX_BLOCK_SIZE = 64 << 20,
    MAX_INTERFACES = 65536,
    LINKTYPE_RAW = 101, /* The only supported link type whose LINKTYPE and DLT values differ. */
};

typedef struct {
    int link_type;
    uint32_t snap_length;
    uint64_t ticks_per_second;
    uint64_t ns_per_tick; /* 0 unless integral; avoids a division per packet. */
    int64_t offset_seconds;
} pcapng_interface_t;

struct pcapng {
    record_reader_t *input;
    bool is_byte_swapped;
    GArray *interfaces; /* pcapng_interface_t, for the current section. */
    int64_t last_ns;
    uint32_t block_type, body_size; /* Of the current block. */
    const uint8_t *body;
};

static uint16_t load_u16(const pcapng_t *reader, const uint8_t *bytes)
{
    uint16_t value;
    memcpy(&value, bytes, sizeof(value));
    return reader->is_byte_swapped ? GUINT16_SWAP_LE_BE(value) : value;
}

static uint32_t load_u32(const pcapng_t *reader, const uint8_t *bytes)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof(value));
    return reader->is_byte_swapped ? GUINT32_SWAP_LE_BE(value) : value;
}

static uint64_t load_u64(const pcapng_t *reader, const uint8_t *bytes)
{
    uint64_t value;
    memcpy(&value, bytes, sizeof(value));
    return reader->is_byte_swapped ? GUINT64_SWAP_LE_BE(value) : value;
}

static int set_truncated_error(ntc_error_t *err)
{
    return ntc_fail(err, NTC_EINPUT, "truncated in the middle of a block");
}

static int set_short_block_error(const pcapng_t *reader, ntc_error_t *err)
{
    return ntc_fail(err, NTC_EINPUT, "a block of type %u is too short for its contents", reader->block_type);
}

/* Returns 1, 0 at end of file, or an error code. */
static int read_block(pcapng_t *reader, ntc_error_t *err)
{
    /* Includes the first 4 body bytes: in a section header they give the byte order of the length field. */
    const uint8_t *header = record_reader_peek(reader->input, MIN_BLOCK_SIZE);
    if (!header)
        return reader->input->size == 0 ? 0 : set_truncated_error(err);
    reader->block_type = load_u32(reader, header);
    if (reader->block_type == BLOCK_SECTION) {
        reader->is_byte_swapped ^= load_u32(reader, header + BLOCK_HEADER_SIZE) != BYTE_ORDER_MAGIC;
        if (load_u32(reader, header + BLOCK_HEADER_SIZE) != BYTE_ORDER_MAGIC)
            return ntc_fail(err, NTC_EINPUT, "a section header has no byte-order mark");
    }
    uint32_t length = load_u32(reader, header + 4);
    if (length < MIN_BLOCK_SIZE || length > MAX_BLOCK_SIZE || length % 4 != 0)
        return ntc_fail(err, NTC_EINPUT, "invalid block length of %u bytes", length);

    const uint8_t *block = record_reader_peek(reader->input, length);
    if (!block)
        return set_truncated_error(err);
    record_reader_consume(reader->input, length);
    reader->body = block + BLOCK_HEADER_SIZE;
    reader->body_size = length - MIN_BLOCK_SIZE;
    if (load_u32(reader, reader->body + reader->body_size) != length)
        return ntc_fail(err, NTC_EINPUT, "the leading and trailing lengths of a block differ");
    return 1;
}

static int parse_section_header(pcapng_t *reader, ntc_error_t *err)
{
    if (reader->body_size < 16)
        return set_short_block_error(reader, err);
    if (load_u16(reader, reader->body + 4) != 1)
        return ntc_fail(err, NTC_EINPUT, "pcapng version %u is not supported",
                        load_u16(reader, reader->body + 4));
    g_array_set_size(reader->interfaces, 0);
    return NTC_OK;
}

/* Returns the ticks per second, or 0 on overflow. `resolution` is a negative exponent of 10, or of 2 if its
 * top bit is set. */
static uint64_t decode_resolution(uint8_t resolution)
{
    uint64_t ticks = 1;
    for (int power = resolution & 0x7f; power > 0; power--)
        if (ckd_mul(&ticks, ticks, resolution & 0x80 ? 2 : 10))
            return 0;
    return ticks;
}

static int parse_interface_block(pcapng_t *reader, ntc_error_t *err)
{
    const uint8_t *body = reader->body;
    if (reader->body_size < 8)
        return set_short_block_error(reader, err);
    if (reader->interfaces->len == MAX_INTERFACES)
        return ntc_fail(err, NTC_ELIMIT, "a section has more than %d interfaces", MAX_INTERFACES);

    int link_type = load_u16(reader, body);
    pcapng_interface_t interface = { link_type == LINKTYPE_RAW ? DLT_RAW : link_type,
                                     load_u32(reader, body + 4), 1000000 };
    for (uint32_t offset = 8; offset + 4 <= reader->body_size;) {
        uint32_t code = load_u16(reader, body + offset), size = load_u16(reader, body + offset + 2);
        offset += 4;
        if (code == OPTION_END || size > reader->body_size - offset)
            break;
        if (code == OPTION_RESOLUTION && size == 1)
            interface.ticks_per_second = decode_resolution(body[offset]);
        else if (code == OPTION_OFFSET && size == 8)
            interface.offset_seconds = (int64_t)load_u64(reader, body + offset);
        offset += (size + 3) & ~3U;
    }
    if (interface.ticks_per_second == 0)
        return ntc_fail(err, NTC_EINPUT, "an interface has an invalid timestamp resolution");
    if (NS_PER_S % interface.ticks_per_second == 0)
        interface.ns_per_tick = NS_PER_S / interface.ticks_per_second;
    g_array_append_val(reader->interfaces, interface);
    return NTC_OK;
}

static int64_t convert_ticks_to_ns(const pcapng_interface_t *interface, uint64_t ticks)
{
    __int128 ns = interface->ns_per_tick ? (__int128)ticks * interface->ns_per_tick
                                         : (__int128)ticks * NS_PER_S / interface->ticks_per_second;
    ns += (__int128)interface->offset_seconds * NS_PER_S;
    return (int64_t)CLAMP(ns, 0, FRAME_MAX_SECONDS * NS_PER_S);
}

static int parse_packet_block(pcapng_t *reader, frame_t *frame, ntc_error_t *err)
{
    const uint8_t *body = reader->body;
    bool is_simple = reader->block_type == BLOCK_SIMPLE_PACKET;
    uint32_t header_size = is_simple ? 4 : 20;
    if (reader->body_size < header_size)
        return set_short_block_error(reader, err);
    uint32_t index = is_simple                                     ? 0
                     : reader->block_type == BLOCK_ENHANCED_PACKET ? load_u32(reader, body)
                                                                   : load_u16(reader, body);
    if (index >= reader->interfaces->len)
        return ntc_fail(err, NTC_EINPUT, "a packet refers to undefined interface %u", index);

    const pcapng_interface_t *interface = &g_array_index(reader->interfaces, pcapng_interface_t, index);
    uint32_t length = load_u32(reader, body + header_size - 4), captured_length;
    if (is_simple) { /* A simple packet block has no timestamp. */
        captured_length = interface->snap_length ? MIN(length, interface->snap_length) : length;
    } else {
        captured_length = load_u32(reader, body + 12);
        reader->last_ns = convert_ticks_to_ns(interface, (uint64_t)load_u32(reader, body + 4) << 32 |
                                                             load_u32(reader, body + 8));
    }
    if (captured_length > reader->body_size - header_size)
        return set_short_block_error(reader, err);
    *frame = (frame_t){ body + header_size, captured_length, length, reader->last_ns, interface->link_type };
    return 1;
}

/* Returns 1 if the block contains a frame, 0 if not, or an error code. */
static int parse_block(pcapng_t *reader, frame_t *frame, ntc_error_t *err)
{
    switch (reader->block_type) {
    case BLOCK_SECTION:
        return parse_section_header(reader, err);
    case BLOCK_INTERFACE:
        return parse_interface_block(reader, err);
    case BLOCK_ENHANCED_PACKET:
    case BLOCK_OBSOLETE_PACKET:
    case BLOCK_SIMPLE_PACKET:
        return parse_packet_block(reader, frame, err);
    default:
        return 0;
    }
}

int pcapng_read_frame(pcapng_t *reader, frame_t *frame, ntc_error_t *err)
{
    int ret;
    while ((ret = read_block(reader, err)) > 0 && (ret = parse_block(reader, frame, err)) == 0)
        continue;
    return ret;
}

int pcapng_open(record_reader_t *input, pcapng_t **out, ntc_error_t *err)
{
    pcapng_t *reader = g_new0(pcapng_t, 1);
    reader->input = input;
    reader->interfaces = g_array_new(FALSE, FALSE, sizeof(pcapng_interface_t));
    int ret = read_block(reader, err);
    if (reader->block_type != BLOCK_SECTION)
        ret = ntc_fail(err, NTC_EINPUT, "unknown file format");
    if (ret > 0)
        ret = parse_section_header(reader, err);
    if (ret != NTC_OK) {
        pcapng_close(reader);
        return ret;
    }
    *out = reader;
    return NTC_OK;
}

void pcapng_close(pcapng_t *reader)
{
    if (!reader)
        return;
    g_array_unref(reader->interfaces);
    g_free(reader);
}
