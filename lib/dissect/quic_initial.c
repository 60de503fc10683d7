#include "dissect/quic_initial.h"

#include "dissect/tls_client_hello.h"
#include "packet/byte_reader.h"

enum {
    LONG_HEADER_BIT = 0x80,
    FIXED_BIT = 0x40,
    MIN_LONG_HEADER_SIZE = 7,
    MAX_CONNECTION_ID_LENGTH = 20,
    MAX_PACKET_SIZE = 16 << 10 /* Larger than a jumbo frame. */
};

/* The numbers of version 1. Version 2 adds 1, modulo 4. */
typedef enum {
    PACKET_TYPE_INITIAL,
    PACKET_TYPE_0RTT,
    PACKET_TYPE_HANDSHAKE,
    PACKET_TYPE_RETRY
} quic_packet_type_t;

enum {
    FRAME_PADDING = 0,
    FRAME_PING = 1,
    FRAME_ACK = 2,
    FRAME_ACK_ECN = 3,
    FRAME_CRYPTO = 6,
    FRAME_CRYPTO_T050 = 8 /* In other versions, this type is not allowed in an Initial packet. */
};

typedef struct {
    const quic_version_t *version;
    quic_packet_type_t type;
    const uint8_t *data, *connection_id; /* The destination connection id. */
    size_t length, id_length, number_offset;
} quic_packet_t;

typedef struct {
    const name_handler_t *handler;
    bool has_ended;
} hello_search_t;

static byte_reader_t make_reader(const uint8_t *data, size_t length)
{
    return (byte_reader_t){ data, length, length, COUNTER_in_flows };
}

/* Reads a variable-length integer (RFC 9000 section 16), and saturates it at INT32_MAX. */
static uint32_t read_varint(byte_reader_t *reader)
{
    unsigned size = 1 << (*byte_reader_peek(reader, 1) >> 6);
    const uint8_t *bytes = byte_reader_read(reader, size);
    uint64_t value = bytes[0] & 0x3f;
    for (unsigned i = 1; i < size; i++)
        value = value << 8 | bytes[i];
    return MIN(value, INT32_MAX);
}

/* Skips PADDING frames, or the zeros with which some clients fill a datagram after its last packet. */
static void skip_zeros(byte_reader_t *reader)
{
    static const uint8_t zeros[16];
    uint32_t count = 0;
    while (count + sizeof(zeros) <= reader->captured_length &&
           memcmp(reader->position + count, zeros, sizeof(zeros)) == 0)
        count += sizeof(zeros);
    while (count < reader->captured_length && reader->position[count] == 0)
        count++;
    byte_reader_skip(reader, count);
}

quic_datagram_type_t quic_get_datagram_type(const uint8_t *data, size_t length)
{
    if (length < MIN_LONG_HEADER_SIZE || !(data[0] & LONG_HEADER_BIT) || data[5] > MAX_CONNECTION_ID_LENGTH)
        return QUIC_DATAGRAM_OTHER;
    uint32_t number = load_be32(data + 1);
    if (quic_find_version(number))
        return QUIC_DATAGRAM_KNOWN_VERSION;
    return number != 0 && data[0] & FIXED_BIT ? QUIC_DATAGRAM_UNKNOWN_VERSION : QUIC_DATAGRAM_OTHER;
}

/* Reads one long-header packet. Returns false if there is none, or if its length is unknown. */
static bool read_packet(byte_reader_t *reader, quic_packet_t *packet)
{
    if (quic_get_datagram_type(reader->position, reader->captured_length) != QUIC_DATAGRAM_KNOWN_VERSION)
        return false;
    packet->data = byte_reader_read(reader, 6);
    packet->version = quic_find_version(load_be32(packet->data + 1));
    packet->type = ((packet->data[0] >> 4) - packet->version->is_version_2) & 3;
    if (packet->type == PACKET_TYPE_RETRY)
        return false;
    packet->id_length = packet->data[5];
    packet->connection_id = byte_reader_read(reader, packet->id_length);
    byte_reader_skip(reader, *byte_reader_read(reader, 1)); /* Source Connection ID */
    if (packet->type == PACKET_TYPE_INITIAL)
        byte_reader_skip(reader, read_varint(reader)); /* Token */
    uint32_t protected_length = read_varint(reader);
    packet->number_offset = reader->position - packet->data;
    packet->length = packet->number_offset + protected_length;
    byte_reader_skip(reader, protected_length);
    return byte_reader_is_ok(reader);
}

