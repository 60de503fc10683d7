#include "store/db/sql.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_CACHED_STATEMENTS = 128
};

int sql_pop_error(db_t *db, ntc_error_t *err)
{
    int ret = db->error_code;
    if (ret != NTC_OK)
        *err = db->error;
    db->error_code = NTC_OK;
    return ret;
}

int sql_return_array(db_t *db, GArray *array, GArray **out, ntc_error_t *err)
{
    if (db->error_code)
        g_array_unref(array);
    else
        *out = array;
    return sql_pop_error(db, err);
}

void sql_set_error(db_t *db, int code, const char *format, ...)
{
    if (db->error_code)
        return;
    db->error_code = code;
    va_list args;
    va_start(args, format);
    vsnprintf(db->error.text, sizeof(db->error.text), format, args);
    va_end(args);
}

static const struct {
    int sqlite_code, code;
    const char *text;
} error_map[] = {
    { SQLITE_BUSY, NTC_EBUSY, "the database is locked by another program" },
    { SQLITE_FULL, -ENOSPC, "the disk is full" },
    { SQLITE_NOTADB, NTC_EINPUT, "the file is not a database in ntcd's format" },
    { SQLITE_CORRUPT, NTC_EINPUT, "the database is corrupt; restore a backup, or move the file aside" },
    { SQLITE_READONLY, -EACCES, "the directory must be writable, or contain the -wal and -shm files" },
};

bool sql_check_result(db_t *db, int code)
{
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(error_map); i++)
        if (code == error_map[i].sqlite_code)
            sql_set_error(db, error_map[i].code, "%s: %s", db->path, error_map[i].text);
    int system_errno = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(db->handle) : 0;
    sql_set_error(db, NTC_EFAILED, "%s: %s%s%s", db->path, sqlite3_errmsg(db->handle),
                  system_errno ? ": " : "", system_errno ? g_strerror(system_errno) : "");
    return false;
}

static int bind_parameter(sqlite3_stmt *query, int index, char type, va_list *args)
{
    if (type == 'i')
        return sqlite3_bind_int64(query, index, va_arg(*args, int64_t));
    if (type == 'd')
        return sqlite3_bind_double(query, index, va_arg(*args, double));
    const void *value = va_arg(*args, const void *);
    if (type == 'b')
        return sqlite3_bind_blob64(query, index, value, va_arg(*args, size_t), SQLITE_STATIC);
    if (type == 'o' && value)
        return sqlite3_bind_int64(query, index, *(const int64_t *)value);
    return sqlite3_bind_text(query, index, value, -1, SQLITE_STATIC);
}

static void bind_parameters(db_t *db, sqlite3_stmt *query, const char *types, va_list *args)
{
    for (int i = 0; types[i] && !db->error_code; i++)
        sql_check_result(db, bind_parameter(query, i + 1, types[i], args));
}

static sqlite3_stmt *compile_statement(db_t *db, const char *sql)
{
    sqlite3_stmt *query = nullptr;
    if (!db->error_code)
        sql_check_result(db, sqlite3_prepare_v2(db->handle, sql, -1, &query, nullptr));
    return query;
}

sqlite3_stmt *sql_prepare(db_t *db, const char *sql, const char *types, ...)
{
    sqlite3_stmt *query = compile_statement(db, sql);
    va_list args;
    va_start(args, types);
    bind_parameters(db, query, types, &args);
    va_end(args);
    return query;
}

static void finalize_statement(void *query)
{
    sqlite3_finalize(query);
}

void sql_enable_statement_cache(db_t *db)
{
    db->statements = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, finalize_statement);
}

sqlite3_stmt *sql_acquire(db_t *db, const char *sql)
{
    g_autofree void *key = nullptr;
    void *query;
    if (db->statements && !db->error_code && g_hash_table_steal_extended(db->statements, sql, &key, &query))
        return query;
    return compile_statement(db, sql);
}

