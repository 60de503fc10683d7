/* Internal to lib/store: SQL statement helpers with a sticky error. The first error is recorded on the
 * connection and turns later statements into no-ops, so callers run a sequence of statements and call
 * sql_pop_error once. This also prevents statements from autocommitting after SQLite has rolled back their
 * transaction. */
#pragma once

#include <glib.h>
#include <sqlite3.h>

#include "store/db/db.h"

typedef struct symbol_cache symbol_cache_t;

struct db {
    sqlite3 *handle;
    char *path;
    int lock_fd; /* Holds the writer lock; -1 for a reader. */
    char *absolute_path;
    symbol_cache_t *symbols;
    GHashTable *statements;  /* Of a writer: prepared statements that are not in use, by their text. */
    struct rollups *rollups; /* Set on the connection of a store, for its commands. */
    struct row_index_writer *row_index; /* Likewise. */
    struct rule_set *rule_set;          /* The cache of label_resolver_get_rules. */
    int64_t rule_set_generation;
    int error_code;
    ntc_error_t error;
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

/** Returns the sticky error code (NTC_OK if none), copies its message to *err, and clears it. */
int sql_pop_error(db_t *db, ntc_error_t *err);
/** Like sql_pop_error. Transfers `array` to *out on success, and frees it on error. */
int sql_return_array(db_t *db, GArray *array, GArray **out, ntc_error_t *err);
/** Sets the sticky error, unless one is already set. */
[[gnu::format(printf, 3, 4)]] void sql_set_error(db_t *db, int code, const char *format, ...);
/** Returns true if the SQLite result `code` is a success; otherwise sets the sticky error. */
bool sql_check_result(db_t *db, int code);

/* `types` has one letter per parameter: i int64_t, d double, t text, o pointer to an optional int64_t, b
 * pointer and size_t (blob). A null pointer binds NULL. Text and blobs are not copied. */

/** Prepares a statement and binds its parameters. May return nullptr on error; the other functions accept
 * that. */
sqlite3_stmt *sql_prepare(db_t *db, const char *sql, const char *types, ...);
/** Like sql_prepare without parameters, but a writer reuses the statement that it released with the same
 * text. */
sqlite3_stmt *sql_acquire(db_t *db, const char *sql);
void sql_release(db_t *db, sqlite3_stmt *query);
/** Makes sql_release keep statements. Free db->statements before closing the connection. */
void sql_enable_statement_cache(db_t *db);
/** Resets `query` and binds new values to its leading parameters. */
void sql_rebind(db_t *db, sqlite3_stmt *query, const char *types, ...);
/** Returns true if a row is available; false at the end of the result or on error. */
bool sql_step(db_t *db, sqlite3_stmt *query);
/** Executes one statement to completion. Returns the number of rows changed. */
int64_t sql_execute(db_t *db, const char *sql, const char *types, ...);
/** Formats the statements with sqlite3_mprintf and executes them. They take no bound parameters. */
void sql_execute_script(db_t *db, const char *format, ...);
/** Return the first column of the first row, or 0 or nullptr if there is no row. Free the text with
 * g_free. */
int64_t sql_query_integer(db_t *db, const char *sql, const char *types, ...);
char *sql_query_text(db_t *db, const char *sql, const char *types, ...);

/** Returns a copy of the column's text (free with g_free), or nullptr for NULL. */
char *sql_dup_column(sqlite3_stmt *query, int column);

/** Queries between these calls read one snapshot. Calls may nest. sql_end_read returns the sticky error if
 * set, otherwise `ret`. */
void sql_begin_read(db_t *db);
int sql_end_read(db_t *db, int ret, ntc_error_t *err);

void sql_begin_write(db_t *db);
/** Commits, or rolls back if `ret` is an error or a statement failed, and returns that error. */
int sql_end_write(db_t *db, int ret, ntc_error_t *err);
