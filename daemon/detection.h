/* Connects the attack detector to the store, the log and export.json, for live capture and for files. */
#pragma once

#include "detect/detector.h"
#include "export/exporter.h"
#include "store/write/store.h"

typedef struct detection detection_t;

/** on_backfill, which may be nullptr, is called on the store's thread for each stored row that becomes
 * ATTACK. */
int detection_new(store_t *store, exporter_t *exporter, flow_visit_fn *on_backfill, void *context,
                  detection_t **out, ntc_error_t *err);
void detection_free(detection_t *detection); /* Call it after store_close. Accepts nullptr. */

/* See detect/detector.h for the order of these sinks. Both return nullptr if `detection` is nullptr. */
record_sink_t *detection_get_labelling_sink(detection_t *detection);
record_sink_t *detection_get_observing_sink(detection_t *detection);

/** Queues the changes to events. Call it periodically, and before store_close. Accepts nullptr. */
void detection_flush(detection_t *detection);
