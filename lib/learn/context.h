/* The coordinator's state for one training run, shared by all training stages. */
#pragma once

#include "learn/data/bins.h"
#include "learn/data/target_encoding.h"
#include "learn/selection/ratio_features.h"

/** How a column's values map to bins. The model applies the same mapping at inference. */
typedef struct {
    bin_edges_t edges;
    bool is_nonconstant;
    target_encoding_table_t target_encodings[PHASE_COUNT];
} column_encoding_t;

typedef struct {
    const samples_t *samples;
    const learn_options_t *options;
    const worker_pool_t *pool;
    data_split_t data_split;
    ratio_features_t ratios;      /* Its view is `samples`. */
    column_encoding_t *encodings; /* One per column. */
    const dataset_t *dataset;

    learn_stage_t stage;
    int64_t stage_start_ns;
    learn_timings_t timings;
} training_context_t;

/** Builds the dataset in memory allocated by context->pool, and seals it. */
int dataset_build(training_context_t *context, ntc_error_t *err);

/** Adds the elapsed time to the current stage's timing, and starts `stage`. */
void training_context_enter_stage(training_context_t *context, learn_stage_t stage);

/** Calls the progress callback for the current stage. Returns -ECANCELED if the callback returns false. */
int training_context_report_progress(const training_context_t *context, uint64_t completed, uint64_t total,
                                     ntc_error_t *err);

/** Runs `requests` (GBytes) on the pool. `replies` are in request order and aligned for any type. For
 * progress reporting, this batch is number `step` (from 0) of the stage's expected `step_count`. */
int training_context_run_tasks(training_context_t *context, const GPtrArray *requests, size_t step,
                               size_t step_count, GPtrArray **replies, ntc_error_t *err);

static inline GPtrArray *bytes_list_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
}

static inline const void *bytes_list_get_data(const GPtrArray *list, size_t index)
{
    return g_bytes_get_data(list->pdata[index], nullptr);
}

void training_context_clear(training_context_t *context);
