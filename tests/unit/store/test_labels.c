#include "store/read/sampling.h"
#include "support/check.h"
#include "support/test_store.h"

/** Creates flows 1 to 4, and row 5 as a continuation of flow 1. */
static db_t *create_db_with_five_flows(const char *directory)
{
    store_t *store = test_store_open(directory, (store_options_t){});
    test_store_add_flow(store, "192.0.2.1", 80, 0);
    test_store_add_flow(store, "192.0.2.1", 443, 10);
    test_store_add_flow(store, "192.0.2.200", 443, 20);
    test_store_add_flow(store, "2001:db8::1", 443, 30);
    flow_record_t continuation = { .first_row_id = 1, .flow = (flow_t){ .end_reason = FLOW_END_FIN } };
    assert_int_equal(store_write_records(store, &continuation, 1), NTC_OK);
    test_store_close(store);
    return test_store_open_writer(directory);
}

static int append_label(const flow_record_t *row, void *text, ntc_error_t *)
{
    g_string_append(text, row->ground_truth ? row->ground_truth : "-");
    return NTC_OK;
}

static void assert_resolved_labels(db_t *db, const char *expected)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    assert_ok(db_iterate_flows(db, &(flow_query_t){}, append_label, text, &err));
    assert_string_equal(text->str, expected);
}

static label_add_result_t add_rule(db_t *db, const char *name, const char *host, uint16_t port)
{
    flow_filter_t match = {};
    assert_ok(host ? operand_list_parse_hosts(host, &match.hosts, &err) : NTC_OK);
    assert_ok(port ? operand_list_parse_ports(format_text("%u", port).text, &match.ports, &err) : NTC_OK);
    label_add_result_t added = {};
    assert_ok(db_add_label_rule(db, name, &match, 0, &added, &err));
    return added;
}

static label_add_result_t import_all_flows(db_t *db, const char *name)
{
    label_import_t import = { "file", &name, 1, (int64_t[]){ 1, 2, 3, 4, 99 }, (uint32_t[5]){}, 5 };
    label_add_result_t added = {};
    assert_ok(db_import_labels(db, &import, &added, &err));
    return added;
}

static void test_precedence_is_flow_then_rule_then_import(void **state)
{
    db_t *db = create_db_with_five_flows(*state);
    label_add_result_t flow_label;
    assert_ok(db_add_flow_label(db, "F", 2, &flow_label, &err));
    label_add_result_t rule = add_rule(db, "R", nullptr, 443);
    import_all_flows(db, "I");
    assert_resolved_labels(db, "IFRRI");
    label_add_result_t newer = import_all_flows(db, "J");
    assert_resolved_labels(db, "JFRRJ");

    assert_ok(db_remove_label(db, flow_label.id, &err));
    assert_resolved_labels(db, "JRRRJ");
    assert_ok(db_remove_label(db, rule.id, &err));
    assert_ok(db_remove_label(db, newer.id, &err));
    assert_resolved_labels(db, "IIIII");
    assert_fails(db_remove_label(db, rule.id, &err), NTC_ENOTFOUND, "no label");
    db_close(db);
}

static void test_rule_precedence_is_specificity_then_recency(void **state)
{
    db_t *db = create_db_with_five_flows(*state);
    add_rule(db, "A", "192.0.2.1", 443);
    add_rule(db, "B", "192.0.2.0/25", 0);
    add_rule(db, "C", "192.0.0.0/16", 0);
    add_rule(db, "D", nullptr, 443);
    assert_resolved_labels(db, "BACD-");
    add_rule(db, "E", nullptr, 40000);
    assert_resolved_labels(db, "BACE-");
    /* The host matches the client and the port matches the server, so the rule does not apply. */
    add_rule(db, "X", "10.0.0.1", 80);
    assert_resolved_labels(db, "BACE-");

    flow_filter_t time_range = { .has_since = true,
                                 .has_until = true,
                                 .has_proto = true,
                                 .proto = 6,
                                 .since_ns = TEST_STORE_START_NS + 21 * NS_PER_S,
                                 .until_ns = TEST_STORE_START_NS + 29 * NS_PER_S };
    assert_ok(db_add_label_rule(db, "T", &time_range, 0, &(label_add_result_t){}, &err));
    assert_resolved_labels(db, "BATE-");
    db_close(db);
}

static void test_adding_labels_is_idempotent(void **state)
{
    db_t *db = create_db_with_five_flows(*state);
    assert_true(import_all_flows(db, "I").changed);
    assert_false(import_all_flows(db, "I").changed);
    assert_true(add_rule(db, "R", "2001:db8::/32", 0).changed);
    assert_false(add_rule(db, "R", "2001:db8::/32", 0).changed);
    assert_true(add_rule(db, "S", "2001:db8::/32", 0).changed);
    label_add_result_t added;
    assert_ok(db_add_flow_label(db, "F", 1, &added, &err));
    assert_ok(db_add_flow_label(db, "F", 5, &added, &err));
    assert_false(added.changed);
    assert_ok(db_add_flow_label(db, "G", 5, &added, &err));
    assert_resolved_labels(db, "GIISG");

    g_autoptr(GArray) labels = nullptr;
    assert_ok(db_list_labels(db, &labels, &err));
    assert_int_equal(labels->len, 3);
    assert_int_equal(g_array_index(labels, label_t, 0).flow_count, 4);
    const char *host =
        filter_get_operand(&g_array_index(labels, label_t, 1).match, filter_find_condition("host")).text;
    assert_string_equal(host, "2001:db8::/32");
    db_close(db);
}

