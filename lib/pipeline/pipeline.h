/* The path from frames to stored rows, for both capture files and live capture. The calling thread runs the
 * flow meter; a worker thread classifies flows in batches and enqueues their rows. Each capture thread has
 * its own pipeline. */
#pragma once

#include "flow/capture_reader.h"
#include "model/model.h"
#include "record/sink.h"
#include "taxonomy/service_catalog.h"

typedef struct {
    flow_settings_t settings;
    model_t *model, *shadow; /* The pipeline adds a reference to each. `shadow` may be nullptr. */
    sink_list_t sinks;       /* They must stay open until the pipeline has ended its last flow. */
    /* Interface name for live capture. Open flows are then written when their packet window is full, and two
     * seconds after any later packet. nullptr for capture files, whose flows are written once, when they
     * end. */
    const char *interface;
    dns_cache_t *dns_cache; /* Shared by all pipelines of a daemon. If nullptr, the pipeline has its own. */
    service_catalog_t *catalog; /* It must outlive the pipeline. With nullptr, no services are resolved. */
} pipeline_options_t;

typedef struct pipeline pipeline_t; /* Not thread-safe, except for pipeline_get_stats. */

int pipeline_new(const pipeline_options_t *options, pipeline_t **out, ntc_error_t *err);
void pipeline_free(pipeline_t *pipeline); /* Accepts nullptr. Call pipeline_end_all_flows first. */

/** Swaps the models used for all later predictions; existing final predictions are unchanged. On failure the
 * pipeline is unchanged. Cannot fail for models that passed the classifier's compatibility check. */
int pipeline_set_models(pipeline_t *pipeline, model_t *model, model_t *shadow, ntc_error_t *err);
/** Applies all settings except max_flows. */
void pipeline_configure(pipeline_t *pipeline, const flow_settings_t *settings);

void pipeline_add_frame(pipeline_t *pipeline, const frame_t *frame);
/** Processes the buffered frames. Call after each burst of frames, to bound latency. */
void pipeline_flush(pipeline_t *pipeline);
/** Advances the flow timers to the wall-clock time now_ns, and flushes. Call about every 100 ms while no
 * frames arrive. */
void pipeline_tick(pipeline_t *pipeline, int64_t now_ns);
/** Ends all open flows with `reason`, and blocks until their rows are in the store's queue. More frames may
 * be added afterwards. */
void pipeline_end_all_flows(pipeline_t *pipeline, flow_end_reason_t reason);

/** Fails if the store has rejected rows, which never happens in live mode. */
int pipeline_check_error(pipeline_t *pipeline, ntc_error_t *err);
/** Reads all capture files of `reader` into the pipeline, then ends the open flows. */
int pipeline_read_captures(pipeline_t *pipeline, capture_reader_t *reader, ntc_error_t *err);

typedef struct {
    counters_t counters;
    uint64_t open_flows;
    uint64_t classified_flows, unknown_flows; /* Ended flows, and those classified as UNKNOWN. */
    uint64_t shadow_classified_flows,
        shadow_disagreements; /* Ended flows with a shadow prediction; those where it differs. */
} pipeline_stats_t;

/** Thread-safe. Copies the statistics as of the last flush, tick or pipeline_end_all_flows. */
void pipeline_get_stats(pipeline_t *pipeline, pipeline_stats_t *out);
