/* Tunnel headers, identified by an IP protocol or a UDP port. */
#include <netinet/in.h>

#include "packet/layers.h"

enum {
    PROTO_ETHERIP = 97,
    PROTO_L2TP = 115,
    GRE_ROUTING = 0x4000,
    GRE_VERSION = 7,
    ETHERTYPE_WCCP = 0x883e,
    VXLAN_HAS_NETWORK_ID = 8,
    VXLAN_HAS_NEXT_PROTOCOL = 4,
    CAPWAP_NATIVE_FRAME = 0x100,
    CAPWAP_FRAGMENT_OR_KEEPALIVE = 0x88,
};
enum {
    L2TP_CONTROL = 0x8000,
    L2TP_LENGTH = 0x4000,
    L2TP_SEQUENCE = 0x0800,
    L2TP_OFFSET = 0x0200,
    L2TP_VERSION = 15,
    L2TP_MAX_COOKIE_AND_SUBLAYER_SIZE = 12
};
enum {
    TZSP_ETHERNET = 1,
    TZSP_WIFI = 18,
    TZSP_TAG_PADDING = 0,
    TZSP_TAG_END = 1
};

/* Consumes a tunnel header, adds its network identifier to `inner`, and returns the inner EtherType. */
typedef uint16_t tunnel_decode_fn(byte_reader_t *reader, packet_key_t *inner);

typedef struct {
    uint8_t proto;
    uint16_t port; /* For UDP: the destination port. */
    tunnel_decode_fn *decode;
    bool matches_source_port; /* Replies are sent from `port`, possibly to another one. */
} tunnel_decoder_t;

static uint16_t decode_ip_in_ip(byte_reader_t *reader, packet_key_t *)
{
    return detect_ip_ethertype(reader);
}

static uint16_t decode_mpls_in_ip(byte_reader_t *, packet_key_t *)
{
    return ETHERTYPE_MPLS;
}

static uint16_t decode_ethernet_in_ip(byte_reader_t *, packet_key_t *)
{
    return ETHERTYPE_ETHERNET;
}

static uint16_t decode_etherip(byte_reader_t *reader, packet_key_t *)
{
    return byte_reader_read(reader, 2)[0] >> 4 == 3 ? ETHERTYPE_ETHERNET : ETHERTYPE_NONE;
}

static uint16_t decode_gre(byte_reader_t *reader, packet_key_t *inner)
{
    const uint8_t *header = byte_reader_read(reader, 4);
    uint16_t flags = load_be16(header), type = load_be16(header + 2);
    bool is_pptp = (flags & GRE_VERSION) == 1 && type == ETHERTYPE_PPP;
    if (flags & GRE_ROUTING || (flags & GRE_VERSION && !is_pptp))
        return ETHERTYPE_NONE;
    byte_reader_skip(reader, flags & GRE_CHECKSUM ? 4 : 0);
    if (flags & GRE_KEY) {
        /* In NVGRE the last byte of the key varies by flow. In PPTP the key holds the payload length. */
        uint32_t key = load_be32(byte_reader_read(reader, 4));
        if (!is_pptp)
            packet_key_add_network(inner, type == ETHERTYPE_ETHERNET && key > 0xff ? key >> 8 : key, true);
    }
    byte_reader_skip(reader, 4 * (!!(flags & GRE_SEQUENCE) + (is_pptp && flags & GRE_ACKNOWLEDGEMENT)));

    switch (type) {
    case ETHERTYPE_ERSPAN: /* Type I has no sequence number and no header. */
        byte_reader_skip(reader, flags & GRE_SEQUENCE ? 8 : 0);
        return ETHERTYPE_ETHERNET;
    case ETHERTYPE_ERSPAN_3: /* The last bit announces a subheader. */
        byte_reader_skip(reader, byte_reader_read(reader, 12)[11] & 1 ? 8 : 0);
        return ETHERTYPE_ETHERNET;
    case ETHERTYPE_WCCP: /* Version 2 adds a redirect header. */
        byte_reader_skip(reader, detect_ip_ethertype(reader) == ETHERTYPE_IP ? 0 : 4);
        return detect_ip_ethertype(reader);
    default:
        return type;
    }
}

