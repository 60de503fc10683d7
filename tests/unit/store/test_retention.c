#include "store/db/db_writer.h"
#include "store/retention/quota.h"
#include "support/check.h"
#include "support/test_store.h"

enum {
    SIZE_LIMIT_BYTES = 3000000
};

/** Polls for up to 60 s until `condition`, an expression over `stats`, is true. */
#define WAIT_UNTIL(store, condition)                                                       \
    do {                                                                                   \
        store_stats_t stats;                                                               \
        for (int tries = 0; store_get_stats(store, &stats), !(condition); g_usleep(10000)) \
            assert_true(++tries < 6000);                                                   \
    } while (0)

static void assert_completed(void *, int ret, const ntc_error_t *err)
{
    if (ret != NTC_OK)
        fail_msg("%s", err->text);
}

static store_prune_request_t run_prune(const char *directory, store_prune_request_t request)
{
    store_t *store = test_store_open(directory, (store_options_t){});
    store_submit_prune(store, &request, assert_completed, nullptr);
    test_store_close(store);
    return request;
}

static void populate_store(const char *directory, store_limits_t limits, size_t count, int64_t start_ns)
{
    store_t *store = test_store_open(directory, (store_options_t){ .limits = limits });
    test_store_add_synthetic_flows(store, count, start_ns);
    test_store_close(store);
}

static uint64_t get_disk_usage(const char *directory)
{
    db_t *db = test_store_open_reader(directory);
    uint64_t bytes = db_get_disk_usage(db);
    db_close(db);
    return bytes;
}

static void add_labels(const char *directory, int64_t flow_id, const flow_filter_t *rule)
{
    db_t *db = test_store_open_writer(directory);
    assert_ok(db_add_flow_label(db, "OWN", flow_id, &(label_add_result_t){}, &err));
    assert_ok(db_add_label_rule(db, "RULE", rule, 0, &(label_add_result_t){}, &err));
    db_close(db);
}

static void test_age_is_measured_from_insertion_time(void **state)
{
    const store_limits_t limits = { .max_age_ns = 3600 * NS_PER_S };
    populate_store(*state, limits, 100, 0);
    test_store_assert_sql(*state, "SELECT count(*) FROM flows", "100");
    add_labels(*state, 7, &(flow_filter_t){ .has_until = true, .until_ns = 150 * NS_PER_MS });
    /* Simulates row 9 being inserted while the system clock was one year ahead. */
    test_store_assert_sql(
        *state, "UPDATE flow_row SET stored = stored + iif(id = 9, 31536000, -4000) WHERE id <= 97", "");
    populate_store(*state, limits, 0, 0);
    test_store_assert_sql(*state, "SELECT group_concat(id) FROM (SELECT id FROM flows ORDER BY id)",
                          "1,2,7,9,98,99,100");
    test_store_assert_consistent(*state);
}

static void test_size_limit_is_never_exceeded(void **state)
{
    store_t *store = test_store_open(
        *state, (store_options_t){ .limits.max_bytes = SIZE_LIMIT_BYTES, .queue_bytes = 200000 });
    for (int64_t iteration = 0; iteration < 50; iteration++) {
        test_store_add_synthetic_flows(store, 400, TEST_STORE_START_NS + iteration * 40 * NS_PER_S);
        store_stats_t stats;
        store_get_stats(store, &stats);
        assert_in_range(stats.file_bytes, 0, SIZE_LIMIT_BYTES);
    }
    test_store_close(store);
    assert_in_range(get_disk_usage(*state), SIZE_LIMIT_BYTES / 2, SIZE_LIMIT_BYTES);
    test_store_assert_sql(*state, "SELECT max(id), max(id) - min(id) + 1 = count(*) FROM flows", "20000|1");
    test_store_assert_consistent(*state);
}

static uint64_t count_labelled_flows(const char *directory, int64_t label_id)
{
    db_t *db = test_store_open_reader(directory);
    g_autoptr(GArray) labels = nullptr;
    assert_ok(db_list_labels(db, &labels, &err));
    uint64_t flow_count = 0;
    assert_ok(db_count_rule_flows(db, &g_array_index(labels, label_t, label_id - 1), &flow_count, &err));
    db_close(db);
    return flow_count;
}

/* Each rule matches all flows after its since_ns, and has precedence over the earlier rules. */
static void test_rule_quota_retains_labelled_flows_within_size_limit(void **state)
{
    const store_limits_t limits = { .max_bytes = SIZE_LIMIT_BYTES };
    populate_store(*state, limits, 1, 0);
    uint64_t labelled_total = 0;
    for (int64_t iteration = 1; iteration <= 3; iteration++) {
        flow_filter_t match = { .has_since = true,
                                .since_ns = TEST_STORE_START_NS + iteration * 10000 * NS_PER_S };
        db_t *db = test_store_open_writer(*state);
        assert_ok(db_add_label_rule(db, "ALL", &match, 0, &(label_add_result_t){}, &err));
        db_close(db);
        populate_store(*state, limits, 20000, match.since_ns);

        uint64_t flow_count = count_labelled_flows(*state, iteration);
        assert_in_range(flow_count, QUOTA_MIN_FLOWS, 5000);
        labelled_total += flow_count;
        g_autofree char *sql = g_strdup_printf("SELECT last_id - %" G_GINT64_FORMAT " FROM label ORDER BY id",
                                               (iteration - 1) * 20000 + 1);
        g_autofree char *rule_range_size = test_store_run_sql(*state, sql);
        assert_int_equal(g_ascii_strtoull(rule_range_size, nullptr, 10), flow_count);
        assert_in_range(get_disk_usage(*state), SIZE_LIMIT_BYTES / 2, SIZE_LIMIT_BYTES);
    }
    test_store_assert_sql(*state, "SELECT sum(id > 59000) FROM flows", "1001");
    assert_int_equal(
        run_prune(*state, (store_prune_request_t){ .before_ns = INT64_MAX }).retained_labelled_rows,
        labelled_total);
    test_store_assert_consistent(*state);
}

