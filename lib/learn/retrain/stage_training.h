/* What the two stages of retraining, the override ensemble and the service ensemble, have in common. */
#pragma once

#include "flow/flow.h"
#include "learn/train.h"

typedef struct {
    learn_options_t options;
    const worker_pool_t *pool;
    learn_timings_t timings; /* The sum over all calls of stage_train. */
} stage_trainer_t;

typedef struct {
    model_t *evaluation; /* Trained without the test rows. */
    model_t *final;      /* Trained on all rows. */
} stage_result_t;

/** The models that the promotion gate compares. */
typedef struct {
    model_t *active;
    stage_result_t candidate;
    int64_t active_cutoff_s; /* The active model may have been trained on flows stored up to this time. */
} gate_models_t;

/** Replaces the contents of `out`. `options` is a changed copy of trainer->options. The reject threshold of
 * the new ensemble is at least `min_reject_threshold`. */
int stage_train(stage_trainer_t *trainer, const samples_t *samples, learn_options_t options,
                float min_reject_threshold, stage_result_t *out, ntc_error_t *err);
void stage_result_clear(stage_result_t *result);
