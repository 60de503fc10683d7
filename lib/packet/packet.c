#include "packet/packet.h"

#include <netinet/in.h>

#include "packet/layers.h"

/* Decodes one encapsulation level, from a header of EtherType `type` to the transport payload. */
static inline bool decode_nesting_level(byte_reader_t *reader, uint16_t type, packet_t *packet)
{
    decode_tags(reader, type, packet);
    decode_ip(reader, packet);
    if (!byte_reader_is_ok(reader))
        return false;

    const uint8_t *transport_header = reader->position;
    uint32_t length = reader->wire_length;
    if (!packet->summary.is_later_fragment)
        decode_transport(reader, packet);
    packet->payload = reader->position;
    packet->transport_header_captured = reader->position - transport_header;
    packet->payload_captured = reader->captured_length;
    packet->summary.header_length += length - reader->wire_length;
    packet->summary.payload_length = reader->wire_length;
    packet->summary.payload_captured = reader->captured_length < reader->wire_length
                                           ? MIN(reader->captured_length, SUMMARY_ALL_CAPTURED - 1)
                                           : SUMMARY_ALL_CAPTURED;
    return byte_reader_is_ok(reader);
}

static void reset_packet(packet_t *packet, int64_t time_ns)
{
    /* Field by field: compilers turn one memset of this size into an instruction with a high startup
     * latency. */
    packet->key = (packet_key_t){};
    packet->summary = (packet_summary_t){ .time_ns = time_ns, .flags = SUMMARY_NO_TCP };
    packet->ip_id_and_offset = packet->proxy_header_length = packet->last_ethertype = 0;
    packet->fragment_type = FRAGMENT_NONE;
    packet->is_tunnelled = packet->is_offloaded = false;
}

static bool may_be_tunnel(const packet_t *packet)
{
    return packet->key.proto != IPPROTO_TCP && !packet->summary.is_later_fragment;
}

/* Replaces *outer with the encapsulated packet. Returns false and leaves *outer unchanged if none decodes,
 * as with other traffic on a tunnel's port. */
static bool decapsulate_tunnel(byte_reader_t *reader, packet_t *outer)
{
    packet_t inner;
    reset_packet(&inner, outer->summary.time_ns);
    inner.key.network_id = outer->key.network_id;
    uint16_t type = decode_tunnel(reader, &outer->key, &inner.key);
    if (type == ETHERTYPE_NONE || !decode_nesting_level(reader, type, &inner))
        return false;
    inner.is_tunnelled = true;
    if (inner.key.vlan == 0) {
        inner.key.vlan = outer->key.vlan;
        inner.key.inner_vlan = outer->key.inner_vlan;
    }
    if (outer->fragment_type && !inner.fragment_type) {
        inner.fragment_type = outer->fragment_type;
        inner.datagram = outer->datagram;
        inner.is_outer_fragment = true;
    }
    *outer = inner;
    return true;
}

[[gnu::noinline, gnu::flatten]] static void decapsulate_tunnels(byte_reader_t reader, packet_t *packet)
{
    for (int depth = 0;
         depth < PACKET_MAX_TUNNELS && may_be_tunnel(packet) && decapsulate_tunnel(&reader, packet); depth++)
        continue;
}

/* The common layers are inlined and the others get a copy of `reader`, so that it stays in registers. */
[[gnu::flatten]] counter_t packet_decode(const frame_t *frame, bool decapsulate, packet_t *packet)
{
    byte_reader_t reader = { frame->data, frame->captured_length,
                             MAX(frame->wire_length, frame->captured_length), COUNTER_in_flows };
    reset_packet(packet, frame->time_ns);
    uint16_t type = ETHERTYPE_ETHERNET;
    if (G_UNLIKELY(frame->link_type != DLT_EN10MB)) {
        byte_reader_t link_reader = reader;
        type = decode_link(&link_reader, frame->link_type);
        reader = link_reader;
    }
    if (!decode_nesting_level(&reader, type, packet))
        return reader.status;
    if (decapsulate && may_be_tunnel(packet))
        decapsulate_tunnels(reader, packet);
    if (packet->key.proto == IPPROTO_UDP && !packet->fragment_type &&
        G_UNLIKELY(packet->summary.header_length + packet->summary.payload_length > ETHERMTU))
        packet->is_offloaded |= is_offloaded_udp(packet, frame->mtu);
    return COUNTER_in_flows;
}
