/* Scores a model's service ensemble on the newest flows whose server name is visible. */
#pragma once

#include "ctl/context.h"

typedef struct {
    size_t flow_count, answer_count, correct_count;
} service_score_t;

/** Uses the newest flows that match `filter`. Leaves `out` zero if `model` has no service ensemble. */
int service_score_measure(command_context_t *context, const model_t *model, const flow_filter_t *filter,
                          service_score_t *out);
