#include "support/check.h"

#include <netinet/in.h>

#include "base/clock.h"
#include "label/label_set.h"
#include "support/scratch_file.h"

#define HEADER "capture,proto,src_ip,src_port,dst_ip,dst_port,label,first_seen,last_seen\n"

static int load_labels(void **state, const char *text, label_set_t **set, ntc_error_t *err)
{
    g_autofree char *path = write_temp_file(state, text, -1);
    return label_set_load(path, set, err);
}

/** Returns the label that matches a 100 ms flow from 10.0.0.1:1000 to 10.0.0.2:80, or "none". */
static const char *match_flow(label_set_t *set, const char *capture, double start_s, uint64_t payload)
{
    flow_t flow = { .port = { 1000, 80 }, .proto = IPPROTO_TCP, .payload_bytes = { payload } };
    flow.first_ns = (int64_t)(start_s * NS_PER_S);
    flow.last_ns = flow.first_ns + 100 * NS_PER_MS;
    assert_true(addr_parse("10.0.0.1", &flow.addr[0]) && addr_parse("10.0.0.2", &flow.addr[1]));
    const label_row_t *row = label_set_match(set, capture, &flow);
    return row ? row->label : "none";
}

static void test_untimed_row_matches_first_flow_with_payload(void **state)
{
    label_set_t *set;
    ntc_error_t err;
    assert_int_equal(load_labels(state, HEADER "/x/a.pcap,TCP,10.0.0.2,80,10.0.0.1,1000,WWW\n", &set, &err),
                     NTC_OK);
    assert_string_equal(match_flow(set, "/x/b.pcap", 1, 9), "none");
    assert_string_equal(match_flow(set, "/x/a.pcap", 2, 0), "none");
    assert_false(label_set_is_matched(set, 0));
    assert_string_equal(match_flow(set, "/x/a.pcap", 3, 9), "WWW");
    assert_string_equal(match_flow(set, "/x/a.pcap", 4, 9), "none");
    assert_true(label_set_is_matched(set, 0));
    label_set_free(set);
}

static void test_time_ranges_distinguish_flows_with_same_tuple(void **state)
{
    label_set_t *set;
    ntc_error_t err;
    assert_int_equal(load_labels(state,
                                 HEADER ",6,10.0.0.1,1000,10.0.0.2,80,LATE,2023-11-14T22:15:00Z\n"
                                        ",6.0,10.0.0.1,1000.0,10.0.0.2,80,EARLY,1700000000,1700000010\n",
                                 &set, &err),
                     NTC_OK);
    assert_string_equal(match_flow(set, "/a", 1699999990, 1), "none");
    assert_string_equal(match_flow(set, "/a", 1700000005, 1), "EARLY");
    assert_string_equal(match_flow(set, "/a", 1700000050, 1), "none");
    assert_string_equal(match_flow(set, "/a", 1700000100.7, 1), "LATE");
    label_set_free(set);
}

static void test_capture_is_relative_to_the_file(void **state)
{
    label_set_t *set;
    ntc_error_t err;
    assert_int_equal(load_labels(state, HEADER "in/../a.pcap,udp,::1,1,::2,2,X\n", &set, &err), NTC_OK);
    g_autofree char *expected = g_build_filename(*state, "a.pcap", nullptr);
    assert_string_equal(label_set_get_row(set, 0)->capture, expected);
    label_set_free(set);
}

static void test_errors_report_line_and_column(void **state)
{
    static const char *const cases[][2] = {
        { HEADER, "no rows" },
        { HEADER "a,tcp,10.0.0.300,1,10.0.0.2,2,X\n", "line 2: column 3 (src_ip): '10.0.0.300'" },
        { HEADER "a,tcp,10.0.0.1,1,10.0.0.2,65536,X\n", "line 2: column 6 (dst_port)" },
        { HEADER "a,tcp,10.0.0.1,1,10.0.0.2,2,\n", "line 2: column 7 (label)" },
        { HEADER "a,tcp,10.0.0.1,1,10.0.0.2,2,X,1700000009,1700000001\n", "ends before it starts" },
        { HEADER
          "a,tcp,10.0.0.1,1,10.0.0.2,2,X\na,tcp,10.0.0.2,2,10.0.0.1,1,x\na,tcp,10.0.0.2,2,10.0.0.1,1,Y\n",
          "line 4: the label Y contradicts X, which line 2" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        label_set_t *set;
        ntc_error_t err;
        assert_int_equal(load_labels(state, cases[i][0], &set, &err), NTC_EINPUT);
        if (!strstr(err.text, cases[i][1]))
            fail_msg("%s", err.text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        temp_directory_test(test_untimed_row_matches_first_flow_with_payload),
        temp_directory_test(test_time_ranges_distinguish_flows_with_same_tuple),
        temp_directory_test(test_capture_is_relative_to_the_file),
        temp_directory_test(test_errors_report_line_and_column),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
