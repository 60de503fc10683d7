#include "flow/tcp_stream.h"

#include <glib.h>

enum {
    MAX_SEARCHED_SUMMARIES = 64,
    MAX_SEQUENCE_DISTANCE = 1 << 24 /* Bytes; larger than common receive windows. */
};

/* A keepalive repeats the last sequence number, with at most one byte (RFC 9293, section 3.8.4). If it is the
 * first segment seen, only its missing PSH flag distinguishes it from one byte of data. */
static bool is_keepalive(const tcp_stream_t *stream, side_t side, const packet_summary_t *segment)
{
    if (segment->payload_length > 1 || segment->tcp_flags & (TH_SYN | TH_FIN | TH_RST) ||
        stream->closed_sides & 1 << side)
        return false;
    if (segment->payload_length == 1 && segment->tcp_flags & TH_PUSH)
        return false;
    return stream->known_sides & 1 << side ? segment->seq + 1 == stream->next_seq[side]
                                           : segment->payload_length == 1;
}

/* A segment below next_seq may also fill a gap, so its bytes are looked up in the window. */
static bool is_retransmission(const flow_t *flow, side_t side, const packet_summary_t *segment)
{
    uint32_t position = segment->seq + !!(segment->tcp_flags & TH_SYN),
             end = position + segment->payload_length;
    for (uint32_t i = flow->summary_count - MIN(flow->summary_count, MAX_SEARCHED_SUMMARIES);
         i < flow->summary_count; i++) {
        const packet_summary_t *earlier = &flow->packet_summaries[i];
        if (packet_summary_get_side(earlier) != side || earlier->flags & SUMMARY_NO_TCP)
            continue;
        /* The range includes the sequence number of a SYN, which a keepalive may repeat. */
        uint32_t length = earlier->payload_length + !!(earlier->tcp_flags & TH_SYN);
        if (position - earlier->seq < length)
            position = earlier->seq + length;
        if ((int32_t)(position - end) >= 0)
            return true;
    }
    return false;
}

bool tcp_stream_check_redundant(tcp_stream_t *stream, const flow_t *flow, side_t side,
                                const packet_summary_t *segment)
{
    bool was_probed = stream->probed_sides & 1 << side;
    stream->probed_sides = 0;
    if (is_keepalive(stream, side, segment)) {
        stream->probed_sides = 1 << !side;
        return true;
    }
    if (segment->payload_length == 0)
        return was_probed && segment->tcp_flags == TH_ACK;
    return stream->known_sides & 1 << side && !(segment->tcp_flags & TH_RST) &&
           (int32_t)(segment->seq - stream->next_seq[side]) < 0 && is_retransmission(flow, side, segment);
}

static bool is_near_position(const tcp_stream_t *stream, side_t side, uint32_t seq)
{
    return stream->known_sides & 1 << side &&
           seq - stream->next_seq[side] + MAX_SEQUENCE_DISTANCE <= 2 * MAX_SEQUENCE_DISTANCE;
}

bool tcp_stream_is_in_sequence(const tcp_stream_t *stream, side_t side, const packet_summary_t *segment)
{
    return is_near_position(stream, side, segment->seq) ||
           (segment->tcp_flags & TH_ACK && is_near_position(stream, !side, segment->ack));
}
