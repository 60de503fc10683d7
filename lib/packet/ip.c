/* IPv4, IPv6 and their extension headers. */
#include <netinet/in.h>
#include <netinet/ip.h>

#include "packet/layers.h"

enum {
    IPV4_HEADER_SIZE = 20,
    IPV6_HEADER_SIZE = 40,
    MAX_EXTENSION_HEADERS = 16
};

/* Uses the IP header's length field, or the frame length if that field is 0 (segmentation offload). */
static void apply_ip_length(byte_reader_t *reader, uint32_t declared_length, packet_t *packet)
{
    packet->is_offloaded = declared_length == 0;
    if (!packet->is_offloaded)
        byte_reader_set_length(reader, declared_length);
}

static void set_fragment_info(packet_t *packet, uint32_t id, uint16_t offset, bool more_fragments)
{
    packet->ip_id_and_offset = id == 0 ? 0 : id ^ (uint32_t)offset << 16;
    if (offset == 0 && !more_fragments)
        return;
    const packet_key_t *key = &packet->key;
    packet->fragment_type = offset == 0 ? FRAGMENT_FIRST : FRAGMENT_LATER;
    packet->summary.is_later_fragment = offset != 0;
    packet->is_outer_fragment = false;
    packet->datagram = (packet_datagram_key_t){
        { key->addr[PACKET_SRC], key->addr[PACKET_DST] }, id, key->proto, key->network_id
    };
}

/* decode_ipv4 and decode_ipv6 return the total length of the IP packet. */
static uint32_t decode_ipv4(byte_reader_t *reader, packet_t *packet)
{
    const uint8_t *header = byte_reader_peek(reader, IPV4_HEADER_SIZE);
    uint32_t header_size = (header[0] & 15) * 4;
    packet->key.proto = header[9];
    if (header_size < IPV4_HEADER_SIZE || packet->key.proto == IPPROTO_HOPOPTS) {
        byte_reader_set_error(reader, COUNTER_malformed);
        return 0;
    }
    packet->summary.ttl = header[8];
    packet->key.addr[PACKET_SRC] = addr_from_v4(header + 12);
    packet->key.addr[PACKET_DST] = addr_from_v4(header + 16);
    set_fragment_info(packet, load_be16(header + 4), load_be16(header + 6) & IP_OFFMASK,
                      load_be16(header + 6) & IP_MF);

    apply_ip_length(reader, load_be16(header + 2), packet);
    uint32_t length = reader->wire_length;
    byte_reader_skip(reader, header_size);
    return length;
}

static uint32_t decode_ipv6(byte_reader_t *reader, packet_t *packet)
{
    const uint8_t *header = byte_reader_read(reader, IPV6_HEADER_SIZE);
    packet->key.proto = header[6];
    packet->summary.ttl = header[7];
    memcpy(packet->key.addr, header + 8, sizeof(packet->key.addr));
    if (packet->key.proto == IPPROTO_NONE) /* Only here is a payload length of 0 valid. */
        byte_reader_set_length(reader, load_be16(header + 4));
    else
        apply_ip_length(reader, load_be16(header + 4), packet);
    return IPV6_HEADER_SIZE + reader->wire_length;
}

/* Consumes one extension header. Returns false if key.proto is not an extension header type. */
static bool decode_extension(byte_reader_t *reader, bool is_ipv6, packet_t *packet)
{
    uint8_t type = packet->key.proto;
    bool has_generic_format = type == IPPROTO_HOPOPTS || type == IPPROTO_ROUTING || type == IPPROTO_DSTOPTS;
    if (type != IPPROTO_AH && !(is_ipv6 && (has_generic_format || type == IPPROTO_FRAGMENT)))
        return false;

    const uint8_t *header = byte_reader_read(reader, 8);
    packet->key.proto = header[0];
    if (type == IPPROTO_FRAGMENT)
        set_fragment_info(packet, load_be32(header + 4), load_be16(header + 2) >> 3, header[3] & 1);
    else
        byte_reader_skip(reader, header[1] * (type == IPPROTO_AH ? 4 : 8));
    return true;
}

void decode_ip(byte_reader_t *reader, packet_t *packet)
{
    uint16_t type = detect_ip_ethertype(reader);
    if (type == ETHERTYPE_NONE) {
        byte_reader_set_error(reader, COUNTER_malformed);
        return;
    }
    bool is_ipv6 = type == ETHERTYPE_IPV6;
    uint32_t length = is_ipv6 ? decode_ipv6(reader, packet) : decode_ipv4(reader, packet);

    for (int count = 0; byte_reader_is_ok(reader) && !packet->summary.is_later_fragment &&
                        decode_extension(reader, is_ipv6, packet);
         count++)
        if (count == MAX_EXTENSION_HEADERS ||
            packet->key.proto == IPPROTO_HOPOPTS) /* Hop-by-Hop must be first. */
            byte_reader_set_error(reader, COUNTER_malformed);
    packet->summary.header_length = length - reader->wire_length;
}
