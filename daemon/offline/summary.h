/* The summary that `ntcd -r` prints: totals by class, and the top services and server names. */
#pragma once

#include "record/sink.h"

typedef struct run_summary run_summary_t;

run_summary_t *run_summary_new(void);
void run_summary_free(run_summary_t *summary); /* Accepts nullptr. */

/** Returns the sink that adds ended flows to the totals, for one pipeline. It must follow the store, which
 * applies the rules. */
record_sink_t *run_summary_get_sink(run_summary_t *summary);

/** A flow_visit_fn that moves a flow, which the sink has counted, to the class ATTACK. Thread-safe. */
int run_summary_move_to_attack(const flow_record_t *record, void *context, ntc_error_t *err);

/** Prints the tables to standard output. */
void run_summary_print(const run_summary_t *summary);
