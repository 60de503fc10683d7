#include <glib.h>
#include <inttypes.h>
#include <netinet/tcp.h>

#include "base/rng.h"
#include "support/check.h"
#include "support/frames.h"

typedef struct {
    meter_t *meter;
    int event_count;
    flow_t flow; /* From the last event. */
    flow_event_t event;
} meter_fixture_t;

static void record_event(void *context, const flow_event_t *event)
{
    meter_fixture_t *fixture = context;
    fixture->event_count++;
    fixture->flow = *event->flow;
    fixture->event = *event;
}

static int setup_live_meter(void **state)
{
    meter_fixture_t *fixture = *state = g_new0(meter_fixture_t, 1);
    meter_options_t options = { flow_settings_get_defaults(), flow_window_make(4), .report_open_flows = true,
                                .on_flow_event = record_event, .context = fixture };
    ntc_error_t err;
    return meter_new(&options, &fixture->meter, &err);
}

static int teardown_meter(void **state)
{
    meter_free(((meter_fixture_t *)*state)->meter);
    g_free(*state);
    return 0;
}

static void add_packet_at(meter_fixture_t *fixture, int time_ms)
{
    uint8_t bytes[TEST_FRAME_MAX_SIZE];
    frame_t frame =
        make_test_frame(bytes, (test_packet_t){ time_ms * NS_PER_MS, 40000, .payload_length = 10 });
    meter_add_frame(fixture->meter, &frame);
    meter_flush(fixture->meter);
}

static int count_events_until(meter_fixture_t *fixture, int time_ms)
{
    meter_advance_clock(fixture->meter, time_ms * NS_PER_MS);
    return fixture->event_count;
}

static void test_idle_flow_is_reported_once_then_expires_without_packets(void **state)
{
    meter_fixture_t *fixture = *state;
    add_packet_at(fixture, 0);
    assert_int_equal(count_events_until(fixture, 1900), 0);
    assert_int_equal(count_events_until(fixture, 2400), 1);
    assert_int_equal(fixture->flow.end_reason, FLOW_OPEN);
    assert_int_equal(count_events_until(fixture, 59900), 1);
    assert_int_equal(count_events_until(fixture, 60600), 2);
    assert_int_equal(fixture->flow.end_reason, FLOW_END_IDLE);
    assert_int_equal(fixture->flow.last_ns, 0);
    assert_true(fixture->event.was_reported && !fixture->event.window_changed);
}

static void test_active_flow_is_reported_on_full_window_then_every_two_seconds(void **state)
{
    meter_fixture_t *fixture = *state;
    for (int time_ms = 0; time_ms < 4; time_ms++) {
        assert_int_equal(fixture->event_count, 0);
        add_packet_at(fixture, time_ms);
    }
    assert_true(fixture->event_count == 1 && fixture->event.window_changed);
    for (int time_ms = 10; time_ms < 10000; time_ms += 10)
        add_packet_at(fixture, time_ms);
    assert_int_equal(fixture->event_count, 5);
    assert_int_equal(fixture->flow.summary_count, 4);
}

static void test_reduced_timeout_applies_to_open_flows(void **state)
{
    meter_fixture_t *fixture = *state;
    add_packet_at(fixture, 0);
    flow_settings_t settings = flow_settings_get_defaults();
    settings.idle_ns = NS_PER_S;
    meter_configure(fixture->meter, &settings, flow_window_make(4));
    assert_int_equal(count_events_until(fixture, 1600), 1);
    assert_int_equal(meter_count_open_flows(fixture->meter), 0);
}

typedef struct {
    int64_t now_ns, last_event_ns;
    int event_count, burst_count; /* A burst is the events of one point in time. */
} burst_counter_t;

static void count_burst(void *context, const flow_event_t *event)
{
    burst_counter_t *counter = context;
    if (!event->was_reported)
        return;
    counter->event_count++;
    counter->burst_count += counter->now_ns != counter->last_event_ns;
    counter->last_event_ns = counter->now_ns;
}

static void test_updates_of_many_flows_come_in_one_burst_a_second(void **)
{
    enum {
        FLOW_COUNT = 4000,
        DURATION_S = 20
    };
    burst_counter_t counter = {};
    meter_t *meter;
    meter_options_t options = { .settings = flow_settings_get_defaults(),
                                .window = flow_window_make(1),
                                .report_open_flows = true,
                                .on_flow_event = count_burst,
                                .context = &counter };
    assert_int_equal(meter_new(&options, &meter, &(ntc_error_t){ "" }), NTC_OK);
    for (int i = 0; i < FLOW_COUNT * DURATION_S; i++) { /* Each flow has one packet a second. */
        counter.now_ns = i * NS_PER_S / FLOW_COUNT;
        uint8_t bytes[TEST_FRAME_MAX_SIZE];
        frame_t frame = make_test_frame(bytes, (test_packet_t){ .time_ns = counter.now_ns,
                                                                .client_port = 40000 + i % FLOW_COUNT,
                                                                .payload_length = 10 });
        meter_add_frame(meter, &frame);
        meter_flush(meter);
    }
    meter_free(meter);
    assert_in_range(counter.burst_count, DURATION_S / 2, DURATION_S);
    assert_in_range(counter.event_count, FLOW_COUNT * (DURATION_S / 4), FLOW_COUNT * (DURATION_S / 2));
}

static void append_counters(void *text, const flow_event_t *event)
{
    const flow_t *flow = event->flow;
    g_string_append_printf(text, "%u %u %u %" PRId64 " %" PRId64 " %u", flow->port[SIDE_CLIENT],
                           flow->end_reason, flow->quality, flow->first_ns, flow->last_ns,
                           flow->dialogue.turn_count);
    for (side_t side = 0; side < SIDE_COUNT; side++)
        g_string_append_printf(text, " %" PRIu64 " %" PRIu64 "\n", flow->packets[side], flow->bytes[side]);
}

