/* The entry point that ntc-train and ntc-train-mpi share, after parsing options and creating a pool. */
#pragma once

#include <jansson.h>

#include "daemon/trainer/options.h"
#include "daemon/trainer/progress_reporter.h"
#include "learn/retrain/replay_buffer.h"

/** The inputs and results of one training run. */
typedef struct {
    const trainer_options_t *options;
    const worker_pool_t *pool;
    progress_reporter_t *reporter;
    learn_options_t learn; /* A copy of options->learn with the progress callback and thread count set. */

    /* Results. */
    model_t *model;     /* With --evaluate, the model that was loaded. */
    json_t *evaluation; /* The report of --evaluate or --cross-validate. */
    learn_timings_t timings;
} training_run_t;

int run_trainer(const char *program, const trainer_options_t *options, const worker_pool_t *pool,
                ntc_error_t *err);

/** Train on the input of --labels, --table and --db respectively. Defined in input/. */
int train_from_labels(training_run_t *training, ntc_error_t *err);
int train_from_table(training_run_t *training, ntc_error_t *err);
int train_from_store(training_run_t *training, ntc_error_t *err);

/** Trains a model from scratch and attaches the replay buffer that retraining needs. */
int train_from_samples(training_run_t *training, const samples_t *samples, ntc_error_t *err);
/** Does what the options request with `samples`: evaluation, cross-validation or training. */
int process_samples(training_run_t *training, const samples_t *samples, ntc_error_t *err);
