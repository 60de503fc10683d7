/* Internal to lib/store: brings the labels of stored rows up to date after the rules have changed, in short
 * transactions between the writer's other work.
 *
 * A trigger increments store_state.label_generation on every change to the table `label`. The relabeler
 * scans the rows that the added and removed rules match, and then advances relabelled_generation. If the two
 * differ when the database is opened, after a crash or a migration, it scans all rows. */
#pragma once

#include "label/rule_set.h"
#include "store/db/sql.h"

/** Used only by the writer thread, once that has started. */
typedef struct relabeler relabeler_t;

/** Loads the rules. An error is recorded on the connection. */
relabeler_t *relabeler_new(db_t *db);
void relabeler_free(relabeler_t *relabeler); /* Accepts nullptr. */

/** Reloads the rules if they have changed. Returns the current ones, which the caller must apply to all rows
 * that it queues from now on. They are valid until the next call. */
rule_set_t *relabeler_update_rules(relabeler_t *relabeler);

/** Call when all rows that were queued under earlier rules are committed. Scans wait for that. */
void relabeler_mark_flushed(relabeler_t *relabeler);

bool relabeler_has_work(const relabeler_t *relabeler);
/** Runs one transaction of about 50 ms. After an error, the next call repeats it. */
int relabeler_run_step(relabeler_t *relabeler, ntc_error_t *err);
