#include "support/check.h"

#include <glib.h>
#include <stdlib.h>
#include <time.h>

#include "base/addr.h"
#include "base/clock.h"
#include "base/parse.h"

static const int64_t reference_time_ns = 1711893600 * NS_PER_S; /* 2024-03-31 14:00 UTC */

static void test_all_time_formats_parse_to_same_timestamp(void **)
{
    static const char *const inputs[] = {
        "1711893600",
        " 1711893600.000 ",
        "2024-03-31T14:00:00Z",
        "2024-03-31T16:00:00.000000+0200",
        "2024-03-31 09:00-05:00",
        "2024-03-31 14:00 UTC",
        "2024-03-31 15:00",
        "2024/3/31 15:00:00",
        "31.03.2024 15:00",
        "31/03/2024 15:00",
        "3/31/2024 3:00 PM",
        "31 MAR 2024 15:00",
        "March 31, 2024 3:00:00 pm",
        "Sun, 31 Mar 2024 14:00:00 GMT",
        "31-Mar-2024 15:00",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(inputs); i++) {
        int64_t ns = 0;
        ntc_error_t err;
        if (parse_time(inputs[i], &ns, &err) != NTC_OK || ns != reference_time_ns)
            fail_msg("%s", inputs[i]);
    }
}

static void test_fractional_seconds_are_exact(void **)
{
    int64_t ns;
    ntc_error_t err;
    assert_int_equal(parse_time("1711893600.123456789", &ns, &err), NTC_OK);
    assert_int_equal(ns, reference_time_ns + 123456789);
    assert_int_equal(parse_time("2024-03-31T14:00:00,25Z", &ns, &err), NTC_OK);
    assert_int_equal(ns, reference_time_ns + 250 * NS_PER_MS);
}

static void test_ambiguous_and_invalid_times_are_rejected(void **)
{
    int64_t ns;
    ntc_error_t err;
    assert_int_equal(parse_time("01/02/2024", &ns, &err), NTC_EUSAGE);
    assert_non_null(strstr(err.text, "ambiguous"));
    static const char *const invalid_inputs[] = {
        "", "2024-02-30", "31/03/24", "1711893600000", "2024-03-31 14:00 CEST", "2024-03-31 13:00 PM", "soon"
    };
    for (size_t i = 0; i < G_N_ELEMENTS(invalid_inputs); i++)
        assert_int_equal(parse_time(invalid_inputs[i], &ns, &err), NTC_EUSAGE);
}

static void test_duration_is_relative_and_unitless_number_is_absolute(void **)
{
    int64_t ns;
    ntc_error_t err;
    assert_int_equal(parse_absolute_or_relative_time("2 Hours ago", reference_time_ns, &ns, &err), NTC_OK);
    assert_int_equal(ns, reference_time_ns - 7200 * NS_PER_S);
    assert_int_equal(parse_absolute_or_relative_time("now", reference_time_ns, &ns, &err), NTC_OK);
    assert_int_equal(ns, reference_time_ns);
    assert_int_equal(parse_absolute_or_relative_time("60", reference_time_ns, &ns, &err), NTC_OK);
    assert_int_equal(ns, 60 * NS_PER_S);
}

static void test_durations_and_sizes_are_scaled_by_unit(void **)
{
    int64_t value;
    ntc_error_t err;
    assert_int_equal(parse_duration(" 30 Days ", &value, &err), NTC_OK);
    assert_int_equal(value, 30 * 86400 * NS_PER_S);
    assert_int_equal(parse_duration("1.5", &value, &err), NTC_OK);
    assert_int_equal(value, 1500 * NS_PER_MS);
    assert_int_equal(parse_size("10 GB", &value, &err), NTC_OK);
    assert_int_equal(value, 10000000000);
    assert_int_equal(parse_size("32MiB", &value, &err), NTC_OK);
    assert_int_equal(value, 32 << 20);
    static const char *const invalid_inputs[] = { "", "-1", "nan", "1e300", "5 parsecs", "1 s s", "1,5" };
    for (size_t i = 0; i < G_N_ELEMENTS(invalid_inputs); i++)
        assert_int_equal(parse_duration(invalid_inputs[i], &value, &err), NTC_EUSAGE);
}

static void test_parse_booleans_protocols_and_integers(void **)
{
    ntc_error_t err;
    bool flag = false;
    uint8_t proto;
    int64_t number;
    assert_int_equal(parse_bool(" Yes", &flag, &err), NTC_OK);
    assert_true(flag);
    assert_int_equal(parse_bool("", &flag, &err), NTC_EUSAGE);
    assert_int_equal(parse_protocol("UDP ", &proto, &err), NTC_OK);
    assert_string_equal(protocol_get_name(proto), "udp");
    assert_int_equal(parse_protocol("256", &proto, &err), NTC_EUSAGE);
    assert_int_equal(parse_integer("080", 0, 100, &number, &err), NTC_OK);
    assert_int_equal(number, 80);
    assert_int_equal(parse_integer("8x", 0, 100, &number, &err), NTC_EUSAGE);
}

static void assert_range(const char *prefix, const char *expected_first, const char *expected_last)
{
    addr_range_t range;
    char text[ADDR_TEXT_SIZE];
    assert_true(addr_parse_range(prefix, &range));
    addr_format(&range.first, text);
    assert_string_equal(text, expected_first);
    addr_format(&range.last, text);
    assert_string_equal(text, expected_last);
}

static void test_cidr_prefixes_parse_to_ranges(void **)
{
    assert_range("10.1.2.3/9", "10.0.0.0", "10.127.255.255");
    assert_range("0.0.0.0/0", "0.0.0.0", "255.255.255.255");
    assert_range("2001:DB8::1", "2001:db8::1", "2001:db8::1");
    assert_range("2001:db8::/112", "2001:db8::", "2001:db8::ffff");
    assert_false(addr_parse_range("10.0.0.0/33", &(addr_range_t){}));
    assert_false(addr_parse_range("", &(addr_range_t){}));
}

int main(void)
{
    setenv("TZ", "XXX-1", 1); /* One hour ahead of UTC. */
    tzset();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_all_time_formats_parse_to_same_timestamp),
        cmocka_unit_test(test_fractional_seconds_are_exact),
        cmocka_unit_test(test_ambiguous_and_invalid_times_are_rejected),
        cmocka_unit_test(test_duration_is_relative_and_unitless_number_is_absolute),
        cmocka_unit_test(test_durations_and_sizes_are_scaled_by_unit),
        cmocka_unit_test(test_parse_booleans_protocols_and_integers),
        cmocka_unit_test(test_cidr_prefixes_parse_to_ranges),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
