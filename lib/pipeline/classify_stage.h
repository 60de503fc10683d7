/* Classifies batches of flow events, builds their records and writes them to the sinks. */
#pragma once

#include "flow/flow_event.h"
#include "model/model.h"
#include "pipeline/pipeline.h"
#include "record/direction.h"

enum {
    FLOW_BATCH_CAPACITY = 256
};

/** The classifiers of the active model and of the optional shadow model. */
typedef struct model_set model_set_t;

int model_set_new(model_t *active, model_t *shadow, model_set_t **out, ntc_error_t *err);
void model_set_free(model_set_t *models); /* Accepts nullptr. */

/** A copy of one flow event. */
typedef struct {
    flow_t flow;
    symbol_t source;
    uint32_t slot;
    bool is_update, has_new_summaries, may_continue, inherits_prediction; /* See flow_event_t. */
    const char *timeline;
} flow_batch_entry_t;

typedef struct {
    model_set_t *models; /* If not nullptr, the stage takes ownership and swaps to them before this batch. */
    size_t count;
    flow_batch_entry_t entries[FLOW_BATCH_CAPACITY];
    GArray *packet_summaries; /* Those of all entries, in entry order. */
    GStringChunk *strings;    /* The server names and timelines of the entries. */
    const operand_list_t *local_networks;
} flow_batch_t;

/** Not thread-safe. It must receive every event of one meter, in order. */
typedef struct classify_stage classify_stage_t;

classify_stage_t *classify_stage_new(const pipeline_options_t *options);
void classify_stage_free(classify_stage_t *stage); /* Accepts nullptr. */

/** Empties the batch. Returns the error of a sink, if any. */
int classify_stage_process_batch(classify_stage_t *stage, flow_batch_t *batch);

/** Sets the members of `stats` that count predictions. */
void classify_stage_get_stats(const classify_stage_t *stage, pipeline_stats_t *stats);
