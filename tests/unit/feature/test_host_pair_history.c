#include "support/check.h"

#include <glib.h>

#include "base/clock.h"
#include "feature/feature.h"
#include "feature/moore/host_pair_history.h"

static double open_flow(host_pair_history_t *history, uint32_t host, int64_t start_seconds)
{
    flow_t flow = { .addr = { addr_from_v4((const uint8_t *)&host) }, .first_ns = start_seconds * NS_PER_S };
    flow_event_t event = { .flow = &flow, .slot = host % 100 };
    host_pair_history_add_flow(history, &event);
    return host_pair_history_get_interval(history, &event);
}

static void test_interval_is_missing_after_backward_clock_step(void **)
{
    host_pair_history_t *history = host_pair_history_new();
    assert_true(open_flow(history, 1, 0) == FEATURE_MISSING);
    assert_true(open_flow(history, 1, 500) == 500);
    assert_true(open_flow(history, 1, 100) == FEATURE_MISSING);
    assert_true(open_flow(history, 1, 100) == 0);
    host_pair_history_free(history);
}

static void test_only_inactive_pairs_are_evicted(void **)
{
    host_pair_history_t *history = host_pair_history_new();
    open_flow(history, 0, 0);
    open_flow(history, 1, 0);
    for (uint32_t host = 2; host <= 2 * HOST_PAIR_HISTORY_CAPACITY; host++) {
        open_flow(history, host, 0);
        if (host == HOST_PAIR_HISTORY_CAPACITY)
            assert_true(open_flow(history, 1, 5) == 5);
    }
    assert_true(open_flow(history, 1, 7) == 2);
    assert_true(open_flow(history, 0, 7) == FEATURE_MISSING);
    host_pair_history_free(history);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_interval_is_missing_after_backward_clock_step),
        cmocka_unit_test(test_only_inactive_pairs_are_evicted),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
