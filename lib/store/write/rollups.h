/* Internal to lib/store: keeps every table of totals in step with the flow rows. These are the rollups of the
 * stored flows (label_sum, by class and minute, and client_sum, by client and ten minutes), the hourly totals
 * (totals/hourly.h) and the counters (totals/counters.h).
 *
 * The rollups and the hourly totals cover the ended rows up to store_state.summed_id, and are updated in the
 * same transaction as those rows. Later rows are aggregated in memory and flushed once per many commits,
 * because the same keys recur. Readers add those rows and the open rows, so their results are always current.
 * The hourly totals also lack the version-1 rows up to store_state.unsummarized_id, until retention has added
 * them in the background.
 *
 * The rollup key includes a block of consecutive row ids. Otherwise a flood of spoofed addresses would make
 * one period grow without bound, and every flush would write pages throughout it. */
#pragma once

#include "store/db/sql.h"
#include "store/write/store.h"

enum {
    ROLLUP_CLASS_PERIOD_S = 60,
    ROLLUP_CLIENT_PERIOD_S = 600
};

/** Used only by the writer thread. */
typedef struct rollups rollups_t;

/** If is_live, the counters are written by every transaction; otherwise by every flush. */
rollups_t *rollups_new(db_t *db, bool is_live);
void rollups_free(rollups_t *rollups); /* Accepts nullptr. */

/** Replaces sql_begin_write in a transaction that inserts, ends or deletes flow rows. */
void rollups_begin_write(rollups_t *rollups);
/** Call it for each record that is written, open or not. is_new: it has no row yet. */
void rollups_count_record(rollups_t *rollups, const flow_record_t *record, bool is_new);
/** `sign` is 1 when a row has ended. To relabel a row, add its old record with -1 and its new one with 1. */
void rollups_add_flow(rollups_t *rollups, const flow_record_t *record, int sign);
/** Call it before an ended row is deleted. Its hourly totals stay, and their age counts from now_s. */
void rollups_remove_flow(rollups_t *rollups, const flow_record_t *record, int64_t now_s);
/** Writes everything that is pending, within the transaction. */
void rollups_flush(rollups_t *rollups);
/** Writes the pending corrections, flushes if flush_all is set or a flush threshold is reached, and calls
 * sql_end_write. */
int rollups_end_write(rollups_t *rollups, bool flush_all, ntc_error_t *err);
