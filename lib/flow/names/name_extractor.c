#include "flow/names/name_extractor.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "dissect/dns_response.h"
#include "flow/names/stream_cache.h"
#include "packet/protocol_numbers.h"

enum {
    /* A finished stream is ignored until it has been idle this long; a new flow may then reuse its ports. */
    FINISHED_TIMEOUT_S = 10,
};

struct name_extractor {
    stream_cache_t *streams;
    name_handler_t handler;
    name_event_t *events, **events_tail; /* Of the current packet. */
};

static void on_result(void *context, const dissect_result_t *result)
{
    name_extractor_t *extractor = context;
    if (result->status == DISSECT_NO_NAME)
        return;
    *extractor->events_tail = name_event_new(result);
    extractor->events_tail = &(*extractor->events_tail)->next;
}

name_extractor_t *name_extractor_new(void)
{
    name_extractor_t *extractor = g_new(name_extractor_t, 1);
    *extractor = (name_extractor_t){ .handler = { on_result, extractor } };
    extractor->streams = stream_cache_new(&extractor->handler);
    return extractor;
}

void name_extractor_free(name_extractor_t *extractor)
{
    if (extractor)
        stream_cache_free(extractor->streams);
    g_free(extractor);
}

void name_extractor_reset(name_extractor_t *extractor)
{
    stream_cache_free(extractor->streams);
    extractor->streams = stream_cache_new(&extractor->handler);
}

static bool is_web_port(uint16_t port)
{
    return port == PORT_HTTPS || port == PORT_HTTP;
}

/* Most packets with payload come from web servers, and they contain no name. */
static bool is_from_web_server(const packet_t *packet)
{
    return is_web_port(packet->key.port[PACKET_SRC]) && !is_web_port(packet->key.port[PACKET_DST]);
}

/* The unit is 2^30 ns, which is close enough to a second and needs no division. */
static uint32_t get_coarse_seconds(const packet_t *packet)
{
    return packet->summary.time_ns >> 30;
}

static void mark_finished(stream_slot_t *slot, const packet_t *packet)
{
    *slot = (stream_slot_t){ .state = STREAM_FINISHED, .last_seen_s = get_coarse_seconds(packet) };
}

/* Returns the slot of `key`, or nullptr if it has none or has timed out. */
static stream_slot_t *find_stream(name_extractor_t *extractor, stream_key_t key, const packet_t *packet)
{
    stream_slot_t *slot = stream_cache_find(extractor->streams, key);
    if (!slot)
        return nullptr;
    bool is_finished = slot->state == STREAM_FINISHED;
    if (is_finished ? ABS((int64_t)get_coarse_seconds(packet) - slot->last_seen_s) > FINISHED_TIMEOUT_S
                    : stream_cache_has_timed_out(slot, packet->summary.time_ns)) {
        stream_cache_remove(extractor->streams, slot);
        return nullptr;
    }
    if (is_finished)
        slot->last_seen_s = get_coarse_seconds(packet);
    return slot;
}

static stream_slot_t *start_stream(name_extractor_t *extractor, stream_key_t key, uint32_t first_seq)
{
    stream_slot_t *slot = stream_cache_insert(extractor->streams, key);
    slot->first_seq = first_seq;
    return slot;
}

/* The first sequence number lets the dissectors handle a first segment that arrives late. The searched stream
 * is the client's, except in DNS. */
static void track_handshake(name_extractor_t *extractor, const packet_t *packet, uint32_t flow_hash)
{
    const packet_summary_t *summary = &packet->summary;
    bool is_acknowledged_stream = summary->tcp_flags & TH_ACK && packet->key.port[PACKET_SRC] != PORT_DNS;
    stream_key_t key =
        stream_key_make(&packet->key, flow_hash, is_acknowledged_stream ? PACKET_DST : PACKET_SRC);
    stream_slot_t *slot = find_stream(extractor, key, packet);
    /* The client's SYN takes precedence, because the acknowledgement number includes any data in it. */
    if (slot &&
        (is_acknowledged_stream || (slot->state != STREAM_FINISHED && slot->first_seq == summary->seq + 1)))
        return;
    if (slot)
        stream_cache_remove(extractor->streams, slot);
    start_stream(extractor, key, is_acknowledged_stream ? summary->ack : summary->seq + 1);
}

