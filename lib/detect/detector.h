/* Detects scans, floods and password guessing across the flow records of all pipelines, on packet time and in
 * fixed memory. All functions are thread-safe.
 *
 * It is two sinks. The labelling sink comes before the store, and gives the flows of known events the class
 * ATTACK. The observing sink comes after it, where users' rules have been applied, because a flow that a rule
 * labels is no evidence. */
#pragma once

#include "detect/event.h"
#include "record/sink.h"

typedef struct detector detector_t;

typedef struct {
    int64_t last_event_id; /* New events have higher ids. */
    /** Receives the events that were raised or changed; they are valid during the call. Every row that an
     * event's backfill must label has reached the store by then. It must not block or call the detector. */
    void (*on_events)(void *context, const event_t *events, size_t count);
    void *context;
} detector_options_t;

detector_t *detector_new(const detector_options_t *options);
void detector_free(detector_t *detector); /* Accepts nullptr. */

record_sink_t *detector_get_labelling_sink(detector_t *detector);
record_sink_t *detector_get_observing_sink(detector_t *detector);

/** Confirms suspected scans, and reports the events that have changed. Call it periodically, and after the
 * last record. */
void detector_flush(detector_t *detector);
