#include "store/db/packet_summary_codec.h"

#include <netinet/tcp.h>

enum {
    FORMAT_VERSION = 1,
    HEADER_MAX_BYTES = 32,
    PACKET_MIN_BYTES = 2,
    PACKET_MAX_BYTES = 48
};

enum {
    FROM_SERVER = SUMMARY_FROM_SERVER,
    NEW_SEQ = 1 << 1,
    NEW_ACK = 1 << 2,
    HAS_PAYLOAD = 1 << 3,
    NEW_WINDOW = 1 << 4,
    NEW_FLAGS = 1 << 5,
    NEW_HEADER = 1 << 6,       /* Header length and flags. */
    NEW_OTHER_FIELDS = 1 << 7, /* TTL, captured length, MSS or urgent pointer, and bit fields. */
};

/** Predicts that a packet has the field values of the previous packet from its side, is in sequence, and
 * acknowledges all data from the peer. */
typedef struct {
    const packet_summary_t *previous[SIDE_COUNT];
    uint32_t next_seq[SIDE_COUNT];
    uint64_t time_ns; /* Unsigned, so that deltas wrap modulo 2^64 and decode exactly. */
} delta_predictor_t;

static delta_predictor_t make_predictor(void)
{
    static const packet_summary_t default_packet = {
        .header_length = 28, .flags = SUMMARY_NO_TCP, .payload_captured = SUMMARY_ALL_CAPTURED, .ttl = 64
    };
    return (delta_predictor_t){ .previous = { &default_packet, &default_packet } };
}

static void update_predictor(delta_predictor_t *predictor, const packet_summary_t *packet)
{
    side_t side = packet_summary_get_side(packet);
    predictor->previous[side] = packet;
    predictor->time_ns = (uint64_t)packet->time_ns;
    if (!(packet->flags & SUMMARY_NO_TCP))
        predictor->next_seq[side] =
            packet->seq + packet->payload_length + !!(packet->tcp_flags & (TH_SYN | TH_FIN));
}

static uint8_t pack_bit_fields(const packet_summary_t *packet)
{
    return packet->window_scale | packet->sack_blocks << 4 | packet->is_later_fragment << 7;
}

size_t summary_codec_get_max_size(uint32_t packet_count)
{
    return HEADER_MAX_BYTES + SIDE_COUNT * sizeof(payload_summary_t) +
           (size_t)packet_count * PACKET_MAX_BYTES;
}

static uint8_t *write_varint(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)value | 0x80;
    *out = (uint8_t)value;
    return out + 1;
}

static uint8_t *write_signed_varint(uint8_t *out, int64_t value)
{
    return write_varint(out, (uint64_t)value << 1 ^ -(uint64_t)(value < 0));
}

static uint8_t *write_payload_summary(uint8_t *out, const payload_summary_t *summary)
{
    const uint8_t *bytes = (const uint8_t *)summary;
    size_t size = sizeof(*summary);
    while (size > 0 && bytes[size - 1] == 0)
        size--;
    out = write_varint(out, size);
    memcpy(out, bytes, sizeof(*summary));
    return out + size;
}

static uint8_t *write_packet_fields(uint8_t *out, const packet_summary_t *packet,
                                    const delta_predictor_t *predictor, uint8_t *mask_byte)
{
    side_t side = packet_summary_get_side(packet);
    const packet_summary_t *previous = predictor->previous[side];
    unsigned field_mask = side;
    if (packet->seq != predictor->next_seq[side]) {
        field_mask |= NEW_SEQ;
        out = write_signed_varint(out, (int32_t)(packet->seq - predictor->next_seq[side]));
    }
    if (packet->ack != predictor->next_seq[!side]) {
        field_mask |= NEW_ACK;
        out = write_signed_varint(out, (int32_t)(packet->ack - predictor->next_seq[!side]));
    }
    if (packet->payload_length) {
        field_mask |= HAS_PAYLOAD;
        out = write_varint(out, packet->payload_length);
    }
    if (packet->window != previous->window) {
        field_mask |= NEW_WINDOW;
        out = write_signed_varint(out, (int16_t)(packet->window - previous->window));
    }
    if (packet->tcp_flags != previous->tcp_flags) {
        field_mask |= NEW_FLAGS;
        *out++ = packet->tcp_flags;
    }
    if (packet->header_length != previous->header_length ||
        (packet->flags ^ previous->flags) & ~FROM_SERVER) {
        field_mask |= NEW_HEADER;
        out = write_varint(out, packet->header_length);
        *out++ = packet->flags;
    }
    if (packet->ttl != previous->ttl || packet->payload_captured != previous->payload_captured ||
        packet->mss_or_urgent || pack_bit_fields(packet)) {
        field_mask |= NEW_OTHER_FIELDS;
        *out++ = packet->ttl;
        *out++ = pack_bit_fields(packet);
        out = write_varint(
            out, (uint16_t)(packet->payload_captured + 1)); /* The "all captured" sentinel wraps to 0. */
        out = write_varint(out, packet->mss_or_urgent);
    }
    *mask_byte = (uint8_t)field_mask;
    return out;
}

static bool has_microsecond_timestamps(const flow_t *flow)
{
    for (uint32_t i = 0; i < flow->summary_count; i++)
        if (flow->packet_summaries[i].time_ns % 1000 || flow->packet_summaries[i].time_ns < 0)
            return false;
    return true;
}

