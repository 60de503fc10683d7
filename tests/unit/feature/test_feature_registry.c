/* Property tests for all features, on flows of random packet summaries. */
#include "support/check.h"

#include <glib.h>
#include <math.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/rng.h"
#include "feature/feature.h"

enum {
    MOORE_COUNT = 248,
    MAX_PACKETS = 120,
    MAX_FEATURES = 1024
};

static void test_moore_features_come_first_and_in_order(void **)
{
    for (int number = 1; number <= MOORE_COUNT; number++) {
        char prefix[16];
        snprintf(prefix, sizeof(prefix), "m%03d_", number);
        const feature_info_t *info = feature_get_info(number - 1);
        assert_true(g_str_has_prefix(info->name, prefix));
        bool export_only = number == 2 || (number >= 103 && number <= 106) || number == 209;
        assert_int_equal(!!(info->flags & FEATURE_EXPORT_ONLY), export_only);
    }
}

static void test_names_are_unique_and_need_no_quotes(void **)
{
    for (size_t i = 0; i < feature_get_count(); i++) {
        const char *name = feature_get_info(i)->name;
        assert_int_equal(feature_find(name), i);
        assert_int_equal(strspn(name, G_CSET_a_2_z G_CSET_DIGITS "_"), strlen(name));
    }
    assert_int_equal(feature_find("m031"), -1);
    assert_true(feature_get_count() <= MAX_FEATURES);
}

/* With `full_range`, times, sizes and sequence numbers are arbitrary; otherwise their ranges are small, so
 * that they often collide. */
static packet_summary_t make_random_packet(rng_t *rng, bool full_range)
{
    uint32_t range = full_range ? UINT32_MAX : 3000;
    return (packet_summary_t){ .time_ns = full_range ? (int64_t)rng_next(rng)
                                                     : rng_next_below(rng, 4000) * NS_PER_MS,
                               .seq = rng_next_below(rng, range) - 1000,
                               .ack = rng_next_below(rng, range) - 1000,
                               .payload_length = rng_next_below(rng, 2) * rng_next_below(rng, range / 4),
                               .header_length = 40 + rng_next_below(rng, 40),
                               .window = rng_next_below(rng, 8) * 9000,
                               .payload_captured = rng_next(rng),
                               .mss_or_urgent = rng_next(rng),
                               .tcp_flags = rng_next_below(rng, 4) ? TH_ACK : rng_next(rng),
                               .flags = rng_next_below(rng, 4) ? rng_next_below(rng, 2) : rng_next(rng),
                               .window_scale = rng_next_below(rng, 16),
                               .sack_blocks = rng_next_below(rng, 5) };
}

static flow_t make_random_flow(rng_t *rng, packet_summary_t *packets)
{
    flow_t flow = { .proto = rng_next_below(rng, 4) ? IPPROTO_TCP : IPPROTO_UDP,
                    .summary_count = rng_next_below(rng, 1 + rng_next_below(rng, MAX_PACKETS)),
                    .packet_summaries = packets };
    bool full_range = rng_next_below(rng, 4) == 0;
    for (uint32_t i = 0; i < flow.summary_count; i++)
        packets[i] = make_random_packet(rng, full_range);
    return flow;
}

static void test_values_are_finite_and_times_not_negative(void **)
{
    rng_t rng = rng_from_seed(1, 0);
    feature_plan_t *plan = feature_plan_new_all();
    for (int iteration = 0; iteration < 5000; iteration++) {
        packet_summary_t packets[MAX_PACKETS];
        double values[MAX_FEATURES];
        flow_t flow = make_random_flow(&rng, packets);
        feature_plan_compute(plan, &flow, values);
        for (size_t i = 0; i < feature_get_count(); i++) {
            assert_true(isfinite(values[i]));
            if (i < MOORE_COUNT && *feature_get_info(i)->unit == 's' && values[i] != FEATURE_MISSING &&
                values[i] < 0)
                fail_msg("%s is %g", feature_get_info(i)->name, values[i]);
        }
    }
    feature_plan_free(plan);
}

static void test_values_are_independent_of_plan_and_previous_flows(void **)
{
    rng_t rng = rng_from_seed(2, 0);
    feature_plan_t *full_plan = feature_plan_new_all();
    for (int iteration = 0; iteration < 5000; iteration++) {
        packet_summary_t packets[MAX_PACKETS];
        double expected[MAX_FEATURES], values[6];
        int indexes[G_N_ELEMENTS(values)];
        for (size_t i = 0; i < G_N_ELEMENTS(indexes); i++)
            indexes[i] = (int)rng_next_below(&rng, feature_get_count());
        feature_plan_t *subset_plan = feature_plan_new(indexes, G_N_ELEMENTS(indexes));
        flow_t flow = make_random_flow(&rng, packets);
        feature_plan_compute(full_plan, &flow, expected);
        feature_plan_compute(subset_plan, &flow, values);
        for (size_t i = 0; i < G_N_ELEMENTS(indexes); i++)
            if (values[i] != expected[indexes[i]])
                fail_msg("%s differs", feature_get_info(indexes[i])->name);
        feature_plan_free(subset_plan);
    }
    feature_plan_free(full_plan);
}

/* Compares against a per-byte reference map, with sequence numbers that wrap around. */
static void test_each_byte_is_unique_or_retransmitted(void **)
{
    int indexes[] = { feature_find("m043_unique_bytes_sent_a_b"), feature_find("m051_rexmt_data_bytes_a_b") };
    feature_plan_t *plan = feature_plan_new(indexes, G_N_ELEMENTS(indexes));
    rng_t rng = rng_from_seed(3, 0);
    for (int iteration = 0; iteration < 2000; iteration++) {
        packet_summary_t packets[MAX_PACKETS];
        bool sent[2200] = {};
        double expected[2] = {}, values[2];
        uint32_t max_length = 1 + rng_next_below(&rng, 200);
        for (size_t i = 0; i < MAX_PACKETS; i++) {
            uint32_t start = rng_next_below(&rng, 2000), length = 1 + rng_next_below(&rng, max_length);
            packets[i] =
                (packet_summary_t){ .seq = start - 1000, .payload_length = length, .tcp_flags = TH_ACK };
            for (uint32_t byte = start; byte < start + length; sent[byte++] = true)
                expected[sent[byte]]++;
        }
        feature_plan_compute(
            plan,
            &(flow_t){ .proto = IPPROTO_TCP, .summary_count = MAX_PACKETS, .packet_summaries = packets },
            values);
        assert_memory_equal(values, expected, sizeof(values));
    }
    feature_plan_free(plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_moore_features_come_first_and_in_order),
        cmocka_unit_test(test_names_are_unique_and_need_no_quotes),
        cmocka_unit_test(test_values_are_finite_and_times_not_negative),
        cmocka_unit_test(test_values_are_independent_of_plan_and_previous_flows),
        cmocka_unit_test(test_each_byte_is_unique_or_retransmitted),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
