/* Retraining on a site's flows. The active model's base ensemble is unchanged. Labels train a new override
 * ensemble (label_learner.h), and server names a new service ensemble (service_learner.h). An ensemble with
 * nothing to learn from is copied from the active model. So is the service ensemble, if there are labels and
 * the new one fails the promotion gate.
 *
 * The report is that of train.h for the override ensemble, whose class UNKNOWN is the fallback, or the active
 * model's if no override ensemble was trained. It has two more members. `services` is described in
 * service_learner.h, and `site` has:
 *   no_worse, reason       whether the candidate passes the promotion gate, and why
 *   gate                   the groups that the gate compared; see promotion_gate.h
 *   labelled, unlabelled   the counts of flows read
 *   stored_until           the Unix time at which the newest of them was stored
 *   classes                [{class, flows, new}]: the trained classes; flows is 0 for a class that is
 *                          trained only on the replay buffer
 *   not_learned            [{class, cause, has_rule}]: cause is "inseparable" or "too_few_flows"
 *   overruled              [{application, was, now}]: the applications that the labels rename
 *   comparison             {flows, candidate_accuracy, active_accuracy, kept}, or null without labelled test
 *                          flows; `kept` is the fraction of other test rows that keep their class */
#pragma once

#include "learn/retrain/flow_reservoir.h"
#include "learn/retrain/service_learner.h"

/** The maximum numbers of flows to read from a store. */
enum {
    RETRAIN_MAX_LABELLED_PER_CLASS = 200000,
    RETRAIN_MAX_UNLABELLED = 20000,
};

typedef struct retrainer retrainer_t;

/** Acquires a reference to `active_model`. Fails if the daemon cannot classify flows with it. */
int retrainer_new(model_t *active_model, retrainer_t **out, ntc_error_t *err);
void retrainer_free(retrainer_t *retrainer); /* Accepts nullptr. */

/* The order of these calls must be deterministic. */

/** Adds a flow with its packet summaries, labelled or not, for the override ensemble. */
int retrainer_add_flow(retrainer_t *retrainer, const site_flow_t *flow, ntc_error_t *err);
/** Adds a flow for the service ensemble; see service_learner_add_flow. */
void retrainer_add_named_flow(retrainer_t *retrainer, const flow_t *flow, const char *service,
                              int64_t stored_s);
/** Removes the class `name` from the override ensemble. Call it after adding the flows. Fails if that
 * ensemble has no such class, or if flows have that label.
 */
int retrainer_forget_class(retrainer_t *retrainer, const char *name, ntc_error_t *err);

typedef struct {
    model_t *model;
    bool passes_gate;
    char *reason; /* Release with g_free. */
} retrain_result_t;

/** Call once. Returns NTC_ENOTFOUND if there is nothing to learn or to forget. */
int retrainer_train(retrainer_t *retrainer, stage_trainer_t *trainer, retrain_result_t *result,
                    ntc_error_t *err);
