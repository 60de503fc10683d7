/* Link types: the first header of a captured frame. */
#include "packet/layers.h"

enum {
    LINKTYPE_APPLE_PKTAP = 149, /* What macOS writes instead of DLT_PKTAP. */
    NFLOG_PAYLOAD = 9,
    CISCO_HDLC_UNICAST = 0x0f,
    CISCO_HDLC_BROADCAST = 0x8f,
};

typedef struct {
    int link_type;
    uint8_t skipped_size;                /* Leading bytes that are of no interest. */
    uint16_t payload_type;               /* The EtherType of what follows them, if `decode` is nullptr. */
    uint16_t (*decode)(byte_reader_t *); /* Consumes the rest of the header, and returns that EtherType. */
} link_decoder_t;

static uint16_t read_ethertype(byte_reader_t *reader)
{
    return load_be16(byte_reader_read(reader, 2));
}

static uint16_t decode_linux_cooked_2(byte_reader_t *reader)
{
    return load_be16(byte_reader_read(reader, 20));
}

/* Serial links of either DLT carry PPP or Cisco HDLC. */
static uint16_t decode_serial(byte_reader_t *reader)
{
    uint8_t address = byte_reader_peek(reader, 1)[0];
    if (address != CISCO_HDLC_UNICAST && address != CISCO_HDLC_BROADCAST)
        return ETHERTYPE_PPP;
    return load_be16(byte_reader_read(reader, 4) + 2);
}

/* Attributes have the byte order of the capturing host. Their types are below 256. */
static uint16_t decode_nflog(byte_reader_t *reader)
{
    const uint8_t *first = byte_reader_peek(reader, 4);
    uint16_t (*load_u16)(const uint8_t *) = first[2] == 0 ? load_be16 : load_le16;
    while (reader->wire_length > 0) {
        const uint8_t *attribute = byte_reader_read(reader, 4);
        uint32_t size = load_u16(attribute);
        if (load_u16(attribute + 2) == NFLOG_PAYLOAD)
            return detect_ip_ethertype(reader);
        if (size < 4)
            byte_reader_set_error(reader, COUNTER_malformed);
        else
            byte_reader_skip(reader, (size - 1) & ~3U);
    }
    return ETHERTYPE_NONE;
}

static uint16_t decode_pflog(byte_reader_t *reader)
{
    byte_reader_skip(reader, (byte_reader_peek(reader, 1)[0] + 3) & ~3U);
    return detect_ip_ethertype(reader);
}

/* Skips a header of `size` bytes, which is followed by a frame of link_type. */
static uint16_t decode_nested_link(byte_reader_t *reader, uint32_t size, uint32_t link_type)
{
    if (link_type == DLT_PPI || link_type == DLT_PKTAP || link_type == LINKTYPE_APPLE_PKTAP)
        byte_reader_set_error(reader, COUNTER_malformed);
    byte_reader_skip(reader, size);
    return byte_reader_is_ok(reader) ? decode_link(reader, (int)link_type) : ETHERTYPE_NONE;
}

static uint16_t decode_ppi(byte_reader_t *reader)
{
    const uint8_t *header = byte_reader_peek(reader, 8);
    return decode_nested_link(reader, load_le16(header + 2), load_le32(header + 4));
}

static uint16_t decode_pktap(byte_reader_t *reader)
{
    const uint8_t *header = byte_reader_peek(reader, 12);
    return decode_nested_link(reader, load_le32(header), load_le32(header + 8));
}

static const link_decoder_t link_decoders[] = {
    { DLT_EN10MB, 0, ETHERTYPE_ETHERNET },
    { DLT_LINUX_SLL, 14, .decode = read_ethertype },
    { DLT_LINUX_SLL2, .decode = decode_linux_cooked_2 },
    { DLT_RAW, .decode = detect_ip_ethertype },
    { DLT_IPV4, .decode = detect_ip_ethertype },
    { DLT_IPV6, .decode = detect_ip_ethertype },
    /* These start with an address family, whose value and byte order depend on the operating system. */
    { DLT_NULL, 4, .decode = detect_ip_ethertype },
    { DLT_LOOP, 4, .decode = detect_ip_ethertype },
    { DLT_ENC, 12, .decode = detect_ip_ethertype },
    { DLT_IPNET, 24, .decode = detect_ip_ethertype },
    { DLT_PPP, .decode = decode_serial },
    { DLT_PPP_SERIAL, .decode = decode_serial },
    { DLT_PPP_WITH_DIR, 1, .decode = decode_serial },
    { DLT_PPP_ETHER, 0, ETHERTYPE_PPPOE },
    { DLT_C_HDLC, 2, .decode = read_ethertype },
    { DLT_C_HDLC_WITH_DIR, 3, .decode = read_ethertype },
    { DLT_IEEE802_11, .decode = decode_wifi },
    { DLT_IEEE802_11_RADIO, .decode = decode_radiotap },
    { DLT_IEEE802_11_RADIO_AVS, .decode = decode_prism_or_avs },
    { DLT_PRISM_HEADER, .decode = decode_prism_or_avs },
    { DLT_PPI, .decode = decode_ppi },
    { DLT_PKTAP, .decode = decode_pktap },
    { LINKTYPE_APPLE_PKTAP, .decode = decode_pktap },
    { DLT_NFLOG, 4, .decode = decode_nflog },
    { DLT_PFLOG, .decode = decode_pflog },
    { DLT_NETANALYZER, 4, ETHERTYPE_ETHERNET },
    { DLT_DSA_TAG_EDSA, 0, ETHERTYPE_ETHERNET },
    { DLT_DSA_TAG_DSA, 16, .decode = read_ethertype },
    { DLT_DSA_TAG_BRCM, 16, .decode = read_ethertype },
    { DLT_DSA_TAG_BRCM_PREPEND, 4, ETHERTYPE_ETHERNET },
};

static const link_decoder_t *find_link_decoder(int link_type)
{
    for (size_t i = 0; i < G_N_ELEMENTS(link_decoders); i++)
        if (link_decoders[i].link_type == link_type)
            return &link_decoders[i];
    return nullptr;
}

[[gnu::noinline]] uint16_t decode_link(byte_reader_t *reader, int link_type)
{
    const link_decoder_t *decoder = find_link_decoder(link_type);
    if (!decoder) {
        byte_reader_set_error(reader, COUNTER_unknown_link);
        return ETHERTYPE_NONE;
    }
    byte_reader_skip(reader, decoder->skipped_size);
    return decoder->decode ? decoder->decode(reader) : decoder->payload_type;
}

bool frame_is_link_type_supported(int link_type)
{
    return find_link_decoder(link_type) != nullptr;
}

int frame_reject_link_type(int link_type, ntc_error_t *err)
{
    const char *name = pcap_datalink_val_to_name(link_type);
    return ntc_fail(
        err, NTC_EINPUT,
        "link type %d (%s) is not supported; capture on an Ethernet, 802.11, Linux cooked, raw IP, "
        "loopback or PPP link",
        link_type, name ? name : "unnamed");
}
