/* A connection to a flow database; not thread-safe. Each reader opens its own connection. The only writable
 * connection belongs to the writer thread, which passes it to commands (see store.h). */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/paths.h"

typedef struct db db_t;

/** Opens a database or a backup read-only. A writer may be running concurrently. */
int db_open(const char *path, db_t **out, ntc_error_t *err);
void db_close(db_t *db); /* Accepts nullptr. */

/** Copies a consistent snapshot to a single file, which replaces `path` only if it passes an integrity check.
 */
int db_write_backup(db_t *db, const char *path, ntc_error_t *err);
