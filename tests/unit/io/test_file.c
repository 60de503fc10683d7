#include "support/check.h"

#include <unistd.h>

#include "io/file.h"
#include "io/output_file.h"
#include "io/stream.h"

static const char *const compressors[] = { "gzip", "zstd -q", "xz -1", "bzip2" };

[[gnu::format(printf, 1, 2)]] static void run_shell(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *argv[] = { "/bin/sh", "-ec", g_strdup_vprintf(format, args), nullptr };
    va_end(args);
    int status = -1;
    g_spawn_sync(nullptr, argv, nullptr, G_SPAWN_DEFAULT, nullptr, nullptr, nullptr, nullptr, &status,
                 nullptr);
    assert_int_equal(status, 0);
    g_free(argv[2]);
}

static GBytes *read_file(const char *path)
{
    GBytes *content = nullptr;
    ntc_error_t err;
    assert_int_equal(file_read(path, 1 << 24, &content, &err), NTC_OK);
    return content;
}

static void test_multi_member_files_are_decompressed(void **state)
{
    assert_int_equal(chdir(*state), 0);
    run_shell("seq 90000 >half; cat half half >plain");
    GBytes *plain = read_file("plain");
    for (size_t i = 0; i < G_N_ELEMENTS(compressors); i++) {
        run_shell("%s <half >one; cat one one >compressed", compressors[i]);
        GBytes *decompressed = read_file("compressed");
        assert_true(g_bytes_equal(plain, decompressed));
        g_bytes_unref(decompressed);
    }
    g_bytes_unref(plain);
}

static size_t count_bytes_before_error(const char *path, const char *expected_message)
{
    stream_t *stream = nullptr;
    ntc_error_t err;
    assert_int_equal(stream_open(path, &stream, &err), NTC_OK);
    const uint8_t *block;
    size_t total = 0;
    ssize_t size;
    while ((size = stream_read_block(stream, &block, &err)) > 0)
        total += size;
    stream_close(stream);
    assert_int_equal(size, NTC_EINPUT);
    assert_non_null(strstr(err.text, expected_message));
    return total;
}

static void test_data_before_corruption_is_returned(void **state)
{
    assert_int_equal(chdir(*state), 0);
    for (size_t i = 0; i < G_N_ELEMENTS(compressors); i++) {
        run_shell("seq 9 | %s | head -c -2 >short-file", compressors[i]);
        assert_int_equal(count_bytes_before_error("short-file", "data is truncated"), 18);
    }
    run_shell("{ seq 9 | gzip | head -c -8; printf 12345678; } >bad-checksum");
    assert_int_equal(count_bytes_before_error("bad-checksum", "corrupt"), 18);
}

static void test_unreadable_files_return_specific_error_codes(void **state)
{
    assert_int_equal(chdir(*state), 0);
    run_shell("seq 9 >small; printf 'PK\\3\\4...' >book.xlsx");
    GBytes *content = nullptr;
    ntc_error_t err;
    assert_int_equal(file_read("small", 17, &content, &err), NTC_ELIMIT);
    assert_int_equal(file_read("absent", 99, &content, &err), -ENOENT);
    assert_int_equal(file_read(".", 99, &content, &err), -EISDIR);
    assert_int_equal(file_read("book.xlsx", 99, &content, &err), NTC_EINPUT);
    assert_non_null(strstr(err.text, "zip"));
}

static void test_file_replacement_is_atomic(void **state)
{
    assert_int_equal(chdir(*state), 0);
    run_shell("printf old >file; chmod 640 file; ln -s file link");
    output_file_t file;
    ntc_error_t err;
    assert_int_equal(output_file_open(&file, "link", 0, &err), NTC_OK);
    fputs("half", file.stream);
    output_file_discard(&file);
    run_shell("test $(cat file) = old; test $(ls | wc -l) = 2");

    assert_int_equal(output_file_write_all("link", "new", 3, 0, &err), NTC_OK);
    run_shell("test $(cat file) = new; test -L link; test $(stat -c %%a file) = 640");
    assert_int_equal(output_file_write_all("/dev/full", "new", 3, 0, &err), -ENOSPC);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        /* First, because a new file may reuse the inode of an input that another test has deleted. */
        temp_directory_test(test_file_replacement_is_atomic),
        temp_directory_test(test_multi_member_files_are_decompressed),
        temp_directory_test(test_data_before_corruption_is_returned),
        temp_directory_test(test_unreadable_files_return_specific_error_codes),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
