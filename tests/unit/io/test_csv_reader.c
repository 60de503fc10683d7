#include "support/check.h"

#include "io/csv_reader.h"
#include "support/scratch_file.h"

/** Returns each record formatted as "line:field|field ", or the error message without the path. */
static char *read_records(void **state, const char *text, gssize size)
{
    g_autofree char *path = write_temp_file(state, text, size);
    csv_reader_t *reader;
    ntc_error_t err;
    assert_int_equal(csv_reader_open(path, &reader, &err), NTC_OK);
    GString *out = g_string_new(nullptr);
    csv_record_t record;
    int ret;
    while ((ret = csv_reader_next(reader, &record, &err)) > 0) {
        g_string_append_printf(out, "%d:", (int)record.line);
        for (size_t i = 0; i < record.count; i++)
            g_string_append_printf(out, "%s%c", record.fields[i], i + 1 < record.count ? '|' : ' ');
    }
    if (ret < 0)
        g_string_assign(out, err.text + strlen(path));
    csv_reader_close(reader);
    return g_string_free(out, FALSE);
}

static void test_csv_dialects(void **state)
{
    static const char *const cases[][2] = {
        { "a,b\n1,2\n", "1:a|b 2:1|2 " },
        { "\357\273\277a,b\r\n1,2", "1:a|b 2:1|2 " },
        { "a,b\r1,2\r", "1:a|b 2:1|2 " },
        { "a;b\n1,5;2,5\n", "1:a|b 2:1,5|2,5 " },
        { "a\tb\tc\n1\t\t3\n", "1:a|b|c 2:1||3 " },
        { "\"a\"\t\"b\"\t\"c\"\n\"1\"\t\t\"3\"\n", "1:a|b|c 2:1||3 " },
        { "a,b\nx;y,2\nu;v,3\n", "1:a|b 2:x;y|2 3:u;v|3 " },
        { " a , b \n\n  \n,\n\"\",\"\"\n1,2\n", "1:a|b 6:1|2 " },
        { "a, \"b,\"\"c\"\"\"\n\"1\r\n\r\n2\",3\n4,5\n", "1:a|b,\"c\" 2:1\n\n2|3 5:4|5 " },
        { "a,b\n5\" disk,2\n3,4\n", "1:a|b 2:5\" disk|2 3:3|4 " },
        { "a,b\n1,\"2\n3,4\n", ", line 2, column 2: unterminated quote" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *actual = read_records(state, cases[i][0], -1);
        assert_string_equal(actual, cases[i][1]);
    }
}

static void test_utf16_error_names_the_encoding(void **state)
{
    g_autofree char *actual = read_records(state, "\377\376a\0,\0b\0", 8);
    assert_non_null(strstr(actual, "UTF-16"));
}

static void test_crlf_across_blocks_is_one_line_ending(void **state)
{
    /* With 5-byte lines, some block ends in CR for any power-of-two block size. */
    g_autoptr(GString) text = g_string_new(nullptr);
    enum {
        LINE_COUNT = 1100000
    };
    for (int i = 0; i < LINE_COUNT; i++)
        g_string_append(text, "a,b\r\n");
    g_autofree char *path = write_temp_file(state, text->str, -1);
    line_reader_t *reader;
    ntc_error_t err;
    assert_int_equal(line_reader_open(path, &reader, &err), NTC_OK);
    line_t line = {};
    while (line_reader_next(reader, &line, &err) > 0)
        assert_int_equal(line.length, 3);
    assert_int_equal(line.number, LINE_COUNT);
    line_reader_close(reader);
}

static void test_oversized_line_is_rejected(void **state)
{
    g_autofree char *text = g_strnfill(LINE_MAX_BYTES + 1, 'x');
    g_autofree char *actual = read_records(state, text, -1);
    assert_string_equal(actual, ", line 1: longer than the limit of 16 MiB");
}

static void test_header_is_detected_by_column_names(void **state)
{
    static const csv_column_t columns[] = { { "src_ip|source", true }, { "label|class", true }, { "note" } };
    int positions[G_N_ELEMENTS(columns)];
    csv_reader_t *reader;
    ntc_error_t err;
    g_autofree char *path = write_temp_file(state, "Flows of May\n\nClass,LABEL,Src IP\n", -1);
    assert_int_equal(csv_reader_open(path, &reader, &err), NTC_OK);
    assert_int_equal(csv_reader_read_header(reader, columns, 3, positions, &err), NTC_OK);
    assert_memory_equal(positions, ((int[]){ 2, 1, -1 }), sizeof(positions));
    csv_reader_close(reader);

    g_free(write_temp_file(state, "Flows of May\nsource,kind\n", -1));
    assert_int_equal(csv_reader_open(path, &reader, &err), NTC_OK);
    assert_int_equal(csv_reader_read_header(reader, columns, 3, positions, &err), NTC_EINPUT);
    assert_non_null(strstr(err.text, "'label'"));
    csv_reader_close(reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        temp_directory_test(test_csv_dialects),
        temp_directory_test(test_utf16_error_names_the_encoding),
        temp_directory_test(test_crlf_across_blocks_is_one_line_ending),
        temp_directory_test(test_oversized_line_is_rejected),
        temp_directory_test(test_header_is_detected_by_column_names),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
