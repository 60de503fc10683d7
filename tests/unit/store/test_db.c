#include <sys/stat.h>

#include "store/db/db_writer.h"
#include "support/check.h"
#include "support/test_store.h"

static GBytes *read_file_contents(const char *path)
{
    char *bytes;
    gsize size;
    assert_true(g_file_get_contents(path, &bytes, &size, nullptr));
    return g_bytes_new_take(bytes, size);
}

static void assert_rejected_and_unmodified(const char *directory, const char *expected_message)
{
    g_autofree char *path = g_build_filename(directory, DB_FILE_NAME, nullptr);
    g_autoptr(GBytes) before = read_file_contents(path);
    store_t *store;
    db_t *db;
    assert_fails(store_open(&(store_options_t){ path }, &store, &err), NTC_EINPUT, expected_message);
    assert_fails(db_open(path, &db, &err), NTC_EINPUT, expected_message);
    g_autoptr(GBytes) after = read_file_contents(path);
    assert_true(g_bytes_equal(before, after));
}

static void test_newer_schema_is_rejected_and_unmodified(void **state)
{
    test_store_close(test_store_open(*state, (store_options_t){}));
    test_store_assert_sql(*state, "PRAGMA user_version = 99", "");
    assert_rejected_and_unmodified(*state, "version 99");
}

static void test_foreign_files_are_rejected_and_unmodified(void **state)
{
    test_store_assert_sql(*state, "CREATE TABLE flows(id)", "");
    assert_rejected_and_unmodified(*state, "another program's");
    g_autofree char *path = g_build_filename(*state, DB_FILE_NAME, nullptr);
    assert_true(g_file_set_contents(path, "proto,src_ip,src_port,dst_ip,dst_port,label\n", -1, nullptr));
    assert_rejected_and_unmodified(*state, "not a database");
}

/** Opens the database with the current schema plus `migration`, as a future release would. */
static int open_with_extra_migration(const char *directory, const char *migration, ntc_error_t *err)
{
    const schema_t *current = schema_get_current();
    g_autofree const char **migrations = g_new0(const char *, current->version + 1);
    migrations[current->version] = migration;
    g_autofree char *path = g_build_filename(directory, DB_FILE_NAME, nullptr);
    db_t *db = nullptr;
    int ret = db_open_writer(path, &(schema_t){ migrations, current->version + 1 }, DB_PAGE_BYTES, &db, err);
    db_close(db);
    return ret;
}

static void test_migration_is_atomic(void **state)
{
    store_t *store = test_store_open(*state, (store_options_t){});
    test_store_add_synthetic_flows(store, 10, TEST_STORE_START_NS);
    test_store_close(store);
    g_autofree char *version = test_store_run_sql(*state, "PRAGMA user_version");
    assert_fails(open_with_extra_migration(*state, "DELETE FROM flow_row; DROP TABLE absent", &err),
                 NTC_EFAILED, "absent");
    test_store_assert_sql(*state, "PRAGMA user_version", version);

    assert_ok(open_with_extra_migration(*state, "ALTER TABLE flow_row ADD extra DEFAULT 2", &err));
    test_store_assert_sql(*state, "SELECT sum(extra) FROM flow_row", "20");
    assert_rejected_and_unmodified(*state, "upgrade ntcd");
}

static void test_second_writer_is_rejected(void **state)
{
    store_t *store = test_store_open(*state, (store_options_t){}), *second;
    g_autofree char *path = g_build_filename(*state, ".", DB_FILE_NAME, nullptr);
    assert_fails(store_open(&(store_options_t){ path }, &second, &err), NTC_EBUSY, "in use");
    test_store_close(store);
}

static void test_database_files_have_mode_0640_and_only_one_remains_after_close(void **state)
{
    mode_t saved_umask = umask(0);
    store_t *store = test_store_open(*state, (store_options_t){});
    umask(saved_umask);
    static const char *const suffixes[] = { "", "-wal", "-shm" };
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *path = g_strconcat(*state, "/" DB_FILE_NAME, suffixes[i], nullptr);
        struct stat status;
        assert_int_equal(stat(path, &status), 0);
        assert_int_equal(status.st_mode & 0777, 0640);
    }
    test_store_close(store);
    g_autoptr(GDir) listing = g_dir_open(*state, 0, nullptr);
    assert_string_equal(g_dir_read_name(listing), DB_FILE_NAME);
    assert_null(g_dir_read_name(listing));
}

static void test_backup_is_a_single_complete_file_with_mode_0600(void **state)
{
    store_t *store = test_store_open(*state, (store_options_t){ .live = true });
    test_store_add_synthetic_flows(store, 500, TEST_STORE_START_NS);
    test_store_flush(store);
    g_autofree char *directory = g_build_filename(*state, "copy", nullptr);
    g_autofree char *backup_path = g_build_filename(directory, DB_FILE_NAME, nullptr);
    g_autofree char *db_path = g_build_filename(*state, DB_FILE_NAME, nullptr);
    db_t *db = test_store_open_reader(*state);
    assert_fails(db_write_backup(db, db_path, &err), NTC_EUSAGE, "live database");
    assert_fails(db_write_backup(db, backup_path, &err), -ENOENT, backup_path);
    assert_int_equal(mkdir(directory, 0700), 0);
    assert_ok(db_write_backup(db, backup_path, &err));
    assert_ok(db_write_backup(db, backup_path, &err));
    db_close(db);
    test_store_close(store);

    g_autoptr(GDir) listing = g_dir_open(directory, 0, nullptr);
    assert_string_equal(g_dir_read_name(listing), DB_FILE_NAME);
    assert_null(g_dir_read_name(listing));
    struct stat status;
    assert_int_equal(stat(backup_path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    test_store_assert_sql(directory, "SELECT count(*), journal_mode FROM flows, pragma_journal_mode",
                          "500|delete");

    store = test_store_open(directory, (store_options_t){});
    assert_int_equal(test_store_add_flow(store, "192.0.2.1", 80, 0), 501);
    test_store_close(store);
    test_store_assert_consistent(directory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        temp_directory_test(test_newer_schema_is_rejected_and_unmodified),
        temp_directory_test(test_foreign_files_are_rejected_and_unmodified),
        temp_directory_test(test_migration_is_atomic),
        temp_directory_test(test_second_writer_is_rejected),
        temp_directory_test(test_database_files_have_mode_0640_and_only_one_remains_after_close),
        temp_directory_test(test_backup_is_a_single_complete_file_with_mode_0600),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
