/* PNTC-SE-DM: one tree per shard, accuracy and diversity pruning, and calibration of the pruned ensemble. */
#pragma once

#include "learn/context.h"
#include "learn/ensemble/calibrate.h"
#include "learn/ensemble/prune.h"
#include "learn/evaluation/confusion.h"
#include "learn/evaluation/interval.h"
#include "learn/task.h"

typedef struct {
    column_selection_t selection;
    GPtrArray *replies;
    task_tree_reply_t *trees;
    prune_result_t pruning;
    calibration_t calibration;
    float application_threshold;
} forest_t;

/** Call forest_clear even after a failure. selection->columns must outlive `forest`. */
int forest_grow(training_context_t *context, const column_selection_t *selection, forest_t *forest,
                ntc_error_t *err);
/** Prunes and calibrates, using only validation samples. For `counts`, see prune_parameters_t. */
int forest_prune(const training_context_t *context, forest_t *forest, const size_t *counts, ntc_error_t *err);
void forest_clear(forest_t *forest);

typedef struct {
    confusion_matrix_t confusion;
    double confident_count, confident_correct_count;
    double application_count, application_correct_count; /* Rows for which an application is predicted. */
    calibration_bin_t *sets;                             /* options->test_set_count entries. */
    group_score_t *groups;                               /* By group id. */
    size_t group_count;
} forest_test_result_t;

/** Returns an empty result for the groups of `samples`, without `sets`. */
forest_test_result_t forest_new_test_result(size_t class_count, const samples_t *samples);
void forest_add_test_row(forest_test_result_t *result, uint32_t group, size_t true_class, size_t predicted,
                         bool is_confident);
void forest_clear_test_result(forest_test_result_t *result);

/** Evaluates each variant of a PHASE_EVALUATION forest on the test rows. */
void forest_test(const training_context_t *context, const forest_t *forest,
                 forest_test_result_t results[VARIANT_COUNT]);
void forest_clear_test_results(forest_test_result_t results[VARIANT_COUNT]);

/** Returns whether the model sets rejects_contradictions for `column`; see model.proto. */
bool forest_column_rejects_contradictions(const training_context_t *context, size_t column);

/** Builds a model from the trees that remain after pruning. */
int forest_build_model(const training_context_t *context, const forest_t *forest, const char *report,
                       model_t **out, ntc_error_t *err);