static void test_class_removal_covers_rules_and_imports(void **state)
{
    db_t *db = create_db_with_five_flows(*state);
    import_all_flows(db, "x");
    add_rule(db, "X", nullptr, 80);
    add_rule(db, "Y", "192.0.2.200", 0);
    assert_ok(db_remove_class_labels(db, "X", &err));
    assert_resolved_labels(db, "--Y--");
    assert_fails(db_remove_class_labels(db, "X", &err), NTC_ENOTFOUND, "'x'");
    assert_true(import_all_flows(db, "x").changed);
    db_close(db);
}

static void test_invalid_labels_are_rejected(void **state)
{
    db_t *db = create_db_with_five_flows(*state);
    label_add_result_t added;
    assert_fails(db_add_flow_label(db, "unknown", 1, &added, &err), NTC_EINPUT, "reserved");
    assert_fails(db_add_flow_label(db, "", 1, &added, &err), NTC_EINPUT, "1 to 255");
    assert_fails(db_add_flow_label(db, "a\033[2J", 1, &added, &err), NTC_EINPUT, "control");
    assert_fails(db_add_flow_label(db, "A", 6, &added, &err), NTC_ENOTFOUND, "id 6");
    assert_fails(db_add_label_rule(db, "A", &(flow_filter_t){}, 0, &added, &err), NTC_EUSAGE, "needs");
    label_import_t import = {
        "file", (const char *[]){ "A" }, 1, (int64_t[]){ 1, 2 }, (uint32_t[]){ 0, 1 }, 2
    };
    assert_fails(db_import_labels(db, &import, &added, &err), NTC_EINPUT, "invalid class index");
    assert_resolved_labels(db, "-----");
    db_close(db);
}

static int append_trainable_label(const flow_record_t *row, void *text, ntc_error_t *err)
{
    assert_true(row->flow.summary_count > 0);
    return append_label(row, text, err);
}

static void test_sampling_skips_continuations_and_limits_each_class(void **state)
{
    db_t *db = create_db_with_five_flows(*state);
    g_autoptr(GString) text = g_string_new(nullptr);
    assert_ok(db_add_flow_label(db, "F", 5, &(label_add_result_t){}, &err));
    assert_ok(db_sample_labelled_flows(db, 9, append_trainable_label, text, &err));
    assert_ok(db_sample_flows(db, &(flow_filter_t){ .only_unlabelled = true }, 9, append_trainable_label,
                              text, &err));
    add_rule(db, "R", nullptr, 443);
    assert_ok(db_sample_labelled_flows(db, 2, append_trainable_label, text, &err));
    assert_string_equal(text->str, "F---FRR");
    db_close(db);
}

static void test_flows_outside_rule_id_range_are_unlabelled_and_not_sampled(void **state)
{
    db_t *db = create_db_with_five_flows(*state);
    flow_filter_t match = {};
    assert_ok(operand_list_parse_ports("443", &match.ports, &err));
    uint64_t flow_count;
    int64_t after_id;
    assert_ok(db_count_rule_matches(db, &match, 2, &flow_count, &after_id, &err));
    assert_int_equal(flow_count, 3);
    assert_ok(db_add_label_rule(db, "R", &match, after_id, &(label_add_result_t){}, &err));
    assert_resolved_labels(db, "--RR-");
    assert_ok(db_count_rule_flows(db, &(label_t){ .match = match, .after_id = after_id, .last_id = 3 },
                                  &flow_count, &err));
    assert_int_equal(flow_count, 1);
    g_autoptr(GString) unlabelled = g_string_new(nullptr);
    assert_ok(
        db_sample_flows(db, &(flow_filter_t){ .only_unlabelled = true }, 9, append_label, unlabelled, &err));
    assert_string_equal(unlabelled->str, "-");

    add_rule(db, "W", nullptr, 40000);
    add_rule(db, "S", "192.0.2.200", 0);
    assert_ok(db_add_label_rule(db, "N", &match, after_id, &(label_add_result_t){}, &err));
    assert_resolved_labels(db, "W-SN-");
    db_close(db);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        temp_directory_test(test_precedence_is_flow_then_rule_then_import),
        temp_directory_test(test_rule_precedence_is_specificity_then_recency),
        temp_directory_test(test_adding_labels_is_idempotent),
        temp_directory_test(test_class_removal_covers_rules_and_imports),
        temp_directory_test(test_invalid_labels_are_rejected),
        temp_directory_test(test_sampling_skips_continuations_and_limits_each_class),
        temp_directory_test(test_flows_outside_rule_id_range_are_unlabelled_and_not_sampled),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
