#include "support/check.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/rng.h"
#include "table/cell.h"

static void test_locale_number_formats(void **)
{
    static const struct {
        const char *text;
        char decimal_mark;
        double value;
    } cases[] = {
        { "-12.5", '.', -12.5 },    { "+.5", '.', 0.5 },
        { "1.25E3", '.', 1250 },    { "12,5", ',', 12.5 },
        { "1,234.5", '.', 1234.5 }, { "1.234.567,5", ',', 1234567.5 },
        { "1 234,5", ',', 1234.5 }, { "1\302\240234", ',', 1234 },
        { "1,5e2", ',', 150 },      { "100000000000000000000000", '.', 1e23 },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        double value;
        assert_true(cell_parse_number(cases[i].text, cases[i].decimal_mark, &value));
        assert_true(value == cases[i].value);
    }
}

static void test_non_numeric_text_is_rejected(void **)
{
    static const char *const cases[] = { "",         "-",    ".",   "e5",    "12,5", "0,123",
                                         "1234,567", "0x1g", "nan", "1.2.3", "5 ms", "1-2" };
    double value;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_false(cell_parse_number(cases[i], '.', &value));
    assert_false(cell_parse_number("12.5", ',', &value));
}

static void test_fast_path_matches_strtod(void **)
{
    rng_t rng = rng_from_seed(1, 0);
    for (int i = 0; i < 100000; i++) {
        char text[64];
        snprintf(text, sizeof(text), "%.*f", (int)rng_next_below(&rng, 18),
                 (rng_next_double(&rng) - 0.5) * (1 << rng_next_below(&rng, 30)));
        double value;
        assert_true(cell_parse_number(text, '.', &value));
        assert_true((float)value == (float)strtod(text, nullptr));
    }
}

static void test_categories_ignore_case_and_format(void **)
{
    assert_true(cell_parse_category("443.0", '.') == 443);
    assert_true(cell_parse_category("TCP", '.') == cell_parse_category("tcp", '.'));
    assert_true(cell_parse_category("caf\303\251", '.') == cell_parse_category("CAFE\314\201", '.'));
    assert_true(cell_parse_category("82.161.239.177", ',') == cell_parse_category("82.161.239.177", '.'));
    assert_true(cell_parse_category("tcp", '.') != cell_parse_category("udp", '.'));
    assert_true(cell_parse_category("\377", '.') < 0x1p53);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_locale_number_formats),
        cmocka_unit_test(test_non_numeric_text_is_rejected),
        cmocka_unit_test(test_fast_path_matches_strtod),
        cmocka_unit_test(test_categories_ignore_case_and_format),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