static uint16_t decode_vxlan(byte_reader_t *reader, packet_key_t *inner)
{
    const uint8_t *header = byte_reader_read(reader, 8);
    packet_key_add_network(inner, load_be32(header + 4) >> 8, true);
    return header[0] & VXLAN_HAS_NETWORK_ID ? ETHERTYPE_ETHERNET : ETHERTYPE_NONE;
}

static uint16_t decode_vxlan_gpe(byte_reader_t *reader, packet_key_t *inner)
{
    const uint8_t *header = byte_reader_peek(reader, 4);
    uint16_t type = decode_vxlan(reader, inner);
    return header[0] & VXLAN_HAS_NEXT_PROTOCOL ? get_next_protocol_ethertype(header[3]) : type;
}

static uint16_t decode_geneve(byte_reader_t *reader, packet_key_t *inner)
{
    const uint8_t *header = byte_reader_read(reader, 8);
    packet_key_add_network(inner, load_be32(header + 4) >> 8, true);
    byte_reader_skip(reader, (header[0] & 63) * 4);
    return header[0] >> 6 == 0 ? load_be16(header + 2) : ETHERTYPE_NONE;
}

static uint16_t decode_gtp(byte_reader_t *reader, packet_key_t *)
{
    const uint8_t *header = byte_reader_read(reader, 8);
    if (header[0] >> 4 != GTP_VERSION_1 || header[1] != GTP_USER_DATA)
        return ETHERTYPE_NONE;
    uint8_t next_extension_type = header[0] & GTP_ANY_OPTION ? byte_reader_read(reader, 4)[3] : 0;
    while (header[0] & GTP_EXTENSION && next_extension_type != 0) {
        uint32_t size = byte_reader_peek(reader, 1)[0] * 4;
        if (size == 0)
            return ETHERTYPE_NONE;
        byte_reader_skip(reader, size - 1);
        next_extension_type = byte_reader_read(reader, 1)[0];
    }
    return detect_ip_ethertype(reader);
}

/* The sizes of the cookie and the sublayer are negotiated, so the Ethernet header is found by its EtherType
 * and the IP version after it. Session 0 is the control channel. */
static uint16_t decode_l2tp_3(byte_reader_t *reader, packet_key_t *)
{
    if (load_be32(byte_reader_read(reader, 4)) == 0)
        return ETHERTYPE_NONE;
    for (uint32_t offset = 0; offset <= L2TP_MAX_COOKIE_AND_SUBLAYER_SIZE; offset += 4) {
        const uint8_t *frame = byte_reader_peek(reader, ETHER_HDR_LEN + 1);
        uint16_t type = load_be16(frame + 12);
        uint8_t version = frame[ETHER_HDR_LEN] >> 4;
        if ((type == ETHERTYPE_IP && version == 4) || (type == ETHERTYPE_IPV6 && version == 6) ||
            type == ETHERTYPE_VLAN)
            return ETHERTYPE_ETHERNET;
        byte_reader_skip(reader, 4);
    }
    return ETHERTYPE_NONE;
}

static uint16_t decode_l2tp(byte_reader_t *reader, packet_key_t *inner)
{
    uint16_t flags = load_be16(byte_reader_read(reader, 4));
    if ((flags & (L2TP_CONTROL | L2TP_VERSION)) == 3)
        return decode_l2tp_3(reader, inner);
    if ((flags & (L2TP_CONTROL | L2TP_VERSION)) != 2)
        return ETHERTYPE_NONE;
    byte_reader_skip(reader, 2 + (flags & L2TP_LENGTH ? 2 : 0) + (flags & L2TP_SEQUENCE ? 4 : 0));
    if (flags & L2TP_OFFSET)
        byte_reader_skip(reader, load_be16(byte_reader_read(reader, 2)));
    return ETHERTYPE_PPP;
}

