/* The event that a meter passes to its callbacks when a flow is opened, updated or ended. */
#pragma once

#include "flow/timeline.h"

typedef struct {
    const flow_t *flow;    /* Valid, with its packet summaries, only during the callback. */
    uint32_t source_index; /* Index of the file that contained the flow's first packet. */
    uint32_t slot;         /* Table slot: unique among open flows, and kept by continuations. */
    bool was_reported;     /* An update event was emitted while the flow was open. */
    bool window_changed;   /* The packet summaries changed since the previous event. */
    bool may_continue;     /* Another event for this connection may follow, with the same slot. */
    /* The flow is a continuation, and an earlier record had payload, so that record's prediction applies. */
    bool inherits_prediction;
    const flow_timeline_t *timeline; /* nullptr if all packets are in one minute. */
} flow_event_t;

typedef void flow_event_fn(void *context, const flow_event_t *event);
