/* Maps the application names of Zeek and Suricata to applications and classes. */
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct application_map application_map_t;

/** Loads the names in etc/applications.csv, overridden by the CSV file at `path` unless `path` is nullptr.
 * The columns are `application` and `label`. An application may be qualified by a server port, as in tls/993;
 * the label "-" excludes it. */
int application_map_load(const char *path, application_map_t **out, ntc_error_t *err);
void application_map_free(application_map_t *map); /* Accepts nullptr. */

/** The map owns the strings. */
typedef struct {
    const char *class_name;  /* "" if the application is excluded; nullptr if no name is mapped. */
    const char *application; /* As in etc/applications.csv; nullptr for a name that only the user mapped. */
} application_mapping_t;

/** `applications` is a comma-separated list of names; the one with the highest priority is used. */
application_mapping_t application_map_find(const application_map_t *map, const char *applications,
                                           uint16_t server_port);
