/* Classifies flows by binding a model to the feature registry. Not thread-safe: it owns scratch buffers.
 * Flows must have been recorded with the model's window. */
#pragma once

#include "flow/flow.h"
#include "model/model.h"

typedef struct classifier classifier_t;

/** Fails if `model` uses a feature that ntcd cannot compute for classification; `err` names the feature and
 * the reason. */
int classifier_check_model(const model_t *model, ntc_error_t *err);

/** Calls classifier_check_model, and acquires a reference to `model`. */
int classifier_new(model_t *model, classifier_t **out, ntc_error_t *err);
void classifier_free(classifier_t *classifier); /* Accepts nullptr. */
model_t *classifier_get_model(const classifier_t *classifier);

/** Accepts any `count`, but batches of 64 or more are much faster. */
void classifier_classify(classifier_t *classifier, const flow_t *const *flows, size_t count,
                         prediction_t *predictions);
void classifier_explain(classifier_t *classifier, const flow_t *flow, model_explanation_t *explanation);

flow_kind_t flow_get_kind(const flow_t *flow);