/* Returns the counters of the flows in long random connections, with rare pauses and TCP flags (g_free). */
static char *meter_long_flows(uint64_t seed, flow_window_t window)
{
    static const uint8_t rare_flags[] = { TH_SYN, TH_SYN | TH_ACK, TH_FIN | TH_ACK, TH_RST };
    GString *text = g_string_new(nullptr);
    meter_t *meter;
    meter_options_t options = { .settings = flow_settings_get_defaults(),
                                .window = window,
                                .on_flow_event = append_counters,
                                .context = text };
    options.settings.max_flows = seed % 2 ? 5 : 1000;
    assert_int_equal(meter_new(&options, &meter, &(ntc_error_t){ "" }), NTC_OK);
    rng_t rng = rng_from_seed(seed, 0);
    test_packet_t packet = {};
    for (int i = 0; i < 20000; i++) {
        packet.time_ns += rng_next_below(&rng, rng_next_below(&rng, 2000) ? 400 : 200000) * NS_PER_MS;
        packet.client_port = 40000 + rng_next_below(&rng, 6);
        packet.from_server = rng_next_below(&rng, 2);
        packet.tcp_flags =
            rng_next_below(&rng, 100) ? TH_ACK : rare_flags[rng_next_below(&rng, sizeof(rare_flags))];
        packet.tcp_flags *= packet.client_port % 2;
        packet.seq += packet.payload_length = rng_next_below(&rng, 200);
        uint8_t bytes[TEST_FRAME_MAX_SIZE];
        frame_t frame = make_test_frame(bytes, packet);
        meter_add_frame(meter, &frame);
    }
    meter_end_all_flows(meter, FLOW_END_EOF);
    meter_free(meter);
    return g_string_free(text, false);
}

/* No flow is steady in the unlimited window, so each packet takes the general path. */
static void test_steady_flows_are_counted_like_others(void **)
{
    for (uint64_t seed = 0; seed < 8; seed++) {
        g_autofree char *expected = meter_long_flows(seed, flow_window_make(FLOW_WINDOW_ALL));
        g_autofree char *actual = meter_long_flows(seed, flow_window_make(1));
        assert_true(strlen(expected) > 1000);
        assert_string_equal(actual, expected);
    }
}

/* Uses few ports and sequence numbers, so that connections collide. Some packets are corrupt, truncated or
 * out of order. */
static frame_t make_random_frame(rng_t *rng, uint8_t *bytes, int64_t *time_ns)
{
    static const uint8_t flags[] = { 0,      0,      TH_SYN,          TH_SYN | TH_ACK, TH_ACK,
                                     TH_ACK, TH_ACK, TH_FIN | TH_ACK, TH_RST };
    int64_t step_ns = INT64_C(1) << rng_next_below(rng, 37);
    *time_ns += rng_next_below(rng, 8) ? step_ns : -MIN(step_ns, *time_ns);
    test_packet_t packet = { *time_ns };
    packet.client_port = rng_next_below(rng, 12);
    packet.from_server = rng_next_below(rng, 2);
    packet.tcp_flags = flags[rng_next_below(rng, sizeof(flags))];
    packet.seq = rng_next_below(rng, 3);
    packet.payload_length = rng_next_below(rng, 2) * 100;
    frame_t frame = make_test_frame(bytes, packet);
    bytes[5] = rng_next_below(rng, 2); /* The IP ID. */
    while (rng_next_below(rng, 4) == 0) {
        uint32_t offset = rng_next_below(rng, 40);
        bytes[offset] = rng_next(rng);
    }
    if (rng_next_below(rng, 10) == 0)
        frame.captured_length = rng_next_below(rng, frame.captured_length);
    return frame;
}

static void test_counters_are_consistent_for_random_packets(void **)
{
    counters_t sum = {};
    for (uint64_t seed = 0; seed < 16; seed++) {
        meter_options_t options = { flow_settings_get_defaults(),
                                    flow_window_make(seed & 1 ? 4 : FLOW_WINDOW_ALL),
                                    .report_open_flows = seed & 2 };
        options.settings.max_flows = seed & 4 ? 1 + seed : 1000;
        options.settings.active_ns = (seed & 8 ? 20 : 300) * NS_PER_S;
        checked_meter_t *meter = checked_meter_new(options);
        rng_t rng = rng_from_seed(seed, 0);
        int64_t time_ns = 0;
        uint8_t bytes[TEST_FRAME_MAX_SIZE];
        for (int i = 0; i < 5000; i++)
            checked_meter_add_frame(meter, make_random_frame(&rng, bytes, &time_ns));
        counters_t counters = checked_meter_finish(meter);
        counters_merge(&sum, &counters);
    }
    assert_true(sum.duplicates && sum.malformed && sum.truncated && sum.unmatched_fragments &&
                sum.evicted_flows);
}

#define live_meter_test(test) cmocka_unit_test_setup_teardown(test, setup_live_meter, teardown_meter)

int main(void)
{
    const struct CMUnitTest tests[] = {
        live_meter_test(test_idle_flow_is_reported_once_then_expires_without_packets),
        live_meter_test(test_active_flow_is_reported_on_full_window_then_every_two_seconds),
        live_meter_test(test_reduced_timeout_applies_to_open_flows),
        cmocka_unit_test(test_updates_of_many_flows_come_in_one_burst_a_second),
        cmocka_unit_test(test_steady_flows_are_counted_like_others),
        cmocka_unit_test(test_counters_are_consistent_for_random_packets),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