static void add_tcp_segment(name_extractor_t *extractor, const packet_t *packet, uint32_t flow_hash)
{
    const uint8_t *data = packet->payload;
    uint32_t length = packet->payload_captured,
             seq = packet->summary.seq + !!(packet->summary.tcp_flags & TH_SYN);
    bool is_dns = packet->key.port[PACKET_SRC] == PORT_DNS;
    stream_key_t key = stream_key_make(&packet->key, flow_hash, PACKET_SRC);
    stream_slot_t *slot = find_stream(extractor, key, packet);
    if (slot ? slot->state == STREAM_FINISHED : !is_dns && !client_stream_is_message_start(data, length))
        return;
    if (!slot)
        slot = start_stream(extractor, key, seq);

    stream_search_t search = stream_cache_resume_search(extractor->streams, slot);
    bool is_searching = is_dns
                            ? dns_add_tcp_segment(&search.reassembly, seq, data, length, &extractor->handler)
                            : client_stream_add_segment(&search.tcp, &search.reassembly, seq, data, length,
                                                        &extractor->handler);
    if (is_searching && length >= packet->summary.payload_length) {
        stream_cache_suspend_search(extractor->streams, slot, &search, packet->summary.time_ns);
        return;
    }
    reassembly_clear(&search.reassembly);
    /* After a truncated segment or a DNS overflow, the search starts again at a later segment. */
    if (is_searching || is_dns)
        stream_cache_remove(extractor->streams, slot);
    else
        mark_finished(slot, packet);
}

static void add_quic_datagram(name_extractor_t *extractor, const packet_t *packet, uint32_t flow_hash)
{
    stream_key_t key = stream_key_make(&packet->key, flow_hash, PACKET_SRC);
    stream_slot_t *slot = find_stream(extractor, key, packet) ?: start_stream(extractor, key, 0);
    if (slot->state == STREAM_FINISHED)
        return;
    stream_search_t search = stream_cache_resume_search(extractor->streams, slot);
    bool was_client = search.quic.version;
    if (quic_client_add_datagram(&search.quic, &search.reassembly, packet->payload, packet->payload_captured,
                                 &extractor->handler)) {
        stream_cache_suspend_search(extractor->streams, slot, &search, packet->summary.time_ns);
    } else {
        reassembly_clear(&search.reassembly);
        mark_finished(slot, packet);
    }
    if (was_client || !search.quic.version)
        return;
    /* The other endpoint is the server, whose Initial packets have other keys. */
    key = stream_key_make(&packet->key, flow_hash, PACKET_DST);
    if (!stream_cache_find(extractor->streams, key))
        mark_finished(stream_cache_insert(extractor->streams, key), packet);
}

static void add_udp_datagram(name_extractor_t *extractor, const packet_t *packet, uint32_t flow_hash)
{
    uint16_t source_port = packet->key.port[PACKET_SRC], destination_port = packet->key.port[PACKET_DST];
    if (source_port == PORT_DNS) {
        dns_parse_response(packet->payload, packet->payload_captured, &extractor->handler);
        return;
    }
    quic_datagram_type_t type = quic_get_datagram_type(packet->payload, packet->payload_captured);
    if (type == QUIC_DATAGRAM_KNOWN_VERSION)
        add_quic_datagram(extractor, packet, flow_hash);
    else if (type == QUIC_DATAGRAM_UNKNOWN_VERSION && destination_port == PORT_HTTPS)
        name_handler_report(&extractor->handler, DISSECTOR_QUIC, DISSECT_UNDECRYPTABLE, nullptr);
}

name_event_t *name_extractor_add_packet(name_extractor_t *extractor, const packet_t *packet,
                                        uint32_t flow_hash)
{
    extractor->events_tail = &extractor->events;
    if (!(packet->summary.flags & SUMMARY_NO_TCP)) {
        if (packet->summary.tcp_flags & TH_SYN)
            track_handshake(extractor, packet, flow_hash);
        if (packet->payload_captured > 0 && !(packet->summary.tcp_flags & TH_RST) &&
            !is_from_web_server(packet))
            add_tcp_segment(extractor, packet, flow_hash);
    } else if (packet->key.proto == IPPROTO_UDP && !packet->summary.is_later_fragment &&
               !is_from_web_server(packet)) {
        add_udp_datagram(extractor, packet, flow_hash);
    }
    return g_steal_pointer(&extractor->events);
}

void name_extractor_prefetch(const name_extractor_t *extractor, const packet_t *packet, uint32_t flow_hash)
{
    if (packet->key.proto == IPPROTO_TCP &&
        (packet->payload_captured > 0 || packet->summary.tcp_flags & TH_SYN) && !is_from_web_server(packet))
        stream_cache_prefetch(extractor->streams, stream_key_make(&packet->key, flow_hash, PACKET_SRC));
}
