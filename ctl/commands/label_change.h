/* Makes a change to the labels: through the daemon, or directly in a database that no daemon uses. */
#pragma once

#include "ctl/context.h"

/** Exactly one of the three groups is set. */
typedef struct {
    const char *added_class; /* With flow_id, or with filter and after_id. */
    int64_t flow_id;
    const flow_filter_t *filter;
    int64_t after_id;

    const char *removed_class; /* Or removed_id. */
    int64_t removed_id;

    const label_import_t *import;
} label_change_t;

/** Returns when the stored flows have their new labels. */
int label_change_apply(command_context_t *context, const label_change_t *change, label_add_result_t *out);
