/* Internal to lib/store: enforces store.max_age and store.max_size on the writer thread, and logs when it
 * deletes rows. */
#pragma once

#include "store/retention/purge.h"

typedef struct retention retention_t;

/** Rows with id > last_id_at_open were inserted by this run. */
retention_t *retention_new(db_t *db, rollups_t *rollups, bool live, int64_t last_id_at_open);
void retention_free(retention_t *retention);
void retention_set_limits(retention_t *retention, store_limits_t limits);

/** Deletes the rows that exceed the limits, for one time slice or, with run_to_completion, until none
 * remains. Returns true if work remains. */
bool retention_run(retention_t *retention, bool run_to_completion, uint64_t *deleted_count);

/** Runs `request` for one time slice. Returns 1 if work remains, 0 when complete, or a negative error code.
 * If `cancel` is set, the request fails. */
int retention_run_prune(retention_t *retention, store_prune_request_t *request, bool cancel,
                        ntc_error_t *err);

/** Returns the number of bytes of queued rows to commit in one transaction. */
size_t retention_get_commit_bytes(const retention_t *retention);

/** Fails if a reader pins so much WAL that further rows would exceed max_bytes or, in live mode, if the file
 * system is almost full. */
int retention_check_free_space(retention_t *retention, ntc_error_t *err);
