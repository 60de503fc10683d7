/* Converts labelled flows to training rows, with every feature that a model in the daemon may use. */
#pragma once

#include "learn/data/samples.h"

typedef struct {
    samples_t *samples;
    feature_plan_t *plan;
    double *values;
} flow_samples_t;

/** Call flow_samples_clear even after a failure. */
int flow_samples_init(flow_samples_t *flow_samples, ntc_error_t *err);
void flow_samples_clear(flow_samples_t *flow_samples);

/** Computes the features of `flow` and adds a row. Sets the row's kind, and its group if sample->group is
 * nullptr. */
int flow_samples_add(flow_samples_t *flow_samples, const flow_t *flow, const sample_t *sample,
                     ntc_error_t *err);
