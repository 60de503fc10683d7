#include "packet/tags.h"

#include "packet/layers.h"

enum {
    MAX_TAGS = 32,
    FIRST_UNRESERVED_MPLS_LABEL = 16,
    ISL_HEADER_SIZE = 26,
    MACSEC_HAS_CHANNEL_ID = 0x20,
    MACSEC_ENCRYPTED_OR_CHANGED = 0x0c,
    ARISTA_48_BIT_TIMESTAMP = 0x20,
};

uint16_t detect_ip_ethertype(byte_reader_t *reader)
{
    switch (byte_reader_peek(reader, 1)[0] >> 4) {
    case 4:
        return ETHERTYPE_IP;
    case 6:
        return ETHERTYPE_IPV6;
    default:
        return ETHERTYPE_NONE;
    }
}

uint16_t get_next_protocol_ethertype(uint8_t next_protocol)
{
    static const uint16_t types[] = { ETHERTYPE_NONE,     ETHERTYPE_IP,  ETHERTYPE_IPV6,
                                      ETHERTYPE_ETHERNET, ETHERTYPE_NSH, ETHERTYPE_MPLS };
    return next_protocol < G_N_ELEMENTS(types) ? types[next_protocol] : ETHERTYPE_NONE;
}

/* Skips `size` bytes, and reads the EtherType after them. */
static uint16_t read_type_after(byte_reader_t *reader, uint32_t size)
{
    byte_reader_skip(reader, size);
    return load_be16(byte_reader_read(reader, 2));
}

static void add_vlan(packet_key_t *key, uint16_t vlan)
{
    *(key->vlan == 0 ? &key->vlan : &key->inner_vlan) = vlan;
    if (vlan != 0) /* VLAN 0 carries only a priority. */
        packet_key_add_network(key, vlan, false);
}

static uint16_t decode_ethernet(byte_reader_t *reader, packet_key_t *key)
{
    const uint8_t *header = byte_reader_read(reader, ETHER_HDR_LEN);
    uint16_t type = load_be16(header + 12);
    if (G_LIKELY(type > ETHERMTU))
        return type;
    if (memcmp(header, "\x01\x00\x0c\x00\x00", 5) != 0) /* The type field is an 802.3 frame length. */
        return ETHERTYPE_LLC;
    add_vlan(key, load_be16(byte_reader_read(reader, ISL_HEADER_SIZE - ETHER_HDR_LEN) + 6) >> 1 & 0xfff);
    return ETHERTYPE_ETHERNET; /* That destination address marks a Cisco ISL header. */
}

static uint16_t decode_vlan(byte_reader_t *reader, packet_key_t *key)
{
    const uint8_t *tag = byte_reader_read(reader, 4);
    add_vlan(key, load_be16(tag) & 0xfff);
    return load_be16(tag + 2);
}

static uint16_t decode_mpls(byte_reader_t *reader, packet_key_t *key)
{
    uint32_t entry = load_be32(byte_reader_read(reader, 4));
    bool is_bottom_of_stack = entry & 0x100;
    if (!is_bottom_of_stack)
        return ETHERTYPE_MPLS;
    if (entry >> 12 >= FIRST_UNRESERVED_MPLS_LABEL) /* The bottom label selects the VPN. */
        packet_key_add_network(key, entry >> 12, false);
    if (byte_reader_peek(reader, 1)[0] >> 4 != 0)
        return detect_ip_ethertype(reader);
    byte_reader_skip(reader, 4); /* The control word of an Ethernet pseudowire. */
    return ETHERTYPE_ETHERNET;
}

static uint16_t decode_ppp(byte_reader_t *reader, packet_key_t *)
{
    if (load_be16(byte_reader_peek(reader, 2)) == 0xff03) /* HDLC framing. */
        byte_reader_skip(reader, 2);
    bool is_compressed = byte_reader_peek(reader, 1)[0] & 1;
    switch (is_compressed ? byte_reader_read(reader, 1)[0] : load_be16(byte_reader_read(reader, 2))) {
    case PPP_PROTOCOL_IP:
        return ETHERTYPE_IP;
    case PPP_PROTOCOL_IPV6:
        return ETHERTYPE_IPV6;
    case PPP_PROTOCOL_MPLS:
        return ETHERTYPE_MPLS;
    default:
        return ETHERTYPE_NONE;
    }
}

static uint16_t decode_pppoe(byte_reader_t *reader, packet_key_t *key)
{
    byte_reader_skip(reader, 6);
    return decode_ppp(reader, key);
}

/* An LLC frame has an EtherType only in a SNAP header. */
static uint16_t decode_llc(byte_reader_t *reader, packet_key_t *)
{
    if (reader->captured_length < 8 || memcmp(reader->position, "\xaa\xaa\x03\0\0\0", 6) != 0)
        return ETHERTYPE_NONE;
    return read_type_after(reader, 6);
}

