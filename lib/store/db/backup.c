#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/output_file.h"
#include "store/catalog/models.h"
#include "store/db/sql.h"

static int check_backup_path(const char *path, ntc_error_t *err)
{
    /* SQLite would apply a stale WAL to the new file. */
    g_autofree char *wal_path = g_strconcat(path, "-wal", nullptr);
    if (g_file_test(wal_path, G_FILE_TEST_EXISTS))
        return ntc_fail(err, NTC_EUSAGE, "%s: %s exists, so this is a live database; specify another file",
                        path, wal_path);
    if (strcmp(path, "-") == 0 ||
        (g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_REGULAR)))
        return ntc_fail(err, NTC_EUSAGE, "%s: the backup destination must be a regular file", path);
    return NTC_OK;
}

/* The backup API copies pages without reading their content, so it copies a corrupt database too. */
static void check_integrity(db_t *copy, db_t *original)
{
    /* NTC_EINPUT means that SQLite has already found the copied schema corrupt. */
    if ((copy->error_code && copy->error_code != NTC_EINPUT) || original->error_code)
        return;
    ntc_error_t err;
    sql_pop_error(copy, &err);
    static char copy_name[] = "its copy";
    copy->path = copy_name; /* The file at the target path is the previous backup, which is intact. */
    g_autofree char *result = sql_query_text(copy, "PRAGMA quick_check(1)", "");
    if (g_strcmp0(result, "ok") != 0 && result)
        sql_set_error(copy, NTC_EINPUT, "%s", g_strdelimit(result, "\n", ' '));
    if (copy->error_code ? sql_pop_error(copy, &err) : db_check_models(copy, &err))
        sql_set_error(original, NTC_EINPUT, "%s: the database is corrupt, so no backup was written: %s",
                      original->path, err.text);
}

/* A reader of an older format queries a migrated temporary copy. The backup is of the file itself, so that
 * the release that wrote it can restore it. Returns nullptr if db->handle is that file already. */
static sqlite3 *open_unmigrated_file(db_t *db)
{
    sqlite3 *file = nullptr;
    if (g_strcmp0(sqlite3_db_filename(db->handle, "main"), db->absolute_path) != 0)
        sql_check_result(db, sqlite3_open_v2(db->absolute_path, &file, SQLITE_OPEN_READONLY, nullptr));
    return file;
}

static int copy_pages(db_t *db, const output_file_t *file, ntc_error_t *err)
{
    g_autofree char *name = g_canonicalize_filename(file->temporary_path, nullptr);
    db_t copy = { .path = file->path };
    sql_check_result(&copy, sqlite3_open_v2(name, &copy.handle, SQLITE_OPEN_READWRITE, nullptr));
    /* The file is synced and renamed when complete, so it needs no journal. */
    sql_execute_script(
        &copy, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
    sqlite3 *unmigrated = open_unmigrated_file(db);
    sqlite3_backup *backup = copy.error_code
                                 ? nullptr
                                 : sqlite3_backup_init(copy.handle, "main", unmigrated ?: db->handle, "main");
    /* Copies all pages in one step, because an incremental backup restarts whenever the writer commits. */
    int code = backup ? sqlite3_backup_step(backup, -1) : SQLITE_ERROR;
    sqlite3_backup_finish(backup);
    sqlite3_close(unmigrated);
    sql_check_result(code == SQLITE_CORRUPT ? db : &copy, code);
    /* Without WAL mode the backup is a single file, readable from a read-only directory. */
    sql_execute_script(&copy, "PRAGMA journal_mode = WAL; PRAGMA journal_mode = DELETE");
    check_integrity(&copy, db);
    sqlite3_close(copy.handle);
    return sql_pop_error(db->error_code ? db : &copy, err);
}

int db_write_backup(db_t *db, const char *path, ntc_error_t *err)
{
    output_file_t file = {};
    struct stat status;
    int ret = check_backup_path(path, err);
    if (ret == NTC_OK)
        ret = output_file_open(&file, path, OUTPUT_NAMED, err);
    /* The backup has the caller's group, not the service's, so only its owner gets access. */
    if (ret == NTC_OK &&
        (fstat(fileno(file.stream), &status) != 0 || fchmod(fileno(file.stream), status.st_mode & 0600) != 0))
        ret = ntc_fail_errno(err, "%s: cannot restrict the backup's permissions to its owner", path);
    if (ret == NTC_OK)
        ret = copy_pages(db, &file, err);
    if (ret == NTC_OK)
        ret = output_file_commit(&file, err);
    output_file_discard(&file);
    return ret;
}
