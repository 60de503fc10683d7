/* The feature registry. Each feature is a pure function of a flow's observation window; training and
 * inference use the same code. */
#pragma once

#include <float.h>
#include <stddef.h>

#include "flow/flow.h"

/** The value of a feature that was not observed. Finite, and less than every observed value. */
constexpr double FEATURE_MISSING = -DBL_MAX;

typedef enum {
    FEATURE_NUMERIC,
    FEATURE_BOOLEAN,     /* 1 or 0. */
    FEATURE_CATEGORICAL, /* An unordered integer identifier below 2^53, such as a port. */
} feature_kind_t;

enum {
    FEATURE_USES_PORT = 1 << 0,    /* Misleading when a service runs on a non-standard port. */
    FEATURE_USES_PAYLOAD = 1 << 1, /* Missing when only headers are captured. */
    FEATURE_EXPORT_ONLY = 1 << 2, /* Written to feature tables, but not allowed in a model that ntcd loads. */
    FEATURE_NETWORK_INVARIANT = 1 << 3, /* Independent of the network path and the TCP stack. */
    FEATURE_IDENTIFIES_PROTOCOL =
        1 << 4, /* Categorical; unrelated protocols rarely have a value in common. */
};

/** The unit of a categorical value encoded as 2 * number + (1 if UDP). */
#define FEATURE_UNIT_TRANSPORT_KEY "transport key"

typedef struct {
    const char *name, *unit, *description;
    feature_kind_t kind;
    unsigned flags;
    unsigned cost; /* 0: a few instructions, 1: one pass over the packet summaries, 2: much more. */
} feature_info_t;

size_t feature_get_count(void);
const feature_info_t *feature_get_info(size_t index);
/** Returns the index of the feature called `name`, or -1. */
int feature_find(const char *name);

/** Computes a selected list of features. Not thread-safe: it owns scratch buffers. */
typedef struct feature_plan feature_plan_t;

feature_plan_t *feature_plan_new(const int *indexes, size_t count);
/** Creates a plan for all features, in registry order. */
feature_plan_t *feature_plan_new_all(void);
void feature_plan_free(feature_plan_t *plan); /* Accepts nullptr. */
/** Sets values[i] to the value of feature indexes[i]: finite, or FEATURE_MISSING. */
void feature_plan_compute(feature_plan_t *plan, const flow_t *flow, double *values);
