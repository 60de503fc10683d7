#include "pipeline/pipeline.h"
#include "support/check.h"
#include "support/frames.h"
#include "support/test_store.h"

typedef struct {
    void *directory;
    pipeline_options_t options;
    pipeline_t *pipeline;
    store_t *store;
} pipeline_fixture_t;

static int setup_live_pipeline(void **state)
{
    pipeline_fixture_t *fixture = *state = g_new0(pipeline_fixture_t, 1);
    assert_int_equal(setup_temp_directory(&fixture->directory), 0);
    fixture->store = test_store_open(fixture->directory, (store_options_t){ .live = true });
    fixture->options =
        (pipeline_options_t){ flow_settings_get_defaults(),
                              .sinks = { { store_get_sink(fixture->store) }, 1 }, .interface = "eth0" };
    assert_ok(model_load_bundled(&fixture->options.model, &err));
    assert_ok(pipeline_new(&fixture->options, &fixture->pipeline, &err));
    return 0;
}

static int teardown_pipeline(void **state)
{
    pipeline_fixture_t *fixture = *state;
    pipeline_free(fixture->pipeline);
    test_store_close(fixture->store);
    test_store_assert_consistent(fixture->directory);
    model_unref(fixture->options.model);
    int ret = teardown_temp_directory(&fixture->directory);
    g_free(fixture);
    return ret;
}

static void send_udp(pipeline_fixture_t *fixture, int64_t time_ms, uint16_t port, uint8_t payload_length)
{
    uint8_t bytes[TEST_FRAME_MAX_SIZE];
    frame_t frame = make_test_frame(bytes, (test_packet_t){ TEST_STORE_START_NS + time_ms * NS_PER_MS, port,
                                                            .payload_length = payload_length });
    pipeline_add_frame(fixture->pipeline, &frame);
}

static void end_flows_and_flush(pipeline_fixture_t *fixture)
{
    pipeline_end_all_flows(fixture->pipeline, FLOW_END_SHUTDOWN);
    test_store_flush(fixture->store);
}

static void wait_for_sql_result(pipeline_fixture_t *fixture, const char *sql, const char *expected)
{
    for (int attempt = 0; attempt < 3000; attempt++, g_usleep(10000)) {
        g_autofree char *actual = test_store_run_sql(fixture->directory, sql);
        if (g_strcmp0(actual, expected) == 0)
            return;
    }
    test_store_assert_sql(fixture->directory, sql, expected);
}

static void test_open_flow_updates_a_single_row(void **state)
{
    pipeline_fixture_t *fixture = *state;
    const char *sql = "SELECT count(label), source, client_packets, ifnull(end_reason, 'open') FROM flows";
    send_udp(fixture, 0, 40000, 10);
    pipeline_tick(fixture->pipeline, TEST_STORE_START_NS + 3 * NS_PER_S);
    wait_for_sql_result(fixture, sql, "1|eth0|1|open");
    for (int ms = 3000; ms < 3005; ms++)
        send_udp(fixture, ms, 40000, 10);
    pipeline_flush(fixture->pipeline);
    wait_for_sql_result(fixture, sql, "1|eth0|4|open");
    end_flows_and_flush(fixture);
    test_store_assert_sql(fixture->directory, sql, "1|eth0|6|shutdown");
}

typedef struct {
    record_sink_t sink;
    record_sink_t *store;
} dropping_sink_t;

/* Drops the updates of open rows, as a store with a full queue does. */
static int drop_open_updates(record_sink_t *sink, flow_record_t *records, size_t count)
{
    record_sink_t *store = ((dropping_sink_t *)sink)->store;
    for (flow_record_t *record = records; record < records + count; record++) {
        record->is_dropped = record->is_update && record->flow.end_reason == FLOW_OPEN;
        if (!record->is_dropped)
            assert_int_equal(store->write_batch(store, record, 1), NTC_OK);
    }
    return NTC_OK;
}

static void test_final_record_makes_up_for_a_dropped_update(void **state)
{
    pipeline_fixture_t *fixture = *state;
    dropping_sink_t sink = { { drop_open_updates }, store_get_sink(fixture->store) };
    pipeline_free(fixture->pipeline);
    fixture->options.sinks.sinks[0] = &sink.sink;
    assert_ok(pipeline_new(&fixture->options, &fixture->pipeline, &err));
    send_udp(fixture, 0, 40000, 10);
    for (int ms = 3000; ms < 3005; ms++)
        send_udp(fixture, ms, 40000, 10);
    for (int i = 0; i < 6; i++) /* The same packets, with a full window in the first record. */
        send_udp(fixture, 3005 + i, 40001, 10);
    end_flows_and_flush(fixture);
    test_store_assert_sql(fixture->directory, "SELECT sum(packets) FROM traffic_counter", "12");
    test_store_assert_sql(fixture->directory,
                          "SELECT max(length(digests)) - min(length(digests)) < 4 FROM flow_row", "1");
}

static void test_continuation_rows_reference_first_row_within_one_batch(void **state)
{
    pipeline_fixture_t *fixture = *state;
    for (int second = 0; second < 1000; second += 10)
        send_udp(fixture, second * 1000, 40000, 1 + second / 10);
    end_flows_and_flush(fixture);
    test_store_assert_sql(
        fixture->directory,
        "SELECT count(*), sum(continues = 1), sum(packets), count(DISTINCT confidence) FROM flows",
        "4|3|100|1");
}

static void test_model_swap_drops_no_flows_and_stores_shadow_predictions(void **state)
{
    pipeline_fixture_t *fixture = *state;
    for (int port = 0; port < 20000; port++) {
        if (port % 1000 == 0)
            assert_ok(pipeline_set_models(fixture->pipeline, fixture->options.model,
                                          port % 2000 ? fixture->options.model : nullptr, &err));
        for (int packet = 0; packet < 4; packet++)
            send_udp(fixture, port, 40000 + port, port % 200 + 1);
    }
    end_flows_and_flush(fixture);
    test_store_assert_sql(fixture->directory,
                          "SELECT count(*), sum(packets), sum(shadow_label = label) FROM flows",
                          "20000|80000|10000");
    pipeline_stats_t stats;
    pipeline_get_stats(fixture->pipeline, &stats);
    assert_int_equal(stats.counters.in_flows, 80000);
    assert_int_equal(stats.classified_flows, 20000);
    assert_int_equal(stats.shadow_classified_flows, 10000);
    assert_int_equal(stats.shadow_disagreements + stats.open_flows, 0);
}

#define live_meter_test(test) cmocka_unit_test_setup_teardown(test, setup_live_pipeline, teardown_pipeline)

int main(void)
{
    const struct CMUnitTest tests[] = {
        live_meter_test(test_open_flow_updates_a_single_row),
        live_meter_test(test_final_record_makes_up_for_a_dropped_update),
        live_meter_test(test_continuation_rows_reference_first_row_within_one_batch),
        live_meter_test(test_model_swap_drops_no_flows_and_stores_shadow_predictions),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
