/* The captures that `ntcd -r` has stored. See flow/capture_history.h. Call these in a store command. */
#pragma once

#include "flow/capture_history.h"
#include "flow/capture_reader.h"
#include "store/db/db.h"

/** Adds the captures whose last row is still stored. */
int db_load_capture_history(db_t *db, GHashTable *history, ntc_error_t *err);
/** Adds to reader->history those of reader->paths that a version-1 database has stored under the same path.
 */
int db_add_version_1_captures(db_t *db, const capture_reader_t *reader, ntc_error_t *err);
/** Stores the entries that have changed, with the newest row as their last row. */
int db_store_capture_history(db_t *db, GHashTable *history, ntc_error_t *err);
