#include "support/check.h"

#include <glib.h>

#include "base/text.h"

static void assert_equal_and_free(char *actual, const char *expected)
{
    assert_string_equal(actual, expected);
    g_free(actual);
}

static void test_control_characters_are_escaped(void **)
{
    assert_equal_and_free(text_escape_unprintable("Zürich\033[2J\n"), "Zürich\\x1b[2J\\x0a");
    assert_equal_and_free(text_escape_unprintable("\xff\xc2\x9b"), "\\xff\\xc2\\x9b");
}

static void test_csv_formula_escaping_round_trips(void **)
{
    assert_equal_and_free(text_escape_csv_field("WWW"), "WWW");
    assert_equal_and_free(text_escape_csv_field("=SUM(1,\"2\")"), "\"'=SUM(1,\"\"2\"\")\"");
    assert_equal_and_free(text_escape_csv_field("'@x"), "''@x");
    assert_string_equal(text_unescape_csv_field("''@x"), "'@x");
    assert_string_equal(text_unescape_csv_field("'tis"), "'tis");
}

static const char *find_suggestion(const char *word)
{
    static const char *const candidates[] = { "status", "stop", "top", "flow.idle_timeout" };
    text_suggestion_t suggestion = { .word = word };
    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++)
        text_suggestion_add_candidate(&suggestion, candidates[i]);
    return suggestion.best_match;
}

static void test_only_similar_words_are_suggested(void **)
{
    assert_string_equal(find_suggestion("stauts"), "status");
    assert_string_equal(find_suggestion("idle_timeout"), "flow.idle_timeout");
    assert_null(find_suggestion("banana"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_control_characters_are_escaped),
        cmocka_unit_test(test_csv_formula_escaping_round_trips),
        cmocka_unit_test(test_only_similar_words_are_suggested),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
