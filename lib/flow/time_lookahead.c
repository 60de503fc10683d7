#include "flow/time_lookahead.h"

void time_lookahead_push(time_lookahead_t *lookahead, const preprocessed_packet_t *preprocessed)
{
    preprocessed_packet_t *copy =
        &lookahead->packets[(lookahead->first + lookahead->count++) % TIME_LOOKAHEAD_CAPACITY];
    *copy = *preprocessed;
    copy->packet.payload = copy->payload;
}

void time_lookahead_pop(time_lookahead_t *lookahead)
{
    preprocessed_packet_release(time_lookahead_peek(lookahead));
    lookahead->first = (lookahead->first + 1) % TIME_LOOKAHEAD_CAPACITY;
    lookahead->count--;
}

bool time_lookahead_is_outlier(const time_lookahead_t *lookahead, int64_t current_ns)
{
    int64_t jump_ns = time_lookahead_peek(lookahead)->packet.summary.time_ns;
    size_t returning_count = 0;
    for (size_t i = 1; i < lookahead->count; i++) {
        int64_t time_ns =
            lookahead->packets[(lookahead->first + i) % TIME_LOOKAHEAD_CAPACITY].packet.summary.time_ns;
        /* A packet reverts a step forward if it is clearly earlier, and a step back if it reaches current_ns.
         */
        returning_count += jump_ns > current_ns ? time_ns < jump_ns - PACKET_CLOCK_JUMP_THRESHOLD_NS / 2
                                                : time_ns > current_ns - PACKET_CLOCK_JUMP_THRESHOLD_NS / 2;
    }
    return returning_count > 0 && 2 * returning_count >= lookahead->count - 1;
}
