/* Internal to lib/store: the writable connection. */
#pragma once

#include "store/db/schema.h"

enum {
    DB_PAGE_BYTES = 8192
};

/** Creates the file if it does not exist, takes the exclusive writer lock, and migrates it to `schema`. Close
 * with db_close. */
int db_open_writer(const char *path, const schema_t *schema, int page_bytes, db_t **out, ntc_error_t *err);

/** Returns the size in bytes of the database file with `suffix` ("", "-wal" or "-shm"), or 0 if it does not
 * exist. */
uint64_t db_get_file_size(const db_t *db, const char *suffix);
/** Returns the total size in bytes of the database, -wal and -shm files. */
uint64_t db_get_disk_usage(const db_t *db);

/** Checkpoints and truncates the WAL. Returns false if a reader blocks the checkpoint. */
bool db_truncate_wal(db_t *db);
/** Call it before closing. A stopped database is then one file, which needs no -wal and -shm files that
 * another connection could delete. It stays in WAL mode if a reader has it open. */
void db_leave_wal_mode(db_t *db);
/** A backup is readable by its owner alone. If one was restored into a directory that only its group may
 * read, this gives that group read access again. */
void db_restore_group_access(const char *path);
