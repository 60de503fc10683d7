/* Internal to lib/store: writes flow rows. Call these inside a transaction that the rollups began. */
#pragma once

#include "store/write/queue.h"
#include "store/write/rollups.h"

/** Registers the virtual table that rows_write reads. Call it once for each connection. */
void rows_register(db_t *db);

/** Inserts or updates the rows in a list of queue chunks. Returns the number of inserted rows. */
uint64_t rows_write(db_t *db, sums_t *rollups, const GQueue *chunks);

/** Sets the end reason of the open rows with these ids, or of all open rows if `ids` is nullptr. Returns the
 * number of rows changed. */
uint64_t rows_end_open(db_t *db, sums_t *rollups, const GArray *ids, flow_end_t reason);