static void test_lowering_size_limit_retains_rule_labelled_flows(void **state)
{
    populate_store(*state, (store_limits_t){}, 20000, TEST_STORE_START_NS);
    add_labels(*state, 1, &(flow_filter_t){ .has_since = true });
    populate_store(*state, (store_limits_t){ .max_bytes = SIZE_LIMIT_BYTES }, 0, 0);
    populate_store(*state, (store_limits_t){ .max_bytes = SIZE_LIMIT_BYTES }, 100, TEST_STORE_START_NS);
    test_store_assert_sql(*state, "SELECT count(*), max(id) FROM flows", "20000|20000");
}

static void test_prune_uses_packet_time_and_shrinks_file(void **state)
{
    populate_store(*state, (store_limits_t){}, 100, TEST_STORE_START_NS);
    populate_store(*state, (store_limits_t){}, 10000, 0);
    add_labels(*state, 200, &(flow_filter_t){ .has_until = true });
    uint64_t bytes_before = get_disk_usage(*state);
    store_prune_request_t result =
        run_prune(*state, (store_prune_request_t){ .before_ns = TEST_STORE_START_NS });
    assert_int_equal(result.deleted_rows, 9998);
    assert_int_equal(result.retained_labelled_rows, 2);
    assert_in_range(result.file_bytes, 1, bytes_before / 4);
    test_store_assert_consistent(*state);

    populate_store(*state, (store_limits_t){}, 1, 0);
    test_store_assert_sql(*state, "SELECT count(*), max(id) FROM flows", "103|10101");
}

static void test_open_row_is_never_deleted(void **state)
{
    store_t *store = test_store_open(*state, (store_options_t){});
    assert_int_equal(
        store_write_records(store, &(flow_record_t){ .flow = (flow_t){ .end_reason = FLOW_OPEN } }, 1),
        NTC_OK);
    test_store_add_synthetic_flows(store, 10, 0);
    store_prune_request_t request = { .before_ns = INT64_MAX };
    store_submit_prune(store, &request, assert_completed, nullptr);
    test_store_close(store);
    test_store_assert_sql(*state, "SELECT group_concat(id) FROM flows", "1");
}

static void test_expired_open_row_is_deleted_after_it_ends(void **state)
{
    store_t *store = test_store_open(*state, (store_options_t){ .live = true });
    flow_t flow = { .end_reason = FLOW_OPEN };
    flow_record_t row = { .flow = flow };
    assert_int_equal(store_write_records(store, &row, 1), NTC_OK);
    test_store_add_synthetic_flows(store, 1, 0);
    test_store_flush(store);
    test_store_assert_sql(*state, "UPDATE flow_row SET stored = 0", "");
    store_set_limits(store, (store_limits_t){ .max_age_ns = NS_PER_S });
    WAIT_UNTIL(store, stats.pruned_rows == 1);
    test_store_flush(store);
    test_store_flush(store);
    row.flow.end_reason = FLOW_END_IDLE;
    assert_int_equal(store_write_records(store, &row, 1), NTC_OK);
    WAIT_UNTIL(store, stats.pruned_rows == 2 && stats.row_count == 0);
    test_store_close(store);
}

static void test_wal_size_is_bounded_with_open_reader(void **state)
{
    store_t *store =
        test_store_open(*state, (store_options_t){ .live = true, .limits.max_bytes = SIZE_LIMIT_BYTES });
    db_t *reader = test_store_open_reader(*state);
    sql_execute_script(reader, "BEGIN; SELECT count(*) FROM flows");
    test_store_add_synthetic_flows(store, 15000, TEST_STORE_START_NS);
    WAIT_UNTIL(store, strstr(stats.write_error, "a reader"));
    assert_in_range(get_disk_usage(*state), 0, SIZE_LIMIT_BYTES * 1.1);
    db_close(reader);
    WAIT_UNTIL(store, stats.written_rows == 15000);
    test_store_close(store);
    test_store_assert_sql(*state, "SELECT max(id) FROM flows", "15000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        temp_directory_test(test_age_is_measured_from_insertion_time),
        temp_directory_test(test_size_limit_is_never_exceeded),
        temp_directory_test(test_rule_quota_retains_labelled_flows_within_size_limit),
        temp_directory_test(test_lowering_size_limit_retains_rule_labelled_flows),
        temp_directory_test(test_prune_uses_packet_time_and_shrinks_file),
        temp_directory_test(test_open_row_is_never_deleted),
        temp_directory_test(test_expired_open_row_is_deleted_after_it_ends),
        temp_directory_test(test_wal_size_is_bounded_with_open_reader),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
