/* The request and reply pattern of a flow's payload, from packet sizes and status codes. A turn is a run of
 * payload packets from the server. The login detector uses it; it is not stored. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "packet/packet_summary.h"

enum {
    DIALOGUE_LARGE_PAYLOAD = 200, /* Bytes; more than a password or an error reply. */
    DIALOGUE_MAX_TURNS = 64       /* Later packets are ignored. */
};

/** Starts zeroed. */
typedef struct {
    uint8_t turn_count;
    uint8_t
        last_large_turn; /* The last turn with a large payload, in the reply or in the request before it. */
    bool has_repeated_reply; /* A small reply had the size of one of the two before it. */
    bool is_server_last;
    bool may_have_error_reply; /* A payload from the server did not start with a success status. */
    uint8_t reply_sizes[2];    /* The first packet of the last two turns, newest first; 0 if it was large. */
} dialogue_t;

/** Whether `payload` starts with POP3's +OK, or with an FTP or SMTP reply code below 400. */
static inline bool dialogue_is_success_status(const uint8_t *payload, uint32_t readable_length)
{
    return readable_length >= 4 &&
           (memcmp(payload, "+OK", 3) == 0 ||
            (payload[0] >= '1' && payload[0] <= '3' && (payload[3] == ' ' || payload[3] == '-')));
}

/** readable_length of the payload_length bytes of `payload` may be inspected. */
static inline void dialogue_add_packet(dialogue_t *dialogue, side_t side, const uint8_t *payload,
                                       uint32_t readable_length, uint32_t payload_length)
{
    if (payload_length == 0 || dialogue->turn_count == DIALOGUE_MAX_TURNS)
        return;
    if (side == SIDE_SERVER && !dialogue->may_have_error_reply)
        dialogue->may_have_error_reply = !dialogue_is_success_status(payload, readable_length);
    bool is_large = payload_length >= DIALOGUE_LARGE_PAYLOAD;
    if (side == SIDE_SERVER && !dialogue->is_server_last) {
        uint8_t size = is_large ? 0 : payload_length;
        dialogue->has_repeated_reply |=
            size && (size == dialogue->reply_sizes[0] || size == dialogue->reply_sizes[1]);
        dialogue->reply_sizes[1] = dialogue->reply_sizes[0];
        dialogue->reply_sizes[0] = size;
        dialogue->turn_count++;
    }
    dialogue->is_server_last = side == SIDE_SERVER;
    if (is_large)
        dialogue->last_large_turn = dialogue->turn_count + (side == SIDE_CLIENT);
}
