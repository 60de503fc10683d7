#include "store/db/row_index.h"
#include "support/check.h"
#include "support/test_store.h"
#include "taxonomy/class_name.h"

enum {
    RUN_ROWS = 3 * ROW_INDEX_BLOCK_ROWS + 100
};

static void set_random_endpoints(flow_t *flow, rng_t *rng)
{
    bool is_v4 = rng_next_below(rng, 4);
    for (int side = 0; side < SIDE_COUNT; side++) {
        unsigned network = rng_next_below(rng, 8), host = rng_next_below(rng, 50);
        assert_true(addr_parse(format_text(is_v4 ? "10.0.%u.%u" : "2001:db8:%u::%u", network, host).text,
                               &flow->addr[side]));
    }
}

/* Some rows are first stored open, without their name, and end much later. */
static void write_run(const char *directory, rng_t *rng)
{
    store_t *store = test_store_open(directory, (store_options_t){});
    g_autoptr(GArray) open_records = g_array_new(false, false, sizeof(flow_record_t));
    for (int i = 0; i < RUN_ROWS; i++) {
        synthetic_flow_t synthetic;
        make_synthetic_flow(&synthetic, rng, TEST_STORE_START_NS + i * NS_PER_MS, 10);
        symbol_t class_name = rng_next_below(rng, 10) ? "WWW" : CLASS_UNKNOWN;
        flow_record_t record = { .flow = synthetic.flow,
                                 .predicted_class = class_name,
                                 .model_class = class_name };
        record.flow.summary_count = 0;
        set_random_endpoints(&record.flow, rng);
        unsigned number = rng_next_below(rng, 400);
        formatted_text_t name = format_text("a.h%u.d%u.org", number % 4, number / 4);
        record.flow.server_name = i % 3 ? name.text + strlen("a.h0.") * (i % 5 == 0) : nullptr;
        if (i % 97 == 0)
            record.flow.end_reason = FLOW_OPEN;
        assert_int_equal(store_write_records(store, &record, 1), NTC_OK);
        if (i % 97 == 0)
            g_array_append_val(open_records, record);
    }
    for (guint i = 0; i < open_records->len; i++) {
        flow_record_t *record = &g_array_index(open_records, flow_record_t, i);
        record->flow.end_reason = FLOW_END_IDLE;
        record->flow.server_name = "late.example";
        assert_int_equal(store_write_records(store, record, 1), NTC_OK);
    }
    test_store_close(store);
}

static int append_id(const flow_record_t *record, void *text, ntc_error_t *)
{
    g_string_append_printf(text, "%" PRId64 " ", record->id);
    return NTC_OK;
}

/** Returns the ids that each of several filters selects: all of them, and the last 300. */
static char *run_queries(const char *directory)
{
    static const char *const conditions[][2] = {
        { "host", "10.0.3.7" },
        { "host", "10.0.2.0/23,2001:db8:1::5" },
        { "host", "2001:db8:2::/64" },
        { "host", "2001:db8::/32" },
        { "host", "::/0" },
        { "domain", "d7.org" },
        { "domain", "h1.d7.org" },
        { "domain", "a.h2.d9.org,late.example" },
        { "domain", "org" },
        { "class", "unknown" },
    };
    db_t *db = test_store_open_reader(directory);
    GString *ids = g_string_new(nullptr);
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(conditions); i++) {
        flow_query_t query = { .tail_count = i % 2 * 300 };
        assert_ok(filter_parse_operand(&query.filter, filter_find_condition(conditions[i / 2][0]),
                                       conditions[i / 2][1], &err));
        size_t previous_length = ids->len;
        assert_ok(db_iterate_flows(db, &query, append_id, ids, &err));
        assert_true(ids->len > previous_length);
    }
    db_close(db);
    return g_string_free(ids, false);
}

static void test_queries_give_the_same_rows_with_all_some_or_no_blocks(void **state)
{
    rng_t rng = { 1 };
    write_run(*state, &rng);
    write_run(*state, &rng);
    test_store_assert_sql(*state, "SELECT group_concat(block) FROM row_index", "0,1,2,3,4,5");
    g_autofree char *with_all = run_queries(*state);
    g_free(test_store_run_sql(*state, "DELETE FROM row_index WHERE block IN (0, 2, 3)"));
    g_autofree char *with_some = run_queries(*state);
    g_free(test_store_run_sql(*state, "DELETE FROM row_index"));
    g_autofree char *with_none = run_queries(*state);
    assert_true(strcmp(with_all, with_none) == 0 && strcmp(with_some, with_none) == 0);
}

static void assert_completed(void *, int ret, const ntc_error_t *)
{
    assert_int_equal(ret, NTC_OK);
}

static void test_blocks_are_deleted_with_their_rows(void **state)
{
    write_run(*state, &(rng_t){ 1 });
    store_t *store = test_store_open(*state, (store_options_t){});
    store_prune_request_t request = { .before_ns = INT64_MAX };
    store_submit_prune(store, &request, assert_completed, nullptr);
    test_store_close(store);
    test_store_assert_sql(*state, "SELECT count(*) FROM row_index", "0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_queries_give_the_same_rows_with_all_some_or_no_blocks,
                                        setup_temp_directory, teardown_temp_directory),
        cmocka_unit_test_setup_teardown(test_blocks_are_deleted_with_their_rows, setup_temp_directory,
                                        teardown_temp_directory),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
