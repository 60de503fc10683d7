/* Trains the service ensemble, with the services of named flows as labels. */
#pragma once

#include "learn/evaluation/promotion_gate.h"
#include "learn/retrain/stage_training.h"

enum {
    SERVICE_LEARNER_MIN_FLOWS = 20,
    SERVICE_LEARNER_MAX_FLOWS = 1000000 /* The newest named flows to read from a store. */
};

typedef struct service_learner service_learner_t;

service_learner_t *service_learner_new(void);
void service_learner_free(service_learner_t *learner);

/** `service` must come from the flow's server name. Ignores a flow whose name is hidden or that has no
 * message sizes. `stored_s` is the Unix time at which the flow was stored. */
void service_learner_add_flow(service_learner_t *learner, const flow_t *flow, const char *service,
                              int64_t stored_s);

/** Call once. Leaves `out` empty if there are too few named flows. */
int service_learner_train(service_learner_t *learner, stage_trainer_t *trainer, stage_result_t *out,
                          ntc_error_t *err);

/** Adds the test flows to `gate`. Returns the report member `services`:
 *   flows, services    the named flows read, and the services trained on
 *   test               {flows, recall, precision}, on the most recent flows, which were held out
 *   by_service         [{service, flows, test_flows, correct}], by descending traffic
 *   training           the members of train.h that describe the search and the pruning */
json_t *service_learner_evaluate(const service_learner_t *learner, const gate_models_t *models,
                                 const model_t *trained, promotion_gate_t *gate);
