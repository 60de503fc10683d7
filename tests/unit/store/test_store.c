#include <poll.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include "store/catalog/models.h"
#include "support/check.h"
#include "support/test_store.h"

static void enqueue_row(store_t *store, flow_record_t *row)
{
    assert_int_equal(store_write_records(store, row, 1), NTC_OK);
}

static store_stats_t get_stats(store_t *store)
{
    store_stats_t stats;
    store_get_stats(store, &stats);
    return stats;
}

static sqlite3 *open_transaction(const char *directory, const char *sql)
{
    g_autofree char *path = g_build_filename(directory, DB_FILE_NAME, nullptr);
    sqlite3 *connection;
    sqlite3_open(path, &connection);
    sqlite3_busy_timeout(connection, 30000);
    assert_int_equal(sqlite3_exec(connection, sql, nullptr, nullptr, nullptr), SQLITE_OK);
    return connection;
}

static void test_flows_view_exposes_every_column(void **state)
{
    store_t *store = test_store_open(*state, (store_options_t){});
    flow_t flow = { .port = { 40000, 443 },
                    .vlan = 10,
                    .proto = 6,
                    .end_reason = FLOW_END_RST,
                    .quality = FLOW_MID_STREAM | FLOW_CONTINUED,
                    .first_ns = TEST_STORE_START_NS + 250 * NS_PER_MS,
                    .last_ns = TEST_STORE_START_NS + 1500 * NS_PER_MS,
                    .packets = { 1, 2 },
                    .bytes = { 3, 5000000000 },
                    .payload_bytes = { 5, 6 } };
    assert_true(addr_parse("203.0.113.9", &flow.addr[SIDE_CLIENT]) &&
                addr_parse("2001:db8::1", &flow.addr[SIDE_SERVER]));
    flow_record_t row = { .first_row_id = 77,
                          .flow = flow,
                          .source = "it's\xff.pcap",
                          .model_id = "m1",
                          .top_class = "WWW",
                          .confidence = 0.4F,
                          .shadow_model_id = "m2",
                          .shadow_class = "UNKNOWN" };
    enqueue_row(store, &row);
    test_store_close(store);
    test_store_assert_sql(
        *state,
        "SELECT id, source, first_seen, last_seen, proto, client_ip, client_port, server_ip, "
        "server_port, vlan FROM flows",
        "1|it's\\xff.pcap|1700000000.25|1700000001.5|6|203.0.113.9|40000|2001:db8::1|443|10");
    test_store_assert_sql(
        *state,
        "SELECT client_packets, server_packets, client_bytes, server_bytes, client_payload, "
        "server_payload, packets, bytes FROM flows",
        "1|2|3|5000000000|5|6|3|5000000003");
    test_store_assert_sql(*state,
                          "SELECT label, best_guess, confidence, model_id, end_reason, quality, continues, "
                          "shadow_label, shadow_model_id FROM flows",
                          "UNKNOWN|WWW|0.4|m1|rst|mid-stream,continued|77|UNKNOWN|m2");
}

static int assert_packet_summaries(const flow_record_t *row, void *arg, ntc_error_t *)
{
    const flow_t *flow = arg;
    assert_int_equal(row->flow.first_ns, flow->first_ns);
    assert_int_equal(row->flow.summary_count, flow->summary_count);
    assert_memory_equal(row->flow.packet_summaries, flow->packet_summaries,
                        flow->summary_count * sizeof(packet_summary_t));
    return NTC_OK;
}

static void test_open_row_update_preserves_packet_summaries(void **state)
{
    store_t *store = test_store_open(*state, (store_options_t){ .live = true });
    synthetic_flow_t synthetic;
    make_synthetic_flow(&synthetic, &(rng_t){ 1 }, TEST_STORE_START_NS + 123456000, 1);
    flow_t flow = synthetic.flow;
    flow.end_reason = FLOW_OPEN;
    flow_record_t row = { .flow = flow };
    enqueue_row(store, &row);
    test_store_flush(store);
    test_store_assert_sql(*state, "SELECT count(*), label, end_reason FROM flows", "1|UNKNOWN|NULL");
    test_store_assert_consistent(*state);

    row.flow.summary_count = 0;
    row.flow.packets[SIDE_CLIENT] = 99;
    row.flow.end_reason = FLOW_END_IDLE;
    row.top_class = "WWW";
    row.predicted_class = row.top_class;
    enqueue_row(store, &row);
    test_store_close(store);
    test_store_assert_sql(*state, "SELECT count(*), label, end_reason, client_packets FROM flows",
                          "1|WWW|idle|99");
    test_store_assert_consistent(*state);
    db_t *db = test_store_open_reader(*state);
    assert_ok(db_visit_flow(db, row.id, assert_packet_summaries, &synthetic.flow, &err));
    db_close(db);
}

static int start_job(db_t *db, void *job, ntc_error_t *err)
{
    return db_start_job(db, job, err);
}

static void test_recovery_closes_open_rows_and_jobs(void **state)
{
    store_t *store = test_store_open(*state, (store_options_t){});
    enqueue_row(store, &(flow_record_t){ .flow = (flow_t){ .packets = { 3 } } });
    assert_ok(store_run_command(store, start_job, &(stored_job_t){}, &err));
    test_store_close(store);
    test_store_close(test_store_open(*state, (store_options_t){}));
    test_store_assert_sql(*state, "SELECT end_reason, packets FROM flows", "crash|3");
    test_store_assert_consistent(*state);

    db_t *db = test_store_open_reader(*state);
    g_autoptr(GArray) jobs = nullptr;
    assert_ok(db_list_jobs(db, 5, &jobs, &err));
    assert_int_equal(g_array_index(jobs, stored_job_t, 0).state, JOB_INTERRUPTED);
    db_close(db);
}

