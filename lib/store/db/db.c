#include "store/db/db.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/input_registry.h"
#include "label/rule_set.h"
#include "store/db/db_writer.h"
#include "store/db/symbols.h"

enum {
    /* Flow records are personal data, so "other" has no access. SQLite uses this mode for -wal and -shm
     * too. */
    DB_FILE_MODE = 0640,
    BUSY_TIMEOUT_MS = 5000,
    ENTER_WAL_TIMEOUT_MS = 60000,
};

/* The allocation statistics take a process-wide lock. This must precede any other call to SQLite. */
[[gnu::constructor]] static void disable_sqlite_memory_statistics(void)
{
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

static db_t *db_new(const char *path)
{
    db_t *db = g_new0(db_t, 1);
    db->path = g_strdup(path);
    db->lock_fd = -1;
    return db;
}

static void open_connection(db_t *db, int flags)
{
    /* The "./" prefix stops SQLite from interpreting ":memory:" and "file:" URIs. */
    g_autofree char *name = g_strconcat(g_path_is_absolute(db->path) ? "" : "./", db->path, nullptr);
    if (db->error_code ||
        !sql_check_result(db, sqlite3_open_v2(name, &db->handle, flags | SQLITE_OPEN_NOMUTEX, nullptr)))
        return;
    db->absolute_path = g_strdup(sqlite3_db_filename(db->handle, "main"));
    sqlite3_busy_timeout(db->handle, BUSY_TIMEOUT_MS);
    /* A backup file is untrusted input. */
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
}

static int finish_open(db_t *db, db_t **out, ntc_error_t *err)
{
    int ret = sql_pop_error(db, err);
    if (ret == NTC_OK)
        *out = db;
    else
        db_close(db);
    return ret;
}

/* A reader must not modify its file, which may be a backup. So it reads an older format from a migrated copy
 * in a private temporary database, which SQLite deletes on close. */
static void switch_to_migrated_copy(db_t *db)
{
    if (db->error_code)
        return;
    sqlite3 *original = g_steal_pointer(&db->handle);
    if (sql_check_result(
            db, sqlite3_open_v2("", &db->handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr))) {
        sqlite3_db_config(db->handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
        sqlite3_backup *backup = sqlite3_backup_init(db->handle, "main", original, "main");
        int code = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(db->handle);
        sqlite3_backup_finish(backup);
        sql_check_result(db, code);
    }
    sqlite3_close(original);
    sql_execute_script(db, "BEGIN");
    schema_migrate(db, schema_get_current());
    sql_execute_script(db, "COMMIT; PRAGMA query_only = ON");
}

static void register_as_input(const db_t *db)
{
    static const char *const suffixes[] = { "", "-wal", "-shm" };
    for (size_t i = 0; db->absolute_path && i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *path = g_strconcat(db->absolute_path, suffixes[i], nullptr);
        input_registry_add_path(path);
    }
}

int db_open(const char *path, db_t **out, ntc_error_t *err)
{
    if (faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) != 0)
        return ntc_fail_errno(err, "%s: cannot read the database%s", path,
                              errno == EACCES ? " without membership in its group" : "");
    db_t *db = db_new(path);
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        sql_set_error(db, -EISDIR, "%s: is a directory; expected a database file such as " DB_FILE_NAME,
                      path);
    open_connection(db, SQLITE_OPEN_READONLY);
    int version = schema_read_version(db, schema_get_current());
    register_as_input(db);
    if (version == 0)
        sql_set_error(db, NTC_EINPUT, "%s: the file is empty; expected an initialized ntcd database", path);
    else if (version < schema_get_current()->version)
        switch_to_migrated_copy(db);
    return finish_open(db, out, err);
}

/* lock_fd stays open until SQLite has closed the file, because closing any descriptor of a file releases the
 * process's POSIX locks on it. */
static void lock_file(db_t *db)
{
    db->lock_fd = open(db->path, O_RDWR | O_CREAT | O_CLOEXEC, DB_FILE_MODE);
    if (db->lock_fd >= 0 && flock(db->lock_fd, LOCK_EX | LOCK_NB) == 0)
        return;
    if (errno == EWOULDBLOCK)
        sql_set_error(db, NTC_EBUSY,
                      "%s: already in use by another ntcd; stop that process, or specify another database",
                      db->path);
    else
        sql_set_error(db, ntc_errno_to_code(), "%s: cannot open the database for writing: %s", db->path,
                      g_strerror(errno));
}

int db_open_writer(const char *path, const schema_t *schema, int page_bytes, db_t **out, ntc_error_t *err)
{
    db_t *db = db_new(path);
    lock_file(db);
    open_connection(db, SQLITE_OPEN_READWRITE);
    if (db->error_code)
        return finish_open(db, out, err);

    /* A reader without write permission on the directory needs existing -wal and -shm files. */
    sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){ 1 });
    /* No checkpoint on close, so a rejected database is not modified. db_truncate_wal checkpoints an
     * accepted one. */
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    if (schema_read_version(db, schema) == 0)
        sql_execute_script(db, "PRAGMA page_size = %d; PRAGMA auto_vacuum = INCREMENTAL", page_bytes);
    /* Entering WAL mode waits for the queries that are running. */
    sqlite3_busy_timeout(db->handle, ENTER_WAL_TIMEOUT_MS);
    g_autofree char *journal_mode = sql_query_text(db, "PRAGMA journal_mode = WAL", "");
    sqlite3_busy_timeout(db->handle, BUSY_TIMEOUT_MS);
    if (g_strcmp0(journal_mode, "wal") != 0)
        sql_set_error(db, NTC_EFAILED, "%s: SQLite cannot enable WAL mode; use a local file system", path);
    sql_execute_script(
        db, "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY");
    sql_begin_write(db);
    schema_migrate(db, schema);
    int ret = sql_end_write(db, NTC_OK, err);
    if (ret != NTC_OK)
        sql_set_error(db, ret, "%s", err->text);
    sql_enable_statement_cache(db);
    register_as_input(db);
    return finish_open(db, out, err);
}

