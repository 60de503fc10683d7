/* Drift detection: compares the newest flows with a baseline, the older half of the flows that the same
 * model classified, so retraining resets it. The baseline is divided into windows, and only a change well
 * above the variation between them is drift; this excludes daily cycles. */
#pragma once

#include "ctl/context.h"

enum {
    DRIFT_MIN_FLOWS = 200
};

typedef struct {
    bool is_measured; /* False with fewer than DRIFT_MIN_FLOWS flows, or under an hour of them. */
    double baseline_unknown_fraction, recent_unknown_fraction;
    bool has_unknown_drift;
    size_t input_count, drifted_input_count;
    bool has_input_drift;
    char max_drift_input[MODEL_MAX_NAME + 1]; /* The name of the input with the largest drift. */
} drift_t;

int drift_measure(command_context_t *context, drift_t *out);
