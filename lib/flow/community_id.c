#include "flow/community_id.h"

#include <glib.h>
#include <netinet/in.h>

#include "packet/packet.h"

enum {
    SHA1_SIZE = 20
};

bool protocol_has_ports(uint8_t proto)
{
    return proto == IPPROTO_TCP || proto == IPPROTO_UDP || proto == IPPROTO_SCTP;
}

/* The client port of an ICMP flow is its ICMP type. If that type is not in a request/reply pair, the
 * endpoints are hashed without sorting. */
static bool is_one_way_icmp(const flow_t *flow)
{
    return (flow->proto == IPPROTO_ICMP || flow->proto == IPPROTO_ICMPV6) &&
           !icmp_type_is_paired(flow->proto, flow->port[SIDE_CLIENT]);
}

void community_id_compute(const flow_t *flow, char text[COMMUNITY_ID_SIZE])
{
    int order = addr_compare(&flow->addr[SIDE_CLIENT], &flow->addr[SIDE_SERVER]);
    if (order == 0)
        order = flow->port[SIDE_CLIENT] - flow->port[SIDE_SERVER];
    int first = order > 0 && !is_one_way_icmp(flow), second = !first;
    int addr_offset = addr_is_v4(&flow->addr[first]) && addr_is_v4(&flow->addr[second]) ? ADDR_V4_OFFSET : 0;
    const uint8_t seed[2] = {}, proto[2] = { flow->proto };
    const uint16_t ports[2] = { htons(flow->port[first]), htons(flow->port[second]) };

    g_autoptr(GChecksum) sha1 = g_checksum_new(G_CHECKSUM_SHA1);
    g_checksum_update(sha1, seed, sizeof(seed));
    g_checksum_update(sha1, flow->addr[first].bytes + addr_offset, sizeof(addr_t) - addr_offset);
    g_checksum_update(sha1, flow->addr[second].bytes + addr_offset, sizeof(addr_t) - addr_offset);
    g_checksum_update(sha1, proto, sizeof(proto));
    if (protocol_has_ports(flow->proto) || flow->proto == IPPROTO_ICMP || flow->proto == IPPROTO_ICMPV6)
        g_checksum_update(sha1, (const uint8_t *)ports, sizeof(ports));

    uint8_t digest[SHA1_SIZE];
    gsize size = sizeof(digest);
    g_checksum_get_digest(sha1, digest, &size);
    g_autofree char *base64 = g_base64_encode(digest, size);
    g_strlcpy(g_stpcpy(text, "1:"), base64, COMMUNITY_ID_SIZE - 2);
}
