#include "support/check.h"

#include <glib.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/decimal.h"
#include "base/rng.h"

static void assert_double_format(double value, const char *expected)
{
    char text[DECIMAL_BUFFER_SIZE];
    *decimal_format_double(text, value) = '\0';
    assert_string_equal(text, expected);
}

static void test_integers_match_printf(void **)
{
    rng_t rng = rng_from_seed(1, 0);
    for (uint64_t i = 0; i < 200000; i++) {
        uint64_t value = i < 20000 ? i : rng_next(&rng) >> rng_next_below(&rng, 64);
        char text[DECIMAL_BUFFER_SIZE], expected[DECIMAL_BUFFER_SIZE];
        *decimal_format_integer(text, value) = '\0';
        snprintf(expected, sizeof(expected), "%" PRIu64, value);
        assert_string_equal(text, expected);
    }
}

static void test_doubles_omit_trailing_zeros(void **)
{
    assert_double_format(0, "0");
    assert_double_format(-0.0, "0");
    assert_double_format(-1460, "-1460");
    assert_double_format(0x1p53 - 1, "9007199254740991");
    assert_double_format(0.1, "0.1");
    assert_double_format(0.0001, "0.0001");
    assert_double_format(0.000056, "5.6e-05");
    assert_double_format(100.0 / 6, "16.6666666667");
    assert_double_format(9.9999999999999, "10");
    assert_double_format(99999999999.99999, "100000000000");
    assert_double_format(1e-20, "1e-20");
    assert_double_format(-1.5e300, "-1.5e+300");
}

static void test_doubles_keep_twelve_significant_digits(void **)
{
    rng_t rng = rng_from_seed(2, 0);
    for (int i = 0; i < 200000; i++) {
        double value = ldexp(1 + rng_next_double(&rng), (int)rng_next_below(&rng, 160) - 80);
        char text[DECIMAL_BUFFER_SIZE];
        *decimal_format_double(text, value) = '\0';
        assert_true(fabs(g_ascii_strtod(text, nullptr) - value) <= 5.01e-12 * value);
    }
}

static void test_seconds_are_exact(void **)
{
    static const struct {
        int64_t ns;
        const char *text;
    } cases[] = { { 0, "0" },
                  { 1700000000000000001, "1700000000.000000001" },
                  { 1700000000250000000, "1700000000.25" },
                  { -500000000, "-0.5" },
                  { INT64_MIN, "-9223372036.854775808" } };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        char text[DECIMAL_BUFFER_SIZE];
        *decimal_format_seconds(text, cases[i].ns) = '\0';
        assert_string_equal(text, cases[i].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_integers_match_printf),
        cmocka_unit_test(test_doubles_omit_trailing_zeros),
        cmocka_unit_test(test_doubles_keep_twelve_significant_digits),
        cmocka_unit_test(test_seconds_are_exact),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
