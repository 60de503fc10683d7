/* Registry internals: a feature is defined by its metadata, a compute function and that function's
 * arguments. */
#pragma once

#include "feature/feature.h"

typedef struct feature_context feature_context_t;

/** Extends SIDE_CLIENT and SIDE_SERVER: SIDE_BOTH selects the packets of both directions. */
enum {
    SIDE_BOTH = SIDE_COUNT,
    SIDE_SELECTOR_COUNT
};

/** `side` and `arg` come from the feature_definition_t, so one function computes a family of features. */
typedef double feature_fn(feature_context_t *context, unsigned side, unsigned arg);

typedef struct {
    feature_info_t info;
    feature_fn *compute;
    unsigned side, arg;
} feature_definition_t;

typedef struct {
    const feature_definition_t *definitions;
    size_t count;
} feature_set_t;