static uint16_t decode_cisco_metadata(byte_reader_t *reader, packet_key_t *)
{
    return read_type_after(reader, byte_reader_read(reader, 2)[1] * 4);
}

static uint16_t decode_arista_timestamp(byte_reader_t *reader, packet_key_t *)
{
    return read_type_after(reader, byte_reader_read(reader, 4)[3] & ARISTA_48_BIT_TIMESTAMP ? 6 : 8);
}

static uint16_t decode_macsec(byte_reader_t *reader, packet_key_t *)
{
    uint8_t flags = byte_reader_read(reader, 6)[0];
    if (flags & MACSEC_ENCRYPTED_OR_CHANGED)
        return ETHERTYPE_NONE;
    return read_type_after(reader, flags & MACSEC_HAS_CHANNEL_ID ? 8 : 0);
}

static uint16_t decode_backbone_tag(byte_reader_t *reader, packet_key_t *key)
{
    packet_key_add_network(key, load_be32(byte_reader_read(reader, 4)) & 0xffffff, true);
    return ETHERTYPE_ETHERNET;
}

static uint16_t decode_trill(byte_reader_t *reader, packet_key_t *)
{
    byte_reader_skip(reader, (load_be16(byte_reader_read(reader, 6)) >> 6 & 31) * 4);
    return ETHERTYPE_ETHERNET;
}

static uint16_t decode_nsh(byte_reader_t *reader, packet_key_t *)
{
    const uint8_t *header = byte_reader_peek(reader, 4);
    byte_reader_skip(reader, MAX(header[1] & 63, 2) * 4);
    return get_next_protocol_ethertype(header[3]);
}

const tag_decoder_t tag_decoders[] = {
    { ETHERTYPE_ETHERNET, ETHER_HDR_LEN, decode_ethernet },
    { ETHERTYPE_VLAN, 4, decode_vlan },
    { 0x88a8, 4, decode_vlan }, /* 802.1ad, and its three vendor-specific predecessors. */
    { 0x9100, 4, decode_vlan },
    { 0x9200, 4, decode_vlan },
    { 0x9300, 4, decode_vlan },
    { ETHERTYPE_MPLS, 0, decode_mpls },
    { ETHERTYPE_MPLS_MULTICAST, 0, decode_mpls },
    { ETHERTYPE_PPPOE, 0, decode_pppoe },
    { ETHERTYPE_PPP, 0, decode_ppp },
    { ETHERTYPE_LLC, 0, decode_llc },
    { ETHERTYPE_NSH, 0, decode_nsh },
    { 0x8926, 6 },                 /* VN-Tag */
    { 0x893f, 8 },                 /* 802.1BR E-Tag */
    { 0x8903, 2 + ETHER_HDR_LEN }, /* Cisco FabricPath */
    { 0x892f, 6 },                 /* HSR */
    { 0xf1c1, 6 },                 /* 802.1CB R-Tag */
    { 0xdada, 8 },                 /* Marvell EDSA */
    { 0x8909, 8, decode_cisco_metadata },
    { 0xd28b, 14, decode_arista_timestamp },
    { 0x88e5, 16, decode_macsec },
    { 0x88e7, 4 + ETHER_HDR_LEN, decode_backbone_tag },
    { 0x22f3, 6 + ETHER_HDR_LEN, decode_trill },
};
const size_t tag_decoder_count = G_N_ELEMENTS(tag_decoders);

[[gnu::noinline]] static uint16_t decode_tag(byte_reader_t *reader, uint16_t type, packet_key_t *key)
{
    for (const tag_decoder_t *tag = tag_decoders; tag < tag_decoders + tag_decoder_count; tag++)
        if (tag->type == type)
            return tag->decode ? tag->decode(reader, key) : read_type_after(reader, tag->size - 2);
    return ETHERTYPE_NONE;
}

void decode_tags(byte_reader_t *reader, uint16_t type, packet_t *packet)
{
    if (G_LIKELY(type == ETHERTYPE_ETHERNET))
        type = decode_ethernet(reader, &packet->key);
    for (int tag_count = 0; type != ETHERTYPE_IP && type != ETHERTYPE_IPV6; tag_count++) {
        if (type == ETHERTYPE_NONE || tag_count > MAX_TAGS) {
            byte_reader_set_error(reader, type == ETHERTYPE_NONE ? COUNTER_non_ip : COUNTER_malformed);
            return;
        }
        packet->last_ethertype = type <= ETHERMTU ? ETHERTYPE_LLC : type;
        byte_reader_t tag_reader = *reader; /* See packet_decode. */
        type = decode_tag(&tag_reader, packet->last_ethertype, &packet->key);
        *reader = tag_reader;
    }
}
