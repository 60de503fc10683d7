/* A result of name extraction. The preprocessor attaches a list of them to the packet that completed the
 * message, and the meter applies it. */
#pragma once

#include "dissect/name_handler.h"

typedef struct name_event {
    struct name_event *next;
    dissect_result_t result; /* Its name and addresses are part of this allocation. */
} name_event_t;

/** Copies `result` to a new event. */
name_event_t *name_event_new(const dissect_result_t *result);
/** Frees a list of events. Accepts nullptr. */
void name_event_free_list(name_event_t *events);