static void test_offline_mode_blocks_on_full_queue(void **state)
{
    store_t *store = test_store_open(*state, (store_options_t){ .queue_bytes = 100000 });
    test_store_add_synthetic_flows(store, 5000, TEST_STORE_START_NS);
    assert_int_equal(get_stats(store).dropped_flows, 0);
    test_store_close(store);
    test_store_assert_sql(*state, "SELECT count(*), max(id) FROM flows", "5000|5000");
    test_store_assert_consistent(*state);
}

static void test_live_mode_counts_drops_while_database_is_locked(void **state)
{
    store_t *store = test_store_open(*state, (store_options_t){ .live = true, .queue_bytes = 100000 });
    flow_record_t open_row = {};
    enqueue_row(store, &open_row);
    test_store_flush(store);

    sqlite3 *connection = open_transaction(*state, "BEGIN IMMEDIATE");
    test_store_add_synthetic_flows(store, 1000, TEST_STORE_START_NS);
    open_row.flow.end_reason = FLOW_END_FIN;
    enqueue_row(store, &open_row);
    store_stats_t stats = get_stats(store);
    assert_in_range(stats.dropped_flows, 500, 999);
    assert_in_range(stats.queued_bytes, stats.queue_limit, 2 * stats.queue_limit);
    sqlite3_close(connection);
    test_store_close(store);

    g_autofree char *expected_count = g_strdup_printf("%d", 1000 - (int)(stats.dropped_flows - 1));
    test_store_assert_sql(*state, "SELECT count(*) FROM flows WHERE id > 1", expected_count);
    test_store_assert_sql(*state, "SELECT end_reason FROM flows WHERE id = 1", "lost");
    test_store_assert_consistent(*state);
}

static void test_writer_with_backlog_stores_new_flow_when_it_ends(void **state)
{
    store_t *store = test_store_open(*state, (store_options_t){ .live = true, .queue_bytes = 1000000 });
    sqlite3 *connection = open_transaction(*state, "BEGIN IMMEDIATE");
    test_store_add_synthetic_flows(store, 500, TEST_STORE_START_NS);
    flow_record_t row = {};
    enqueue_row(store, &row);
    assert_int_equal(row.id, 0);
    row.flow.end_reason = FLOW_END_FIN;
    enqueue_row(store, &row);
    assert_int_equal(get_stats(store).dropped_flows, 0);
    sqlite3_close(connection);
    test_store_close(store);
    test_store_assert_sql(*state, "SELECT id, end_reason FROM flows WHERE id > 500", "501|fin");
    test_store_assert_consistent(*state);
}

/* These rows fill the WAL twice, and another thread checkpoints it. */
static void test_offline_mode_without_size_limit_reuses_wal(void **state)
{
    store_t *store = test_store_open(*state, (store_options_t){});
    test_store_add_synthetic_flows(store, 150000, TEST_STORE_START_NS);
    test_store_flush(store);
    g_autofree char *wal_path = g_build_filename(*state, DB_FILE_NAME "-wal", nullptr);
    struct stat wal;
    assert_int_equal(stat(wal_path, &wal), 0);
    assert_in_range(wal.st_size, 1, 32 << 20);
    test_store_close(store);
    assert_int_not_equal(stat(wal_path, &wal), 0);
    test_store_assert_sql(*state, "SELECT count(*) FROM flows", "150000");
    test_store_assert_sql(*state, "PRAGMA quick_check", "ok");
}

static void test_reader_does_not_block_writer(void **state)
{
    store_t *store = test_store_open(*state, (store_options_t){ .live = true });
    sqlite3 *connection = open_transaction(*state, "BEGIN; SELECT count(*) FROM flows");
    test_store_add_synthetic_flows(store, 1000, TEST_STORE_START_NS);
    test_store_flush(store);
    assert_int_equal(get_stats(store).written_rows, 1000);
    test_store_close(store);
    sqlite3_close(connection);
    test_store_assert_sql(*state, "SELECT count(*) FROM flows", "1000");
}

static int start_job_and_fail(db_t *db, void *, ntc_error_t *err)
{
    return db_start_job(db, &(stored_job_t){}, err) == NTC_OK ? ntc_fail(err, NTC_EINPUT, "injected error")
                                                              : NTC_OK;
}

static void save_result(void *result, int ret, const ntc_error_t *)
{
    *(int *)result = ret;
}

static void test_failed_command_is_rolled_back_and_reported(void **state)
{
    store_t *store = test_store_open(*state, (store_options_t){ .live = true });
    int result = 1;
    store_submit_command(store, start_job_and_fail, save_result, &result);
    assert_int_equal(poll(&(struct pollfd){ store_get_completion_fd(store), POLLIN }, 1, 60000), 1);
    assert_int_equal(result, 1);
    store_dispatch_completions(store);
    assert_int_equal(result, NTC_EINPUT);

    result = 1;
    store_submit_command(store, start_job_and_fail, save_result, &result);
    test_store_close(store);
    assert_int_equal(result, NTC_EINPUT);
    test_store_assert_sql(*state, "SELECT count(*) FROM job", "0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        temp_directory_test(test_flows_view_exposes_every_column),
        temp_directory_test(test_open_row_update_preserves_packet_summaries),
        temp_directory_test(test_recovery_closes_open_rows_and_jobs),
        temp_directory_test(test_offline_mode_blocks_on_full_queue),
        temp_directory_test(test_live_mode_counts_drops_while_database_is_locked),
        temp_directory_test(test_writer_with_backlog_stores_new_flow_when_it_ends),
        temp_directory_test(test_offline_mode_without_size_limit_reuses_wal),
        temp_directory_test(test_reader_does_not_block_writer),
        temp_directory_test(test_failed_command_is_rolled_back_and_reported),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
