/* A monotonic clock for flow timeouts, driven by packet timestamps. A backward jump expires no flows, and
 * neither does the forward jump that follows an outlier timestamp. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "base/clock.h"

/** After a smaller backward step, the clock pauses until packet time catches up. */
constexpr int64_t PACKET_CLOCK_JUMP_THRESHOLD_NS = 10 * NS_PER_S;
/** Greater than any packet timestamp. The clock saturates here, so that adding a timeout cannot overflow. */
constexpr int64_t PACKET_CLOCK_MAX_NS = INT64_C(3) << 61;

/** Zero-initialize it. */
typedef struct {
    int64_t now_ns;
    int64_t offset_ns, previous_offset_ns; /* now_ns - packet time, after and before the last jump. */
} packet_clock_t;

static inline int64_t packet_clock_get_packet_time(const packet_clock_t *clock)
{
    return clock->now_ns - clock->offset_ns;
}

static inline void packet_clock_advance(packet_clock_t *clock, int64_t time_ns)
{
    int64_t delta_ns = time_ns - packet_clock_get_packet_time(clock);
    if (G_UNLIKELY(ABS(delta_ns) > PACKET_CLOCK_JUMP_THRESHOLD_NS)) {
        int64_t previous_delta_ns = time_ns - (clock->now_ns - clock->previous_offset_ns);
        bool reverts_jump = previous_delta_ns >= -PACKET_CLOCK_JUMP_THRESHOLD_NS &&
                            previous_delta_ns < MAX(delta_ns, PACKET_CLOCK_JUMP_THRESHOLD_NS);
        if (reverts_jump || delta_ns < 0) {
            int64_t offset_ns = reverts_jump ? clock->previous_offset_ns : clock->now_ns - time_ns;
            clock->previous_offset_ns = clock->offset_ns;
            clock->offset_ns = offset_ns;
            delta_ns = reverts_jump ? previous_delta_ns : 0;
        }
    }
    clock->now_ns += CLAMP(delta_ns, 0, PACKET_CLOCK_MAX_NS - clock->now_ns);
}
