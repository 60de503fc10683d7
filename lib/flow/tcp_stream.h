/* The progress of the two byte streams of a TCP connection. It identifies the segments that carry no new
 * data, and the segments that belong to another connection between the same endpoints. */
#pragma once

#include <netinet/tcp.h>

#include "flow/flow.h"

/** Zero-initialize it. */
typedef struct {
    uint32_t next_seq[SIDE_COUNT]; /* The sequence number after the highest one sent. */
    uint8_t known_sides;           /* Bit mask of 1 << side_t: the valid elements of next_seq. */
    uint8_t closed_sides;          /* Bit mask: this side has sent FIN. */
    uint8_t probed_sides;          /* Bit mask: the previous segment was a keepalive to this side. */
} tcp_stream_t;

static inline void tcp_stream_add_segment(tcp_stream_t *stream, side_t side, const packet_summary_t *segment)
{
    if (segment->tcp_flags & TH_RST)
        return;
    uint32_t end = segment->seq + segment->payload_length + !!(segment->tcp_flags & (TH_SYN | TH_FIN));
    if (!(stream->known_sides & 1 << side) || (int32_t)(end - stream->next_seq[side]) > 0)
        stream->next_seq[side] = end;
    stream->known_sides |= 1 << side;
    stream->closed_sides |= !!(segment->tcp_flags & TH_FIN) << side;
    if (!(stream->known_sides & 1 << !side) && segment->tcp_flags & TH_ACK) {
        stream->next_seq[!side] = segment->ack;
        stream->known_sides |= 1 << !side;
    }
}

/** True if `segment` is a keepalive, the reply to one, or a retransmission of data in the window of `flow`.
 * Call it once for each segment, before tcp_stream_add_segment. */
bool tcp_stream_check_redundant(tcp_stream_t *stream, const flow_t *flow, side_t side,
                                const packet_summary_t *segment);

/** True if the sequence or acknowledgement number of `segment` is near the position of its stream. */
bool tcp_stream_is_in_sequence(const tcp_stream_t *stream, side_t side, const packet_summary_t *segment);
