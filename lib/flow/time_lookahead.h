/* Tells a step of the capture's clock from a stray timestamp. A packet whose timestamp jumps is held until
 * the packets after it show which of the two times is the current one. */
#pragma once

#include "flow/packet_clock.h"
#include "flow/preprocess.h"

enum {
    TIME_LOOKAHEAD_CAPACITY = 128
};

/** A queue of packets. Zero-initialize it. */
typedef struct {
    size_t first, count;
    preprocessed_packet_t packets[TIME_LOOKAHEAD_CAPACITY];
} time_lookahead_t;

/** current_ns is the packet time so far, or 0 before the first packet. */
static inline bool time_lookahead_is_jump(const preprocessed_packet_t *preprocessed, int64_t current_ns)
{
    return ABS(preprocessed->packet.summary.time_ns - current_ns) > PACKET_CLOCK_JUMP_THRESHOLD_NS &&
           current_ns != 0;
}

/** Appends a copy, which takes over the obligation to release the packet. The queue must not be full. */
void time_lookahead_push(time_lookahead_t *lookahead, const preprocessed_packet_t *preprocessed);

static inline const preprocessed_packet_t *time_lookahead_peek(const time_lookahead_t *lookahead)
{
    return &lookahead->packets[lookahead->first];
}

/** Releases and removes the first packet. */
void time_lookahead_pop(time_lookahead_t *lookahead);

/** True if at least half of the later packets revert the jump from current_ns to the first packet. */
bool time_lookahead_is_outlier(const time_lookahead_t *lookahead, int64_t current_ns);
