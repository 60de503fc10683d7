#include <glib.h>

#include "base/options.h"
#include "support/check.h"

static const option_t rows[] = { { "output", 'o', "FILE" }, { "verbose" } };

static int on_option(void *log, size_t row_index, char *value, ntc_error_t *)
{
    g_string_append_printf(log, "%s=%s ", rows[row_index].name, value ?: "");
    return NTC_OK;
}

static int on_operand(void *log, char *operand, ntc_error_t *)
{
    g_string_append_printf(log, "[%s] ", operand);
    return NTC_OK;
}

static void assert_parsed_as(const char *command_line, const char *expected)
{
    g_auto(GStrv) argv = g_strsplit(command_line, " ", 0);
    g_autoptr(GString) log = g_string_new(nullptr);
    option_parser_t parser = { "program", OPTION_TABLE(rows), on_option, on_operand, .context = log };
    ntc_error_t err;
    int ret = options_parse(&parser, (int)g_strv_length(argv), argv, &err);
    assert_string_equal(ret == NTC_OK ? log->str : err.text, expected);
}

static void test_options_and_operands_keep_their_order(void **)
{
    assert_parsed_as("program a -o x --verbose b -- --output", "[a] output=x verbose= [b] [--output] ");
}

static void test_errors_name_the_option(void **)
{
    assert_parsed_as("program -o", "-o needs a value: FILE");
    assert_parsed_as("program --output=", "the value of --output is empty");
    assert_parsed_as("program --verbose=1", "--verbose takes no value");
    assert_parsed_as("program --ouptut=x", "unknown option --ouptut; did you mean --output?");
    assert_parsed_as("program -z", "unknown option -z; see 'program --help'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_options_and_operands_keep_their_order),
        cmocka_unit_test(test_errors_name_the_option),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
