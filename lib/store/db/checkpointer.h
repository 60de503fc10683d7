/* Internal to lib/store: copies the WAL into the database on another thread, so that a writer with a backlog
 * seldom waits for the disk. It replaces SQLite's automatic checkpoint. */
#pragma once

#include "store/db/sql.h"

typedef struct checkpointer checkpointer_t;

/** SQLite reuses the WAL only after a complete checkpoint, so at max_wal_pages the writer does the last part
 * itself. Call it and checkpointer_free on the writer's thread. */
checkpointer_t *checkpointer_new(db_t *db, int max_wal_pages);
void checkpointer_free(checkpointer_t *checkpointer); /* Accepts nullptr. */
