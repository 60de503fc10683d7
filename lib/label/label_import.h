/* An import, resolved to row ids: what ntcctl sends to the daemon after it has matched a file of labels. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    const char *file; /* For display only; the daemon never opens it. */
    const char *const *classes;
    size_t class_count;
    const int64_t *flow_ids;       /* Ascending. */
    const uint32_t *class_indexes; /* For each flow, an index into `classes`. */
    size_t flow_count;
    /* May be nullptr. Parallel to `classes`, which repeats a class for each of its applications. "" means
     * none. */
    const char *const *applications;
} label_import_t;
