/* Recognizes UDP packets that stand for several datagrams, because of segmentation offload (UDP_SEGMENT) or
 * receive offload. Unlike TCP, UDP announces no maximum segment size to compare with. */
#include <netinet/in.h>

#include "packet/layers.h"

enum {
    MAX_JUMBO_MTU = 9216,
    PORT_QUIC = 443, /* QUIC implementations stay below the Ethernet MTU. */
    UDP_HEADER_SIZE = 8
};

/* Linux leaves the sum of the pseudo-header in the checksum field of such packets. */
static bool has_partial_checksum(const packet_t *packet)
{
    if (packet->transport_header_captured < UDP_HEADER_SIZE)
        return false;
    const uint8_t *header = packet_get_transport_header(packet);
    uint32_t sum = IPPROTO_UDP + load_be16(header + 4);
    /* The prefix of an IPv4-mapped address adds 0xffff, which is zero in ones' complement arithmetic. */
    for (size_t offset = 0; offset < sizeof(packet->key.addr); offset += 2)
        sum += load_be16((const uint8_t *)packet->key.addr + offset);
    return sum % 0xffff == load_be16(header + 6) % 0xffffU;
}

bool is_offloaded_udp(const packet_t *packet, uint32_t mtu)
{
    const packet_key_t *key = &packet->key;
    uint32_t length = packet->summary.header_length + packet->summary.payload_length;
    if (key->port[PACKET_SRC] == PORT_QUIC || key->port[PACKET_DST] == PORT_QUIC)
        return true;
    if (mtu != 0)
        return length > mtu;
    bool is_loopback = addr_compare(&key->addr[PACKET_SRC], &key->addr[PACKET_DST]) == 0;
    return length > MAX_JUMBO_MTU || (!is_loopback && has_partial_checksum(packet));
}
