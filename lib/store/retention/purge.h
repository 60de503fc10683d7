/* Internal to lib/store: deletes rows in small transactions, in insertion order, for retention and for
 * `ntcctl prune`. Open and labelled rows are never deleted. */
#pragma once

#include "store/write/rollups.h"

typedef struct {
    int64_t before_ns; /* See store_prune_request_t. */
    store_limits_t limits;
    int64_t now_s;                  /* The time against which limits.max_age_ns is measured. */
    bool release_all_free_pages;    /* Vacuum all free pages, not only those above the size limit. */
    int64_t erase_totals_before_ns; /* 0 keeps the hourly totals. */

    int64_t last_scanned_id; /* Rows up to this id have been deleted or skipped. */
    int64_t skipped_count;   /* Rows skipped since the last restart. */
    bool skipped_open_row;   /* Whether a row was skipped only because it was open. */
    int64_t last_deleted_id;
    uint64_t deleted_count, skipped_labelled_count;
    bool over_limit; /* The database exceeds max_bytes and no row can be deleted. */
} purge_state_t;

/** Restarts the scan at the first row, so that skipped rows are re-evaluated. */
void purge_restart_scan(purge_state_t *purge);

/** Runs one transaction. Returns 1 if work remains, 0 if not, or a negative error code. */
int purge_run_step(purge_state_t *purge, db_t *db, rollups_t *rollups, ntc_error_t *err);

/** Returns the average size of a flow row in bytes, including index and rollup overhead. */
int64_t purge_estimate_row_bytes(db_t *db);

/** Returns the maximum size in bytes of one transaction under `limits`; also the WAL checkpoint threshold. */
int64_t purge_get_step_bytes(store_limits_t limits);
