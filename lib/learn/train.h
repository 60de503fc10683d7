/* Training: FSMS selects the features, then PNTC-SE-DM grows and prunes the ensemble. The published method
 * and the default method differ only in their options.
 *
 * The training report, stored in the model, is a JSON object:
 *   method        "default" or "paper"
 *   seed, window
 *   rows          {train, validation, test}; validation rows are a subset of the training rows
 *   groups        {train, test}
 *   test_source   "given", "set aside" (holdout), or "none" if there are too few groups
 *   refitted      true if the final trees were regrown with the test rows, after evaluation
 *   classes       [name]
 *   columns       the number of input columns
 *   filter        [{feature, score}]: the candidates that passed the Fisher filter, best first
 *   search        [{feature, score, candidates, kept}]: one entry per round; a feature family has a
 *                 name such as client_shape_*
 *   features      [name], in selection order
 *   trees         the tree count after pruning
 *   pruning       {grown, after_accuracy_cut, after_diversity_cut, lambda, mean_disagreement}
 *   sure_support  the reject threshold: a lower vote fraction is predicted as UNKNOWN
 *   test          {rows, groups, accuracy, accuracy_interval: [low, high], macro_f1, answered (coverage),
 *                 answered_accuracy}, and if a class has several applications also
 *                 {application_recall, application_precision}
 *   variants      {pntc, pntc_se, pntc_se_dm}, each {trees, accuracy, macro_f1}, and with
 *                 test_set_count > 1 also sets: [accuracy]
 *   by_class      [{class, rows, precision, recall, f1}]
 *   confusion     {classes: [name], rows: [[count]]}: rows are true classes, columns are predictions
 *   curve         with options.curve: [{features, accuracy, macro_f1}] for each prefix of the search
 * Without test rows, `test` and the variants' metrics are null, and by_class and confusion are empty. */
#pragma once

#include "learn/data/samples.h"
#include "learn/hyperparameters.h"
#include "learn/pool.h"
#include "model/model.h"

enum {
    LEARN_MAX_TREES = 4096
};

typedef struct {
    uint64_t seed;
    bool paper; /* Set by learn_get_default_options, with matching hyperparameters. */
    hyperparameters_t hyperparameters;
    uint32_t window; /* Payload packets used to compute the features; FLOW_WINDOW_ALL for entire flows. */

    uint32_t filter_limit; /* Maximum candidates that pass the Fisher filter (m in the paper). */
    uint32_t max_features; /* Maximum features that the forward search selects. */
    double alpha;          /* Largest score decrease that the forward search tolerates. */
    uint32_t shard_count;  /* One tree is grown per shard. */
    double lambda;         /* Accuracy that a tree must exceed. Negative: the method's default. */
    bool construct_ratios; /* Add the candidates of selection/ratio_features.h. */
    bool all_features;     /* Skip feature selection and use every column. */

    /* Also train the final trees on caller-supplied test rows. The default method always refits on the
     * groups that it held out itself. */
    bool refit;
    bool curve;              /* Also grow and test an ensemble for each feature count. */
    uint32_t test_set_count; /* Also score the variants on this many disjoint subsets of the test groups. */

    /* If not nullptr, the result is this model's base ensemble with the new ensemble as its override; rows
     * labelled CLASS_UNKNOWN train the override to fall back to the base. If nullptr, that label is an error.
     */
    const model_t *base_model;
    /* If not nullptr, receives the model that the report's metrics describe, before any refit. The caller
     * releases it even if training then fails. */
    model_t **evaluation_model;

    unsigned thread_count; /* For building the dataset; does not affect the model. */
    /** May be nullptr. Returning false cancels the training, which then fails with -ECANCELED. */
    bool (*progress)(void *context, const char *stage, uint64_t completed, uint64_t total);
    void *progress_context;
} learn_options_t;

learn_options_t learn_get_default_options(bool paper);

#define LEARN_STAGES(X)   \
    X(DATASET, "dataset") \
    X(FILTER, "filter")   \
    X(SEARCH, "search")   \
    X(GROW, "grow")       \
    X(PRUNE, "prune")     \
    X(TEST, "test")       \
    X(REFIT, "refit")

#define AS_STAGE(name, text) LEARN_##name,
typedef enum {
    LEARN_STAGES(AS_STAGE) LEARN_STAGE_COUNT
} learn_stage_t;
#undef AS_STAGE

const char *learn_get_stage_name(learn_stage_t stage);

/** Not stored in the model, which must be byte-identical on every run. */
typedef struct {
    double seconds[LEARN_STAGE_COUNT];
    uint64_t task_counts[LEARN_STAGE_COUNT];
    uint64_t dataset_bytes;
} learn_timings_t;

/** Deterministic: the same `samples` and `options` give the same model with any `pool`. `timings` may be
 * nullptr. */
int learn_train_model(const samples_t *samples, const learn_options_t *options, const worker_pool_t *pool,
                      model_t **out, learn_timings_t *timings, ntc_error_t *err);
