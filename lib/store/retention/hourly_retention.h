/* Internal to lib/store: background work on the hourly totals, in small transactions. It enforces
 * store.summary_age and their share of store.max_size, adds the rows of a version-1 database, and builds the
 * rows of whole days. A step returns 1 if work may remain, 0 if not, or a negative error code. */
#pragma once

#include "store/retention/purge.h"

/** Runs one step under the limits of `purge`. With is_closing, it also builds the days that changed recently.
 */
int hourly_retention_run_step(const purge_state_t *purge, db_t *db, bool is_closing, ntc_error_t *err);

/** Whether the hourly totals exceed their share of purge->limits.max_bytes. */
bool hourly_retention_is_over_size(const purge_state_t *purge, db_t *db);

/** Erases from one hour that starts before before_ns what its deleted flows have left in the totals. */
int hourly_retention_erase_step(db_t *db, int64_t before_ns, ntc_error_t *err);
