/* Internal to lib/store: limits the number of flows that rules label. Retention never deletes a labelled
 * flow, so a rule that matches a busy server would eventually fill the database. All rules therefore draw on
 * one capacity, and a rule stops labelling new flows when its count reaches the unused capacity. A single
 * rule thus gets half of the capacity, and some always remains for the next rule.
 *
 * Imports may use what the rules leave of 5/4 of the capacity. Beyond that, the oldest flows lose their
 * imported labels. */
#pragma once

#include "store/db/sql.h"

enum {
    QUOTA_MIN_FLOWS = 1000 /* Minimum quota of a rule, regardless of the unused capacity. */
};

/** Used only by the writer thread. */
typedef struct quota quota_t;

quota_t *quota_new(db_t *db);
void quota_free(quota_t *quota);

/** Counts rule matches in the next STEP_ROWS rows. At the last row, sets last_id on each rule whose count has
 * reached max(capacity_rows - total count, QUOTA_MIN_FLOWS). Returns 1 if rows remain, 0 if not, or a
 * negative error code. */
int quota_run_step(quota_t *quota, int64_t capacity_rows, ntc_error_t *err);