void sql_release(db_t *db, sqlite3_stmt *query)
{
    /* Some pragmas take effect when they are prepared. */
    if (!query || !db->statements || g_str_has_prefix(sqlite3_sql(query), "PRAGMA")) {
        sqlite3_finalize(query);
        return;
    }
    sqlite3_reset(query);
    sqlite3_clear_bindings(query);
    if (g_hash_table_size(db->statements) == MAX_CACHED_STATEMENTS)
        g_hash_table_remove_all(db->statements);
    g_hash_table_insert(db->statements, g_strdup(sqlite3_sql(query)), query);
}

static sqlite3_stmt *acquire_and_bind(db_t *db, const char *sql, const char *types, va_list *args)
{
    sqlite3_stmt *query = sql_acquire(db, sql);
    bind_parameters(db, query, types, args);
    return query;
}

void sql_rebind(db_t *db, sqlite3_stmt *query, const char *types, ...)
{
    sqlite3_reset(query);
    va_list args;
    va_start(args, types);
    bind_parameters(db, query, types, &args);
    va_end(args);
}

bool sql_step(db_t *db, sqlite3_stmt *query)
{
    if (db->error_code)
        return false;
    int code = sqlite3_step(query);
    return sql_check_result(db, code) && code == SQLITE_ROW;
}

int64_t sql_execute(db_t *db, const char *sql, const char *types, ...)
{
    va_list args;
    va_start(args, types);
    sqlite3_stmt *query = acquire_and_bind(db, sql, types, &args);
    va_end(args);
    while (sql_step(db, query))
        continue;
    sql_release(db, query);
    return db->error_code ? 0 : sqlite3_changes64(db->handle);
}

void sql_execute_script(db_t *db, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *sql = sqlite3_vmprintf(format, args);
    va_end(args);
    if (!db->error_code)
        sql_check_result(db, sql ? sqlite3_exec(db->handle, sql, nullptr, nullptr, nullptr) : SQLITE_NOMEM);
    sqlite3_free(sql);
}

int64_t sql_query_integer(db_t *db, const char *sql, const char *types, ...)
{
    va_list args;
    va_start(args, types);
    sqlite3_stmt *query = acquire_and_bind(db, sql, types, &args);
    va_end(args);
    int64_t integer = sql_step(db, query) ? sqlite3_column_int64(query, 0) : 0;
    sql_release(db, query);
    return integer;
}

char *sql_query_text(db_t *db, const char *sql, const char *types, ...)
{
    va_list args;
    va_start(args, types);
    sqlite3_stmt *query = acquire_and_bind(db, sql, types, &args);
    va_end(args);
    char *text = sql_step(db, query) ? sql_dup_column(query, 0) : nullptr;
    sql_release(db, query);
    return text;
}

char *sql_dup_column(sqlite3_stmt *query, int column)
{
    return g_strdup((const char *)sqlite3_column_text(query, column));
}

void sql_begin_read(db_t *db)
{
    sql_check_result(db, sqlite3_exec(db->handle, "SAVEPOINT reading", nullptr, nullptr, nullptr));
}

int sql_end_read(db_t *db, int ret, ntc_error_t *err)
{
    sql_check_result(db, sqlite3_exec(db->handle, "RELEASE reading", nullptr, nullptr, nullptr));
    return db->error_code ? sql_pop_error(db, err) : ret;
}

void sql_begin_write(db_t *db)
{
    /* Upgrading a deferred transaction to a write fails immediately if another connection has committed
     * since it began. */
    sql_execute_script(db, "BEGIN IMMEDIATE");
}

int sql_end_write(db_t *db, int ret, ntc_error_t *err)
{
    if (ret == NTC_OK)
        sql_execute_script(db, "COMMIT");
    if (!sqlite3_get_autocommit(db->handle))
        sqlite3_exec(db->handle, "ROLLBACK", nullptr, nullptr, nullptr);
    return db->error_code ? sql_pop_error(db, err) : ret;
}
