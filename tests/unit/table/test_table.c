#include "support/check.h"

#include "learn/data/table_samples.h"
#include "support/scratch_file.h"

static char *format_samples(const samples_t *samples)
{
    GString *out = g_string_new(nullptr);
    for (size_t column = 0; column < samples_get_column_count(samples); column++)
        g_string_append_printf(out, "%s,", samples_get_column(samples, column)->name);
    for (size_t row = 0; row < samples_get_count(samples); row++) {
        g_string_append_c(out, ' ');
        for (size_t column = 0; column < samples_get_column_count(samples); column++) {
            double value = samples_get_value(samples, row, column);
            if (value == FEATURE_MISSING)
                g_string_append(out, "?,");
            else
                g_string_append_printf(
                    out, samples_get_column(samples, column)->kind == FEATURE_CATEGORICAL ? "key," : "%g,",
                    value);
        }
        g_string_append(out, samples_get_label(samples, row));
    }
    return g_string_free(out, FALSE);
}

/** Returns the loaded columns and rows as text, or the error message without the path. */
static char *load_table(void **state, const char *text, table_source_t source)
{
    g_autofree char *path = write_temp_file(state, text, -1);
    source.path = path;
    source.max_memory = source.max_memory ? source.max_memory : UINT64_MAX;
    table_samples_t table;
    ntc_error_t err;
    if (table_samples_load(&source, &table, &err) != NTC_OK)
        return g_strdup(err.text + strlen(path));
    char *description = format_samples(table.samples);
    samples_free(table.samples);
    return description;
}

static void assert_load_result(void **state, const char *text, table_source_t source,
                               const char *expected_prefix)
{
    g_autofree char *loaded = load_table(state, text, source);
    if (!g_str_has_prefix(loaded, expected_prefix))
        fail_msg("%s\nactual: %s", text, loaded);
}

static void test_format_variants_parse_to_same_rows(void **state)
{
    static const char arff[] =
        "% A comment\n@RELATION <r>,,\n@ATTRIBUTE a NUMERIC,,\n\n@attribute 'b' real\n@attribute "
        "class{X,Y,Z},,\n"
        "@DATA,,\n1.5,2000,'X'\n% Another\n?, 4, \"Y\" % why\n5\t6\tX\n";
    static const char *const cases[] = {
        "a,b,class\n1.5,2000,X\n?,4,Y\n5,6,X\n",
        "\357\273\277\"a\", \"b\",\"class\"\r\n\"1.5\",2e3,\"X\"\r\n\r\nNaN,4.0,Y\r\n5,6,x\r\n,,\r\n",
        "sep=;\na;b;class\n1,5;2.000;X\n-Infinity;4;Y\n5;6;X\n",
        "a,b,class\n\"1,5\",2000,X\n,4,Y\n5,6,X\n",
        "a,b,class\n1.5,\"2,000\",X\n#DIV/0!,4,Y\n5,6,X\n",
        "Flows, measured in May\nExported by,me\n\na,b,class,\n1.5,2000,X,\nn/a,4,Y,\n5,6,X,\n",
        ",a,b,class\n0,1.5,2000,X\n1,,4,Y\n2,5,6,X\n3,7,8,?\n",
        arff,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *loaded = load_table(state, cases[i], (table_source_t){});
        assert_string_equal(loaded, "a,b, 1.5,2000,X ?,4,Y 5,6,X");
    }
}

