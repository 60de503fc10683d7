/* The 248 discriminators of Moore, Zuev and Crogan, in the published order. */
#pragma once

#include "feature/registry.h"

/** This feature depends on other flows: the registry returns FEATURE_MISSING, and the feature table writer
 * sets it. */
#define MOORE_SINCE_LAST_CONNECTION "m209_time_since_last_connection"

extern const feature_set_t moore_features;