size_t summary_codec_encode(const flow_t *flow, uint8_t *out)
{
    uint8_t *position = out;
    *position++ = FORMAT_VERSION;
    for (int side = 0; side < SIDE_COUNT; side++)
        position = write_payload_summary(position, &flow->payload_summary[side]);
    bool use_microseconds = has_microsecond_timestamps(flow);
    position = write_varint(write_varint(position, flow->summary_count), use_microseconds ? 1000 : 1);

    delta_predictor_t predictor = make_predictor();
    for (uint32_t i = 0; i < flow->summary_count; i++) {
        const packet_summary_t *packet = &flow->packet_summaries[i];
        int64_t delta_ns = (int64_t)((uint64_t)packet->time_ns - predictor.time_ns);
        position = write_packet_fields(
            write_signed_varint(position + 1, use_microseconds ? delta_ns / 1000 : delta_ns), packet,
            &predictor, position);
        update_predictor(&predictor, packet);
    }
    return position - out;
}

/** A read past `end` returns zero and sets the sticky `overrun` flag. */
typedef struct {
    const uint8_t *position, *end;
    bool overrun;
} codec_reader_t;

static uint8_t read_byte(codec_reader_t *reader)
{
    reader->overrun |= reader->position == reader->end;
    return reader->overrun ? 0 : *reader->position++;
}

static uint64_t read_varint(codec_reader_t *reader)
{
    uint64_t value = 0;
    for (unsigned shift = 0, has_next_byte = 1; has_next_byte && shift < 64; shift += 7) {
        uint8_t byte = read_byte(reader);
        value |= (uint64_t)(byte & 0x7f) << shift;
        has_next_byte = byte >> 7;
    }
    return value;
}

/** Returns the zigzag-decoded value in two's complement. */
static uint64_t read_signed_varint(codec_reader_t *reader)
{
    uint64_t value = read_varint(reader);
    return value >> 1 ^ -(value & 1);
}

static void read_payload_summary(codec_reader_t *reader, payload_summary_t *summary)
{
    *summary = (payload_summary_t){};
    uint64_t size = read_varint(reader);
    for (uint64_t i = 0; i < size && !reader->overrun; i++) {
        uint8_t byte = read_byte(reader);
        if (i < sizeof(*summary))
            ((uint8_t *)summary)[i] = byte;
    }
    summary->stored_byte_count = MIN(summary->stored_byte_count, PAYLOAD_MAX_STORED_BYTES);
}

static packet_summary_t read_packet_summary(codec_reader_t *reader, const delta_predictor_t *predictor,
                                            uint64_t unit_ns)
{
    uint8_t field_mask = read_byte(reader);
    side_t side = field_mask & FROM_SERVER;
    const packet_summary_t *previous = predictor->previous[side];
    packet_summary_t packet = { .ttl = previous->ttl, .payload_captured = previous->payload_captured };
    packet.time_ns = (int64_t)(predictor->time_ns + read_signed_varint(reader) * unit_ns);
    packet.seq = predictor->next_seq[side] + (field_mask & NEW_SEQ ? read_signed_varint(reader) : 0);
    packet.ack = predictor->next_seq[!side] + (field_mask & NEW_ACK ? read_signed_varint(reader) : 0);
    packet.payload_length = field_mask & HAS_PAYLOAD ? read_varint(reader) : 0;
    packet.window = previous->window + (field_mask & NEW_WINDOW ? read_signed_varint(reader) : 0);
    packet.tcp_flags = field_mask & NEW_FLAGS ? read_byte(reader) : previous->tcp_flags;
    packet.header_length = field_mask & NEW_HEADER ? read_varint(reader) : previous->header_length;
    packet.flags = ((field_mask & NEW_HEADER ? read_byte(reader) : previous->flags) & ~FROM_SERVER) | side;
    if (field_mask & NEW_OTHER_FIELDS) {
        packet.ttl = read_byte(reader);
        uint8_t bit_fields = read_byte(reader);
        packet.window_scale = bit_fields & 15;
        packet.sack_blocks = bit_fields >> 4 & 7;
        packet.is_later_fragment = bit_fields >> 7;
        packet.payload_captured = read_varint(reader) - 1;
        packet.mss_or_urgent = read_varint(reader);
    }
    return packet;
}

bool summary_codec_decode(const uint8_t *bytes, size_t size, GArray *scratch, flow_t *flow)
{
    codec_reader_t reader = { bytes, bytes + size };
    if (read_byte(&reader) != FORMAT_VERSION)
        return false;
    for (int side = 0; side < SIDE_COUNT; side++)
        read_payload_summary(&reader, &flow->payload_summary[side]);
    uint64_t count = read_varint(&reader), unit_ns = read_varint(&reader);
    if (count > MIN(size / PACKET_MIN_BYTES, FLOW_WINDOW_MAX_PACKETS))
        return false;

    packet_summary_t *packets = (packet_summary_t *)g_array_set_size(scratch, count)->data;
    delta_predictor_t predictor = make_predictor();
    for (uint64_t i = 0; i < count; i++) {
        packets[i] = read_packet_summary(&reader, &predictor, unit_ns);
        update_predictor(&predictor, &packets[i]);
    }
    flow->packet_summaries = packets;
    flow->summary_count = count;
    return !reader.overrun && reader.position == reader.end;
}
