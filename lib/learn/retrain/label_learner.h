/* Trains the override ensemble on a site's labels; see retraining_set.h. A new class that the ensemble cannot
 * separate from other traffic is left out, and the ensemble is trained again without it. */
#pragma once

#include "learn/evaluation/promotion_gate.h"
#include "learn/retrain/flow_reservoir.h"
#include "learn/retrain/stage_training.h"

typedef struct {
    flow_reservoir_t *reservoir;
    GHashTable *forgotten; /* Interned names of the override classes to remove. */
    model_t *active;
    int64_t active_cutoff_s; /* The active model may have been trained on flows stored up to this time. */
} label_learner_input_t;

/** Sets *out to the base ensemble with the new override ensemble, if any class needs one, and adds the test
 * rows to `gate`. Sets the members classes, overruled and not_learned of `site_report`; see retrain.h. */
int label_learner_train(const label_learner_input_t *input, stage_trainer_t *trainer, promotion_gate_t *gate,
                        model_t **out, json_t *site_report, ntc_error_t *err);