static size_t consume_hello(void *context, const uint8_t *data, size_t length)
{
    hello_search_t *search = context;
    char name[HOST_NAME_SIZE];
    dissect_status_t status = tls_parse_client_hello(data, length, name);
    if (status == DISSECT_INCOMPLETE)
        return 0;
    name_handler_report(search->handler, DISSECTOR_QUIC,
                        status == DISSECT_MISMATCH ? DISSECT_NO_NAME : status, name);
    search->has_ended = true;
    return REASSEMBLY_STOP;
}

static void skip_ack_frame(byte_reader_t *reader, bool has_ecn_counts)
{
    read_varint(reader); /* Largest Acknowledged */
    read_varint(reader); /* ACK Delay */
    uint64_t range_count = read_varint(reader), field_count = 1 + 2 * range_count + (has_ecn_counts ? 3 : 0);
    for (uint64_t i = 0; i < field_count && byte_reader_is_ok(reader); i++)
        read_varint(reader);
}

static void read_crypto_frame(byte_reader_t *reader, reassembly_t *reassembly, hello_search_t *search)
{
    uint32_t offset = read_varint(reader), length = read_varint(reader);
    const uint8_t *data = reader->position;
    byte_reader_skip(reader, length);
    if (byte_reader_is_ok(reader) &&
        !reassembly_add(reassembly, offset, data, length, consume_hello, search)) {
        name_handler_report(search->handler, DISSECTOR_QUIC, DISSECT_TOO_LARGE, nullptr);
        search->has_ended = true;
    }
}

bool quic_add_frames(reassembly_t *reassembly, const uint8_t *data, size_t length,
                     const name_handler_t *handler)
{
    byte_reader_t reader = make_reader(data, length);
    hello_search_t search = { handler };
    while (reader.captured_length > 0 && !search.has_ended) {
        uint32_t type = read_varint(&reader);
        if (type == FRAME_PADDING)
            skip_zeros(&reader);
        else if (type == FRAME_CRYPTO || type == FRAME_CRYPTO_T050)
            read_crypto_frame(&reader, reassembly, &search);
        else if (type == FRAME_ACK || type == FRAME_ACK_ECN)
            skip_ack_frame(&reader, type == FRAME_ACK_ECN);
        else if (type != FRAME_PING)
            break; /* CONNECTION_CLOSE, or a frame that is not allowed in an Initial packet. */
    }
    return !search.has_ended;
}

/* The client keeps its keys when it adopts the server's connection id, so they are tried first. Keys from the
 * packet's own connection id mean that the client has started again. */
static bool decrypt_initial(quic_client_t *client, reassembly_t *reassembly, const quic_packet_t *packet,
                            uint8_t *payload, size_t *payload_length)
{
    if (client->version == packet->version &&
        quic_decrypt_packet(&client->keys, packet->data, packet->length, packet->number_offset, payload,
                            payload_length))
        return true;
    quic_keys_t keys;
    quic_derive_client_keys(packet->version, packet->connection_id, packet->id_length, &keys);
    if (!quic_decrypt_packet(&keys, packet->data, packet->length, packet->number_offset, payload,
                             payload_length))
        return false;
    *client = (quic_client_t){ packet->version, keys };
    reassembly_clear(reassembly);
    return true;
}

bool quic_client_add_datagram(quic_client_t *client, reassembly_t *reassembly, const uint8_t *data,
                              size_t length, const name_handler_t *handler)
{
    byte_reader_t reader = make_reader(data, length);
    for (quic_packet_t packet; read_packet(&reader, &packet); skip_zeros(&reader)) {
        if (packet.type != PACKET_TYPE_INITIAL)
            continue;
        uint8_t payload[MAX_PACKET_SIZE];
        size_t payload_length;
        if (packet.length > sizeof(payload))
            name_handler_report(handler, DISSECTOR_QUIC, DISSECT_TOO_LARGE, nullptr);
        else if (!decrypt_initial(client, reassembly, &packet, payload, &payload_length))
            name_handler_report(handler, DISSECTOR_QUIC, DISSECT_UNDECRYPTABLE, nullptr);
        else if (!quic_add_frames(reassembly, payload, payload_length, handler))
            return false;
    }
    return true;
}
