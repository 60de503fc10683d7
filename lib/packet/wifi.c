/* Unencrypted IEEE 802.11 data frames, and the radio headers that precede them in captures. */
#include "packet/layers.h"

/* The frame control field, read as little-endian. */
enum {
    WIFI_VERSION_AND_TYPE = 0x000f,
    WIFI_TYPE_DATA = 0x0008,
    WIFI_NO_DATA = 0x0040,
    WIFI_QOS = 0x0080,
    WIFI_FOUR_ADDRESSES = 0x0300,
    WIFI_PROTECTED = 0x4000,
    WIFI_HT_CONTROL = 0x8000,
};
enum {
    WIFI_HEADER_SIZE = 24,
    QOS_AGGREGATE = 0x80, /* The body is an A-MSDU. */
    AVS_MAGIC = 0x8021,
};
enum {
    RADIOTAP_HAS_TIMESTAMP = 1,
    RADIOTAP_HAS_FLAGS = 2,
    RADIOTAP_FLAG_PADDED = 0x20,
    RADIOTAP_FLAG_BAD_FCS = 0x40
};

/* is_padded: the driver aligned the frame body to 4 bytes. Of an A-MSDU, only the first packet is decoded. */
static uint16_t decode_data_frame(byte_reader_t *reader, bool is_padded)
{
    uint16_t control = load_le16(byte_reader_peek(reader, 2));
    if ((control & (WIFI_VERSION_AND_TYPE | WIFI_NO_DATA | WIFI_PROTECTED)) != WIFI_TYPE_DATA)
        return ETHERTYPE_NONE;
    uint32_t size = WIFI_HEADER_SIZE + ((control & WIFI_FOUR_ADDRESSES) == WIFI_FOUR_ADDRESSES ? 6 : 0);
    bool is_aggregate = false;
    if (control & WIFI_QOS) {
        is_aggregate = byte_reader_peek(reader, size + 1)[size] & QOS_AGGREGATE;
        size += control & WIFI_HT_CONTROL ? 6 : 2;
    }
    byte_reader_skip(reader, (is_padded ? (size + 3) & ~3U : size) + (is_aggregate ? ETHER_HDR_LEN : 0));
    return ETHERTYPE_LLC;
}

uint16_t decode_wifi(byte_reader_t *reader)
{
    return decode_data_frame(reader, false);
}

/* `reader` is a copy, at the start of the radiotap header. */
static uint8_t read_radiotap_flags(byte_reader_t reader)
{
    uint32_t present_fields = load_le32(byte_reader_read(&reader, 8) + 4), offset = 8;
    if (!(present_fields & RADIOTAP_HAS_FLAGS))
        return 0;
    for (uint32_t bitmap = present_fields; bitmap >> 31; offset += 4)
        bitmap = load_le32(byte_reader_read(&reader, 4));
    if (present_fields & RADIOTAP_HAS_TIMESTAMP)
        byte_reader_skip(&reader, offset % 8 + 8);
    return byte_reader_read(&reader, 1)[0];
}

uint16_t decode_radiotap(byte_reader_t *reader)
{
    uint8_t flags = read_radiotap_flags(*reader);
    byte_reader_skip(reader, load_le16(byte_reader_peek(reader, 4) + 2));
    if (flags & RADIOTAP_FLAG_BAD_FCS)
        byte_reader_set_error(reader, COUNTER_malformed);
    return decode_data_frame(reader, flags & RADIOTAP_FLAG_PADDED);
}

/* Drivers use either header under either link type. A Prism header has the byte order of the host. */
uint16_t decode_prism_or_avs(byte_reader_t *reader)
{
    const uint8_t *header = byte_reader_peek(reader, 8);
    bool is_big_endian = load_be16(header) == AVS_MAGIC || header[0] == 0;
    byte_reader_skip(reader, is_big_endian ? load_be32(header + 4) : load_le32(header + 4));
    return decode_wifi(reader);
}
