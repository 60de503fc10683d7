/* The start time of the latest flow of each address pair, for the only feature that depends on other
 * flows. */
#pragma once

#include "flow/flow_event.h"

/** A pair is retained until at least this many other pairs have started a flow. */
enum {
    HOST_PAIR_HISTORY_CAPACITY = 1000000
};

typedef struct host_pair_history host_pair_history_t;

host_pair_history_t *host_pair_history_new(void);
void host_pair_history_free(host_pair_history_t *history); /* Accepts nullptr. */

/** Call when each flow opens, because flows do not end in start order. */
void host_pair_history_add_flow(host_pair_history_t *history, const flow_event_t *event);
/** Returns the seconds from the start of the pair's previous flow to the start of event->flow, or
 * FEATURE_MISSING. */
double host_pair_history_get_interval(const host_pair_history_t *history, const flow_event_t *event);
