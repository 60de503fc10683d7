/* TCP, UDP, SCTP and ICMP. Other protocols have no ports, and their entire IP payload counts as payload. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "packet/layers.h"

enum {
    TCP_HEADER_SIZE = 20,
    TCP_MIN_CAPTURED_SIZE = 16,
    UDP_HEADER_SIZE = 8,
    SCTP_HEADER_SIZE = 12,
    ICMP_HEADER_SIZE = 8
};

static void decode_ports(const uint8_t *header, packet_key_t *key)
{
    key->port[PACKET_SRC] = load_be16(header);
    key->port[PACKET_DST] = load_be16(header + 2);
}

static bool is_seq_less_or_equal(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) <= 0;
}

/* The first block is a D-SACK if it is below the cumulative ACK or contained in the second block (RFC
 * 2883). */
static void decode_sack(const uint8_t *blocks, unsigned count, packet_summary_t *summary)
{
    summary->sack_blocks = count;
    if (count == 0)
        return;
    uint32_t left_edge = load_be32(blocks), right_edge = load_be32(blocks + 4);
    if (is_seq_less_or_equal(right_edge, summary->ack) ||
        (count > 1 && is_seq_less_or_equal(load_be32(blocks + 8), left_edge) &&
         is_seq_less_or_equal(right_edge, load_be32(blocks + 12))))
        summary->flags |= SUMMARY_DSACK;
}

static void decode_option(const uint8_t *option, unsigned size, packet_summary_t *summary)
{
    if (option[0] == TCPOPT_TIMESTAMP && size == TCPOLEN_TIMESTAMP) {
        summary->flags |= SUMMARY_TIMESTAMP;
    } else if (option[0] == TCPOPT_MAXSEG && size == TCPOLEN_MAXSEG) {
        summary->flags |= SUMMARY_MSS;
        summary->mss_or_urgent = load_be16(option + 2);
    } else if (option[0] == TCPOPT_WINDOW && size == TCPOLEN_WINDOW) {
        summary->flags |= SUMMARY_WINDOW_SCALE;
        summary->window_scale = MIN(option[2], TCP_MAX_WINSHIFT);
    } else if (option[0] == TCPOPT_SACK_PERMITTED && size == TCPOLEN_SACK_PERMITTED) {
        summary->flags |= SUMMARY_SACK_PERMITTED;
    } else if (option[0] == TCPOPT_SACK) {
        decode_sack(option + 2, (size - 2) / 8, summary);
    }
}

/* A malformed option ends option parsing, but the packet is still accepted. */
static void decode_options(const uint8_t *header, unsigned captured_length, packet_summary_t *summary)
{
    unsigned offset = TCP_HEADER_SIZE;
    while (offset + 1 < captured_length && header[offset] != TCPOPT_EOL) {
        if (header[offset] == TCPOPT_NOP) {
            offset++;
            continue;
        }
        unsigned size = header[offset + 1];
        if (size < 2 || offset + size > captured_length)
            return;
        decode_option(header + offset, size, summary);
        offset += size;
    }
}

static void decode_tcp(byte_reader_t *reader, packet_t *packet)
{
    const uint8_t *header = byte_reader_peek(reader, TCP_MIN_CAPTURED_SIZE);
    unsigned size = (header[12] >> 4) * 4, captured_length = MIN(size, reader->captured_length);
    if (size < TCP_HEADER_SIZE) {
        byte_reader_set_error(reader, COUNTER_malformed);
        return;
    }
    packet_summary_t *summary = &packet->summary;
    decode_ports(header, &packet->key);
    summary->seq = load_be32(header + 4);
    summary->ack = load_be32(header + 8);
    summary->tcp_flags = header[13];
    summary->window = load_be16(header + 14);
    summary->flags = size > TCP_HEADER_SIZE && captured_length < size ? SUMMARY_OPTIONS_TRUNCATED : 0;
    if (summary->tcp_flags & TH_URG && captured_length >= TCP_HEADER_SIZE)
        summary->mss_or_urgent = load_be16(header + 18);
    decode_options(header, captured_length, summary);
    byte_reader_skip(reader, size);
}

typedef struct {
    uint8_t proto, request, reply;
    bool has_id;
} icmp_pair_t;

static const icmp_pair_t icmp_pairs[] = {
    { IPPROTO_ICMP, 8, 0, true },        /* echo */
    { IPPROTO_ICMP, 10, 9, false },      /* router discovery */
    { IPPROTO_ICMP, 13, 14, true },      /* timestamp */
    { IPPROTO_ICMP, 15, 16, true },      /* information */
    { IPPROTO_ICMP, 17, 18, true },      /* address mask */
    { IPPROTO_ICMPV6, 128, 129, true },  /* echo */
    { IPPROTO_ICMPV6, 130, 131, false }, /* multicast listeners */
    { IPPROTO_ICMPV6, 133, 134, false }, /* router discovery */
    { IPPROTO_ICMPV6, 135, 136, false }, /* neighbour discovery */
    { IPPROTO_ICMPV6, 139, 140, false }, /* node information */
    { IPPROTO_ICMPV6, 144, 145, true },  /* home agent discovery */
};

static const icmp_pair_t *find_icmp_pair(uint8_t proto, uint16_t type)
{
    for (size_t i = 0; i < G_N_ELEMENTS(icmp_pairs); i++)
        if (icmp_pairs[i].proto == proto && (icmp_pairs[i].request == type || icmp_pairs[i].reply == type))
            return &icmp_pairs[i];
    return nullptr;
}

bool icmp_type_is_paired(uint8_t proto, uint16_t type)
{
    return find_icmp_pair(proto, type) != nullptr;
}

bool packet_is_icmp_reply(const packet_key_t *key)
{
    const icmp_pair_t *pair = find_icmp_pair(key->proto, key->port[PACKET_SRC]);
    return pair && pair->reply == key->port[PACKET_SRC];
}

/* Maps type and code to ports as the Community ID does, so a reply has its request's ports swapped. */
static void decode_icmp(byte_reader_t *reader, packet_key_t *key)
{
    uint32_t size =
        CLAMP(reader->wire_length, 4, ICMP_HEADER_SIZE); /* A few messages end after the checksum. */
    const uint8_t *header = byte_reader_read(reader, size);
    const icmp_pair_t *pair = find_icmp_pair(key->proto, header[0]);
    key->port[PACKET_SRC] = header[0];
    key->port[PACKET_DST] = pair ? pair->request + pair->reply - header[0] : header[1];
    if (pair && pair->has_id && size == ICMP_HEADER_SIZE)
        key->echo_id = load_be16(header + 4);
}

void decode_transport(byte_reader_t *reader, packet_t *packet)
{
    switch (packet->key.proto) {
    case IPPROTO_TCP:
        decode_tcp(reader, packet);
        break;
    case IPPROTO_UDP:
    case IPPROTO_UDPLITE:
    case IPPROTO_SCTP:
        decode_ports(byte_reader_peek(reader, 4), &packet->key);
        byte_reader_skip(reader, packet->key.proto == IPPROTO_SCTP ? SCTP_HEADER_SIZE : UDP_HEADER_SIZE);
        break;
    case IPPROTO_ICMP:
    case IPPROTO_ICMPV6:
        decode_icmp(reader, &packet->key);
        break;
    default:
        break;
    }
}
