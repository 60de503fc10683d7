/* Features of the first payload bytes of a flow, computed from the summaries of flow/payload_summary.h. */
#pragma once

#include "feature/registry.h"

extern const feature_set_t payload_features;