static uint16_t decode_tzsp(byte_reader_t *reader, packet_key_t *)
{
    const uint8_t *header = byte_reader_read(reader, 4);
    if (header[0] != 1 || header[1] > 1) /* Types 0 and 1 carry a received or transmitted packet. */
        return ETHERTYPE_NONE;
    for (uint8_t tag; (tag = byte_reader_read(reader, 1)[0]) != TZSP_TAG_END && byte_reader_is_ok(reader);)
        if (tag != TZSP_TAG_PADDING)
            byte_reader_skip(reader, byte_reader_read(reader, 1)[0]);
    uint16_t link_type = load_be16(header + 2);
    return link_type == TZSP_ETHERNET ? ETHERTYPE_ETHERNET
           : link_type == TZSP_WIFI   ? decode_wifi(reader)
                                      : ETHERTYPE_NONE;
}

static uint16_t decode_capwap(byte_reader_t *reader, packet_key_t *)
{
    uint32_t header = load_be32(byte_reader_peek(reader, 4)), size = (header >> 19 & 31) * 4;
    if (header >> 24 != 0 || header & CAPWAP_FRAGMENT_OR_KEEPALIVE || size < 8)
        return ETHERTYPE_NONE;
    byte_reader_skip(reader, size);
    return header & CAPWAP_NATIVE_FRAME ? decode_wifi(reader) : ETHERTYPE_ETHERNET;
}

static const tunnel_decoder_t tunnel_decoders[] = {
    { IPPROTO_UDP, PORT_VXLAN, decode_vxlan },
    { IPPROTO_UDP, PORT_VXLAN_LINUX, decode_vxlan },
    { IPPROTO_UDP, PORT_VXLAN_GPE, decode_vxlan_gpe },
    { IPPROTO_UDP, PORT_GENEVE, decode_geneve },
    { IPPROTO_UDP, PORT_GRE, decode_gre },
    { IPPROTO_UDP, PORT_MPLS, decode_mpls_in_ip },
    { IPPROTO_UDP, PORT_TZSP, decode_tzsp },
    { IPPROTO_UDP, PORT_GTP_U, decode_gtp, true },
    { IPPROTO_UDP, PORT_L2TP, decode_l2tp, true },
    { IPPROTO_UDP, PORT_CAPWAP_DATA, decode_capwap, true },
    { IPPROTO_GRE, 0, decode_gre },
    { IPPROTO_IPIP, 0, decode_ip_in_ip },
    { IPPROTO_IPV6, 0, decode_ip_in_ip },
    { IPPROTO_MPLS, 0, decode_mpls_in_ip },
    { IPPROTO_ETHERNET, 0, decode_ethernet_in_ip },
    { PROTO_ETHERIP, 0, decode_etherip },
    { PROTO_L2TP, 0, decode_l2tp_3 },
};

/* A protocol without ports has port 0 in `outer`. */
static bool is_tunnel_packet(const tunnel_decoder_t *tunnel, const packet_key_t *outer)
{
    return tunnel->proto == outer->proto &&
           (tunnel->port == outer->port[PACKET_DST] ||
            (tunnel->matches_source_port && tunnel->port == outer->port[PACKET_SRC]));
}

uint16_t decode_tunnel(byte_reader_t *reader, const packet_key_t *outer, packet_key_t *inner)
{
#pragma GCC unroll 32
    for (size_t i = 0; i < G_N_ELEMENTS(tunnel_decoders); i++)
        if (is_tunnel_packet(&tunnel_decoders[i], outer))
            return tunnel_decoders[i].decode(reader, inner);
    return ETHERTYPE_NONE;
}