static void test_header_and_column_type_inference(void **state)
{
    static const char *const cases[][2] = {
        { "1,2,X\n3,4,Y\n5,6,X\n", "column 1,column 2, 1,2,X 3,4,Y 5,6,X" },
        { "4,8,266\n3,4,Y\n", "4,8, 3,4,Y" },
        { "x,0,1\n7,5,1\n8,6,0\n", "x,0, 7,5,1 8,6,0" },
        { "a,0.5,0.25,c\n1,2,3,X\n", "a,0.5,0.25, 1,2,3,X" },
        { "a,a,c\n3,4,Y\n", "a,a (column 2), 3,4,Y" },
        { "ip,sack,c\n192.168.100.200,Y,NY\n192.168.100.201,N,N\n10.0.0.1,?,Y\n",
          "ip,sack, key,1,NY key,0,N key,?,Y" },
        { "@relation r\n@attribute 's t' string\n@attribute c {'it\\'s'}\n@data\n'a,b','it\\'s'\n",
          "s t, key,it's" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_load_result(state, cases[i][0], (table_source_t){}, cases[i][1]);
}

static void test_errors_report_line_and_column(void **state)
{
    static const char *const cases[][2] = {
        { "", ": the file is empty" },
        { "a,b,c\n", ": there are no rows" },
        { "a,b,c\n1,2,X\n3,4,X\n5,six,Y\n", ", line 4, column 2 (b): 'six' is not a number" },
        { "1,two,X\n3,4,Y\n5,6,X\n", ", line 1, column 2 (column 2): 'two' is not a number" },
        { "one,2.5,0\n3,4,1\n5,6,0\n", ", line 1, column 1 (column 1): 'one' is not a number" },
        { "a,b,c\n1,2 ms,X\n3,4 ms,X\n", ", line 2, column 2 (b): '2 ms' is not a number" },
        { "a;b;c\n1;2,500;X\n", ", line 2, column 2 (b): '2,500' has an ambiguous" },
        { "a;b;c\n1;2.500;X\n", ", line 2, column 2 (b): '2.500' has an ambiguous" },
        { "a;b;c\n1,5;2,5;X\n1.5;2;X\n", ", line 3, column 1 (a): '1.5' has a different decimal mark" },
        { "a,b,c\n1,2,X\n3,4,X\n5,6\n", ", line 4: the row ends after column 2 of 3" },
        { "a,b,c\n1,2,X\n3,4,X\n5,6,7,Y\n", ", line 4, column 4: the table has only 3 columns" },
        { "a,b,c\n1,2,caf\351\n", ", line 2: 'caf\351' is not UTF-8" },
        { "@relation r\n@attribute a numeric\n1\n", ", line 3: expected @attribute or @data" },
        { "@relation r\n@attribute a\n", ", line 2: an attribute needs" },
        { "@attribute a real\n@attribute c {X}\n@data\n{0 1}\n", ", line 4: sparse rows" },
        { "@attribute a real\n@attribute c {X}\n@data\n1,'X\n",
          ", line 4, column 2: the value does not end" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_load_result(state, cases[i][0], (table_source_t){}, cases[i][1]);
}

static void test_columns_by_name_number_and_range(void **state)
{
    const char *text = "Kind,a,b,Flow Size,g,e\nX,1,2,3,4,5\n";
    const char *ignore[] = { "2-3, flow_size" };
    assert_load_result(
        state, text,
        (table_source_t){ .class_column = "kind", .group_column = "5", .ignore = ignore, .ignore_count = 1 },
        "e, 5,X");
    assert_load_result(state, text, (table_source_t){ .class_column = "knid" },
                       " has no column 'knid'; did you mean 'Kind'?");
    assert_load_result(state, text, (table_source_t){ .class_column = "7" },
                       " has no column '7'; expected a name, or a number from 1 to 6");
    assert_load_result(state, text, (table_source_t){ .max_memory = 10 }, ": its rows would need");
}

static void test_threads_preserve_row_and_error_order(void **state)
{
    g_autoptr(GString) text = g_string_new("a,class\n");
    for (int i = 0; i < 20000; i++)
        g_string_append_printf(text, "%d,C%d\n", i, i % 7);
    g_autofree char *single_threaded = load_table(state, text->str, (table_source_t){ .threads = 1 });
    assert_load_result(state, text->str, (table_source_t){ .threads = 4 }, single_threaded);

    for (int i = 0; i < 20000; i++)
        g_string_append(text, "x,C0\n");
    assert_load_result(state, text->str, (table_source_t){ .threads = 4 }, ", line 20002, column 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        temp_directory_test(test_format_variants_parse_to_same_rows),
        temp_directory_test(test_header_and_column_type_inference),
        temp_directory_test(test_errors_report_line_and_column),
        temp_directory_test(test_columns_by_name_number_and_range),
        temp_directory_test(test_threads_preserve_row_and_error_order),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