void db_close(db_t *db)
{
    if (!db)
        return;
    g_clear_pointer(&db->statements, g_hash_table_unref);
    sqlite3_close(db->handle);
    symbol_cache_free(db->symbols);
    rule_set_unref(db->rule_set);
    if (db->lock_fd >= 0)
        close(db->lock_fd);
    g_free(db->absolute_path);
    g_free(db->path);
    g_free(db);
}

uint64_t db_get_file_size(const db_t *db, const char *suffix)
{
    g_autofree char *path = g_strconcat(db->absolute_path, suffix, nullptr);
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

uint64_t db_get_disk_usage(const db_t *db)
{
    return db_get_file_size(db, "") + db_get_file_size(db, "-wal") + db_get_file_size(db, "-shm");
}

bool db_truncate_wal(db_t *db)
{
    return sqlite3_wal_checkpoint_v2(db->handle, nullptr, SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr) ==
           SQLITE_OK;
}

void db_leave_wal_mode(db_t *db)
{
    if (!db_truncate_wal(db))
        return;
    sqlite3_busy_timeout(db->handle, 0);
    sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){ 0 });
    sqlite3_exec(db->handle, "PRAGMA journal_mode = DELETE", nullptr, nullptr, nullptr);
    sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){ 1 });
}

void db_restore_group_access(const char *path)
{
    g_autofree char *directory = g_path_get_dirname(path);
    struct stat file_status, directory_status;
    if (stat(path, &file_status) == 0 && (file_status.st_mode & 0777) == 0600 &&
        stat(directory, &directory_status) == 0 && (directory_status.st_mode & 0077) == (S_IRGRP | S_IXGRP) &&
        chown(path, -1, directory_status.st_gid) == 0)
        chmod(path, DB_FILE_MODE);
}
