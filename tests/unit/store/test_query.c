/* Each query result is compared with equivalent SQL on the `flows` view. */
#include <inttypes.h>

#include "store/read/sampling.h"
#include "store/read/traffic.h"
#include "support/check.h"
#include "support/test_store.h"

/** Stores 30 minutes of flows, then flows with earlier timestamps, then one open row. */
static int setup_database(void **state)
{
    setup_temp_directory(state);
    store_t *store = test_store_open(*state, (store_options_t){});
    test_store_add_synthetic_flows(store, 18000, TEST_STORE_START_NS);
    test_store_add_synthetic_flows(store, 2000, TEST_STORE_START_NS - 150 * NS_PER_S);
    synthetic_flow_t synthetic;
    make_synthetic_flow(&synthetic, &(rng_t){ 1 }, TEST_STORE_START_NS, 1);
    synthetic.flow.end_reason = FLOW_OPEN;
    synthetic.flow.last_ns += 900 * NS_PER_S;
    synthetic.flow.bytes[SIDE_SERVER] = 1000000;
    assert_int_equal(store_write_records(store, &(flow_record_t){ .flow = synthetic.flow }, 1), NTC_OK);
    test_store_close(store);
    return 0;
}

static int append_id(const flow_record_t *row, void *text, ntc_error_t *)
{
    g_string_append_printf(text, "%s%" PRId64, ((GString *)text)->len ? "," : "", row->id);
    return NTC_OK;
}

static void assert_query_rows(const char *directory, const flow_query_t *query, const char *where)
{
    db_t *db = test_store_open_reader(directory);
    g_autoptr(GString) ids = g_string_new(nullptr);
    assert_ok(db_iterate_flows(db, query, append_id, ids, &err));
    db_close(db);
    g_autofree char *sql = g_strdup_printf(
        "SELECT group_concat(id) FROM (SELECT id FROM (SELECT id FROM flows WHERE %s) ORDER BY id)", where);
    test_store_assert_sql(directory, sql, ids->str);
}

static flow_filter_t make_time_match(int64_t since_ms, int64_t until_ms)
{
    return (flow_filter_t){ .has_since = true,
                            .has_until = true,
                            .since_ns = TEST_STORE_START_NS + since_ms * NS_PER_MS + 500,
                            .until_ns = TEST_STORE_START_NS + until_ms * NS_PER_MS + 500 };
}

static flow_filter_t make_host_match(const char *text)
{
    flow_filter_t match = {};
    assert_ok(operand_list_parse_hosts(text, &match.hosts, &err));
    return match;
}

static const operand_list_t *parse_ports(const char *text)
{
    const operand_list_t *ports = nullptr;
    assert_ok(operand_list_parse_ports(text, &ports, &err));
    return ports;
}

