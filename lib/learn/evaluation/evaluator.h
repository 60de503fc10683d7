/* Scores finished models on labelled samples: one saved model, or the model of each cross-validation fold.
 *
 * A report is a JSON object with the members test, by_class and confusion of learn/train.h. Cross-validation
 * computes those from the out-of-fold predictions of all rows, and adds:
 *   cross_validation  {folds: [the `test` object of each fold], accuracy: {mean, sd}, macro_f1: {mean, sd}}
 */
#pragma once

#include <jansson.h>

#include "learn/train.h"

/** Scores `model` on all rows. Columns are matched by name, and classes by name in any letter case. */
int evaluator_score_model(const model_t *model, const samples_t *samples, json_t **report, ntc_error_t *err);

/** Divides the groups among `fold_count` folds, stratified by class. Runs the entire training, including
 * feature selection, once for each fold without that fold's rows. */
int evaluator_cross_validate(const samples_t *samples, const learn_options_t *options,
                             const worker_pool_t *pool, uint32_t fold_count, json_t **report,
                             ntc_error_t *err);
