#include "support/check.h"
#include "support/test_store.h"

static int add_rule(db_t *db, void *class_name, ntc_error_t *err)
{
    flow_filter_t match = { .has_proto = true, .proto = 6 };
    return db_add_label_rule(db, class_name, &match, 0, &(label_add_result_t){}, err);
}

static int remove_rule(db_t *db, void *class_name, ntc_error_t *err)
{
    return db_remove_class_labels(db, class_name, err);
}

static void assert_completed(void *, int ret, const ntc_error_t *)
{
    assert_int_equal(ret, NTC_OK);
}

/* The commands are not waited for, so the rules change while the queue holds rows. */
static void write_rows_around_commands(const char *directory, store_command_fn *last_command,
                                       char *class_name)
{
    store_t *store = test_store_open(directory, (store_options_t){});
    for (int i = 0; i < 12; i++) {
        test_store_add_synthetic_flows(store, 1000, TEST_STORE_START_NS);
        store_submit_command(store, add_rule, assert_completed, i % 2 ? "ODD" : "EVEN");
    }
    store_submit_command(store, last_command, assert_completed, class_name);
    test_store_add_synthetic_flows(store, 10000, TEST_STORE_START_NS);
    test_store_close(store);
    test_store_assert_consistent(directory);
}

static void test_rule_changes_miss_no_queued_row(void **state)
{
    write_rows_around_commands(*state, add_rule, "LAST");
    test_store_assert_sql(*state, "SELECT count(*), sum((label = 'LAST') = (proto = 6)) FROM flows",
                          "22000|22000");
    write_rows_around_commands(*state, remove_rule, "ODD");
    test_store_assert_sql(
        *state, "SELECT count(*), sum(label IN ('A', 'B', 'UNKNOWN')), count(application) FROM flows",
        "44000|44000|0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_rule_changes_miss_no_queued_row, setup_temp_directory,
                                        teardown_temp_directory),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
