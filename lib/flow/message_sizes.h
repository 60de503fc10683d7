/* The sizes of the first messages of a TLS or QUIC flow, from which the service ensemble recognises its
 * service. A message is a run of payload packets from one side that ends with a packet below
 * MESSAGE_SEGMENT_MIN_BYTES, so its size depends little on the MSS or on offloading. */
#pragma once

#include <netinet/in.h>
#include <stdlib.h>

#include "packet/packet.h"
#include "packet/protocol_numbers.h"

enum {
    MESSAGE_SIZE_COUNT = 10,
    MESSAGE_SEGMENT_MIN_BYTES = 1200, /* Also the minimum size of a client's QUIC Initial datagram. */
};

/** Negative for the server, and saturated at 32767 bytes. Unused entries are 0, as are all entries of a flow
 * of another protocol. */
typedef struct {
    int16_t bytes[MESSAGE_SIZE_COUNT];
} message_sizes_t;

/** Starts zeroed. */
typedef struct {
    uint8_t count : 4;
    bool is_message_open : 1; /* The last packet was large enough to be continued. */
    bool is_finished : 1;
} message_sizes_state_t;

/** Whether `packet`, the first with payload, starts a TLS or QUIC handshake. Without payload bytes, the port
 * decides. */
static inline bool message_sizes_is_handshake(const packet_t *packet, bool has_client_syn)
{
    bool is_tcp = packet->key.proto == IPPROTO_TCP;
    if (!is_tcp &&
        (packet->key.proto != IPPROTO_UDP || packet->summary.payload_length < MESSAGE_SEGMENT_MIN_BYTES))
        return false;
    if (packet->payload_captured < 2)
        return packet->key.port[PACKET_DST] == PORT_HTTPS && (has_client_syn || !is_tcp);
    /* A TLS handshake record (RFC 8446, section 5.1), or a QUIC long header (RFC 9000, section 17.2). */
    return is_tcp ? packet->payload[0] == 22 && packet->payload[1] == 3 : packet->payload[0] >> 6 == 3;
}

/** Call for each packet with payload until state->is_finished. */
static inline void message_sizes_add_packet(message_sizes_t *sizes, message_sizes_state_t *state, side_t side,
                                            uint32_t payload_length)
{
    int sign = side == SIDE_SERVER ? -1 : 1;
    if (!state->is_message_open || sizes->bytes[state->count - 1] * sign < 0) {
        if (state->count == MESSAGE_SIZE_COUNT) {
            state->is_finished = true;
            return;
        }
        state->count++;
    }
    int16_t *size = &sizes->bytes[state->count - 1];
    uint32_t total = (uint32_t)abs(*size) + payload_length;
    *size = (int16_t)(sign * (total < INT16_MAX ? (int)total : INT16_MAX));
    state->is_message_open = payload_length >= MESSAGE_SEGMENT_MIN_BYTES;
}
