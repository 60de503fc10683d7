/* Health checks on the conditions that make predictions unreliable. Each check is a function and a row of
 * the table in checks.c. */
#pragma once

#include "ctl/context.h"

typedef enum {
    CHECK_OK,
    CHECK_FINDING,
    CHECK_SKIPPED
} check_outcome_t;

typedef struct {
    const char *name;
    check_outcome_t outcome;
    char detail[512];
    const char *advice; /* nullptr unless outcome is CHECK_FINDING. */
} check_result_t;

/** Runs all checks and sets *out to an array of check_result_t (g_array_unref). Call
 * context_load_status_and_db first. */
int checks_run(command_context_t *context, GArray **out);