static void test_filters_select_expected_rows(void **state)
{
    const struct {
        flow_query_t query;
        const char *where;
    } cases[] = {
        { { .filter.predicted_class = "a", .tail_count = 300 }, "label = 'A' ORDER BY id DESC LIMIT 300" },
        { { .filter.predicted_class = "unknown", .tail_count = 99999, .with_packet_summaries = true },
          "label = 'UNKNOWN'" },
        { { .filter.only_open = true }, "end_reason IS NULL" },
        { { .filter.after_id = 19990, .filter.source = "eth0" }, "id > 19990 AND source = 'eth0'" },
        { { .filter = { .min_confidence = 0.3, .has_max_confidence = true, .max_confidence = 0.31 } },
          "confidence BETWEEN 0.3 AND 0.31" },
        { { .filter = { .ports = parse_ports("52-54,8000"), .has_proto = true, .proto = 17 } },
          "proto = 17" },
        { { .filter = make_host_match("10.0.0.3") }, "client_ip = '10.0.0.3'" },
        { { .filter = make_host_match("10.0.0.8/31") }, "client_ip IN ('10.0.0.8', '10.0.0.9')" },
        { { .filter = make_host_match("198.0.1.0/24") }, "server_ip GLOB '198.0.1.*'" },
        { { .filter = make_host_match("192.0.0.0/4") }, "server_ip GLOB '198.*'" },
        { { .filter = make_host_match("2001:db8::/32") }, "server_ip GLOB '*:*'" },
        { { .filter = make_time_match(10000, 20000) },
          "last_seen > 1700000010.0000005 AND first_seen < 1700000020.0000005" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_query_rows(*state, &cases[i].query, cases[i].where);
}

/* The rows have no timelines, so each counts in the minute of last_seen. */
static void assert_totals(const char *directory, const traffic_query_t *query, const char *key)
{
    db_t *db = test_store_open_reader(directory);
    g_auto(traffic_result_t) result = {};
    assert_ok(db_query_traffic(db, query, &result, &err));
    db_close(db);
    assert_in_range(query->filter.since_ns - result.since_ns, 0, 60 * NS_PER_S - 1);
    assert_in_range(result.until_ns - query->filter.until_ns, 0, 60 * NS_PER_S - 1);
    g_autoptr(GString) text = g_string_new(nullptr);
    for (const traffic_row_t *row = result.rows; row < result.rows + result.row_count; row++)
        g_string_append_printf(text, "%" PRId64 " %s %" PRId64 " %" PRId64 ";", row->time_ns / NS_PER_S,
                               row->name, row->totals.flows, totals_get_bytes(&row->totals));
    g_autofree char *sql = g_strdup_printf(
        "SELECT group_concat(t || ' ' || k || ' ' || n || ' ' || b || ';', '') FROM (SELECT"
        " coalesce(CAST(last_seen AS INT) / %1$d * %1$d, 0) AS t, %2$s AS k, count(*) AS n, sum(bytes) AS b"
        " FROM flows WHERE last_seen >= %3$.0f AND last_seen < %4$.0f GROUP BY t, k ORDER BY t, b DESC LIMIT "
        "%5$d)",
        (int)(query->interval_ns / NS_PER_S), key, clock_ns_to_seconds(result.since_ns),
        clock_ns_to_seconds(result.until_ns), query->limit ? (int)query->limit : -1);
    test_store_assert_sql(directory, sql, text->str);
}

static void test_aggregates_are_exact_for_any_time_range(void **state)
{
    const flow_filter_t time_ranges[] = { make_time_match(-9999000, 9999000),
                                          make_time_match(-70123, 1234567), make_time_match(5000, 6000),
                                          make_time_match(399000, 1000001) };
    for (size_t i = 0; i < G_N_ELEMENTS(time_ranges); i++) {
        flow_filter_t filter = time_ranges[i];
        assert_totals(*state, &(traffic_query_t){ filter, TRAFFIC_BY_CLASS }, "label");
        assert_totals(*state, &(traffic_query_t){ filter, TRAFFIC_BY_CLASS, 300 * NS_PER_S }, "label");
        assert_totals(*state,
                      &(traffic_query_t){ filter, TRAFFIC_BY_CLASS, 120 * NS_PER_S, .omits_sides = true },
                      "label");
        assert_totals(*state, &(traffic_query_t){ filter, TRAFFIC_BY_CLIENT, .limit = 5 }, "client_ip");
        assert_totals(*state, &(traffic_query_t){ filter, TRAFFIC_BY_SERVER, .limit = 5 }, "server_ip");
    }
}

static void test_endpoint_aggregate_counts_distinct_clients(void **state)
{
    db_t *db = test_store_open_reader(*state);
    g_autoptr(GArray) results = nullptr;
    aggregate_query_t query = { .filter = { .predicted_class = "B" },
                                .group_by = AGGREGATE_BY_ENDPOINT,
                                .limit = 1,
                                .count_clients = true };
    assert_ok(db_aggregate_flows(db, &query, &results, &err));
    db_close(db);
    const aggregate_row_t *top = &g_array_index(results, aggregate_row_t, 0);
    g_autofree char *text = g_strdup_printf("%s|%d|%d|%" PRIu64 "|%" PRId64, top->name, top->proto, top->port,
                                            top->client_count, top->sample_id);
    test_store_assert_sql(
        *state,
        "SELECT server_ip, proto, server_port, count(DISTINCT client_ip), max(id) FROM flows"
        " WHERE label = 'B' GROUP BY 1, 2, 3 ORDER BY sum(bytes) DESC LIMIT 1",
        text);
}

static void test_largest_flows_are_sorted_by_bytes(void **state)
{
    db_t *db = test_store_open_reader(*state);
    g_autoptr(GString) ids = g_string_new(nullptr);
    assert_ok(db_iterate_largest_flows(db, &(flow_filter_t){}, 20, append_id, ids, &err));
    test_store_assert_sql(
        *state, "SELECT group_concat(id) FROM (SELECT id FROM flows ORDER BY bytes DESC, id LIMIT 20)",
        ids->str);
    assert_fails(db_visit_flow(db, 20002, append_id, ids, &err), NTC_ENOTFOUND, "20002");
    db_close(db);
}

static int count_by_quartile(const flow_record_t *row, void *counts, ntc_error_t *)
{
    ((int *)counts)[row->id / 5001]++;
    return NTC_OK;
}

static void test_sample_is_uniform_over_ids(void **state)
{
    db_t *db = test_store_open_reader(*state);
    int counts[4] = {};
    assert_ok(db_sample_flows(db, &(flow_filter_t){ .predicted_class = "A" }, 400, count_by_quartile, counts,
                              &err));
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
        assert_in_range(counts[i], 97, 103);
    db_close(db);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_filters_select_expected_rows),
        cmocka_unit_test(test_aggregates_are_exact_for_any_time_range),
        cmocka_unit_test(test_endpoint_aggregate_counts_distinct_clients),
        cmocka_unit_test(test_largest_flows_are_sorted_by_bytes),
        cmocka_unit_test(test_sample_is_uniform_over_ids),
    };
    return cmocka_run_group_tests(tests, setup_database, teardown_temp_directory);
}
