/* Removes background traffic from captures that have one label for the whole file. Such a capture also holds
 * the name resolution, discovery and control traffic of its hosts, which is not of the labelled class.
 *
 * A class with nothing but such traffic, such as DNS, keeps it. That is known only after all captures were
 * read, so the caller iterates over them BACKGROUND_PASS_COUNT times. */
#pragma once

#include "label/label_set.h"

enum {
    BACKGROUND_PASS_COUNT = 2
};

typedef enum {
    BACKGROUND_NONE,
    BACKGROUND_NO_PAYLOAD,
    BACKGROUND_DNS,
    BACKGROUND_DISCOVERY,
    BACKGROUND_CONTROL,
    BACKGROUND_KIND_COUNT
} background_kind_t;

background_kind_t background_classify_flow(const flow_t *flow);

typedef struct background_filter background_filter_t;

/** `labels` must outlive the filter. If it is nullptr, the filter drops nothing. */
background_filter_t *background_filter_new(const label_set_t *labels);
void background_filter_free(background_filter_t *filter); /* Accepts nullptr. */

/** Returns whether to read `capture`, a canonical path, in `pass`. */
bool background_filter_begin_capture(background_filter_t *filter, const char *capture, unsigned pass);
/** Counts `flow` of the current capture, and returns whether to omit it. */
bool background_filter_drop_flow(background_filter_t *filter, const flow_t *flow);
/** Logs the number of dropped flows of each kind. */
void background_filter_log_counts(const background_filter_t *filter);
