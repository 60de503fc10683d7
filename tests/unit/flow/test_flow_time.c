#include "base/rng.h"
#include "flow/packet_clock.h"
#include "flow/timer_wheel.h"
#include "support/check.h"

static void test_timers_expire_once_within_one_tick_of_deadline(void **)
{
    enum {
        TIMER_COUNT = 300
    };
    int64_t deadlines[TIMER_COUNT] = {}, now_ns = 0; /* 0: not scheduled. */
    timer_wheel_t wheel = {};
    rng_t rng = { 1 };
    for (int iteration = 0; iteration < 20000; iteration++) {
        uint32_t id = rng_next_below(&rng, TIMER_COUNT);
        deadlines[id] = iteration % 5 ? now_ns + 1 + rng_next_below(&rng, 200000) * NS_PER_MS : 0;
        if (deadlines[id])
            timer_wheel_schedule(&wheel, id, now_ns, deadlines[id]);
        else
            timer_wheel_cancel(&wheel, id);

        now_ns += rng_next_below(&rng, iteration % 1000 ? 500 : 5000000) * NS_PER_MS;
        while ((id = timer_wheel_pop_expired(&wheel, now_ns)) != TIMER_WHEEL_NONE) {
            assert_in_range(deadlines[id], 1, now_ns);
            deadlines[id] = 0;
        }
        for (id = 0; id < TIMER_COUNT; id++)
            assert_true(deadlines[id] == 0 || deadlines[id] > now_ns - 300 * NS_PER_MS);
    }
    timer_wheel_clear(&wheel);
}

static void test_pop_earliest_returns_timers_in_deadline_order(void **)
{
    timer_wheel_t wheel = {};
    timer_wheel_schedule(&wheel, 2, 0, 3600 * NS_PER_S);
    timer_wheel_schedule(&wheel, 0, 0, NS_PER_S);
    timer_wheel_schedule(&wheel, 1, 0, NS_PER_S);
    for (uint32_t id = 0; id < 3; id++)
        assert_int_equal(timer_wheel_pop_earliest(&wheel), id);
    assert_int_equal(timer_wheel_pop_earliest(&wheel), TIMER_WHEEL_NONE);
    timer_wheel_clear(&wheel);
}

static void test_packet_clock_ignores_backward_jumps(void **)
{
    static const int64_t steps[][2] = {
        { 5000, 5000 }, { 4998, 5000 }, { 5001, 5001 }, /* Slight reordering. */
        { 1000, 5001 }, { 5002, 5002 },                 /* An outlier timestamp. */
        { 2000, 5002 }, { 2030, 5032 }, { 2100, 5102 }, /* A backward clock step. */
    };
    packet_clock_t clock = {};
    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
        packet_clock_advance(&clock, steps[i][0] * NS_PER_S);
        assert_int_equal(clock.now_ns, steps[i][1] * NS_PER_S);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_timers_expire_once_within_one_tick_of_deadline),
        cmocka_unit_test(test_pop_earliest_returns_timers_in_deadline_order),
        cmocka_unit_test(test_packet_clock_ignores_backward_jumps),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
