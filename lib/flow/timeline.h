/* The counts of a flow in each minute of packet time. Only a flow that spans minutes has a timeline. It lists
 * the minutes before that of last_ns; the rest of the flow's counters belongs to that last minute. */
#pragma once

#include <glib.h>

#include "base/clock.h"
#include "flow/flow.h"

enum {
    TIMELINE_MAX_MINUTES = 31 * 24 * 60 /* Further minutes count toward the last one. */
};

typedef struct {
    int64_t minute; /* Since 1970. */
    int64_t packets, bytes[SIDE_COUNT];
} minute_counts_t;

/** Free it with g_free. */
typedef struct flow_timeline flow_timeline_t;

static inline int64_t timeline_get_minute(int64_t time_ns)
{
    return (int64_t)((uint64_t)time_ns / (60 * NS_PER_S));
}

/** Call it before `flow` counts a packet whose minute differs from that of flow->last_ns. `timeline` may be
 * nullptr. Returns the timeline, which may have moved. */
flow_timeline_t *timeline_add_packet(flow_timeline_t *timeline, const flow_t *flow, side_t side,
                                     const packet_summary_t *summary);
void timeline_swap_sides(flow_timeline_t *timeline); /* Accepts nullptr. */

/** Returns the stored form, allocated in `strings`. It is JSON, so that a view can read it in any SQLite
 * client: {"MINUTE":[PACKETS,CLIENT_BYTES,SERVER_BYTES],...} */
const char *timeline_format(const flow_timeline_t *timeline, GStringChunk *strings);
/** Parses the next minute of the stored form, and advances *text. Returns false at the end, or if the text is
 * malformed. */
bool timeline_parse_minute(const char **text, minute_counts_t *out);
