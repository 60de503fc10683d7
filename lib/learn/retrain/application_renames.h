/* Finds the applications that a site's labels rename as a whole, as when NTP is labelled TIME. Every other
 * label applies only to flows like its own.
 *
 * A label renames an application if it covers most of the site's servers of that application, these are at
 * least three, and it is not a rule that names a host or a domain. All servers of one service count as one. A
 * class of the override ensemble that has no labels left is renamed by any label that covers most of its
 * servers on a port. */
#pragma once

#include <jansson.h>

#include "learn/retrain/flow_reservoir.h"

/** An application as a model names it. The names are results of g_intern_string. */
typedef struct {
    const char *class_name; /* nullptr if the model is not confident. */
    const char *name;       /* If nullptr, the class and port_key identify the application. */
    uint32_t port_key;      /* The value of the feature "service"; 0 if there is none. */
} application_key_t;

typedef struct application_renames application_renames_t;

application_renames_t *application_renames_new(void);
void application_renames_free(application_renames_t *renames); /* Accepts nullptr. */

/** Counts `flow`, labelled or not. `is_orphaned` is set if `key` is of an override class that has no labels.
 */
void application_renames_add_flow(application_renames_t *renames, application_key_t key,
                                  const site_flow_t *flow, bool is_orphaned);
/** Returns a flow whose label renames the application, or nullptr. Call it after adding all flows. */
const site_flow_t *application_renames_find(const application_renames_t *renames, application_key_t key);

/** Returns [{application, was, now}], without the labels in `excluded_classes`. */
json_t *application_renames_to_json(const application_renames_t *renames, GHashTable *excluded_classes);
