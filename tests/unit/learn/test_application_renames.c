#include "support/check.h"

#include "learn/retrain/application_renames.h"

enum {
    MAX_SERVERS = 16
};

/* Returns whether `labelled`, on labelled_count of server_count servers, renames their application. */
static bool is_renamed(site_flow_t labelled, size_t labelled_count, size_t server_count, bool is_orphaned)
{
    site_flow_t flows[MAX_SERVERS] = {};
    const application_key_t key = { "WWW", "TLS" };
    application_renames_t *renames = application_renames_new();
    labelled.label = "CRM";
    for (size_t i = 0; i < server_count; i++) {
        flows[i] = i < labelled_count ? labelled : flows[i];
        flows[i].endpoint_hash = i;
        application_renames_add_flow(renames, key, &flows[i], is_orphaned);
    }
    bool has_rename = application_renames_find(renames, key) != nullptr;
    application_renames_free(renames);
    return has_rename;
}

static void test_label_needs_majority_of_at_least_three_servers(void **)
{
    assert_true(is_renamed((site_flow_t){}, 3, 5, false));
    assert_false(is_renamed((site_flow_t){}, 3, 6, false));
    assert_false(is_renamed((site_flow_t){}, 2, 2, false));
}

static void test_rule_for_hosts_renames_nothing(void **)
{
    assert_false(is_renamed((site_flow_t){ .is_server_label = true }, 10, 10, false));
}

static void test_servers_of_one_service_count_once(void **)
{
    assert_false(is_renamed((site_flow_t){ .service = "example.org" }, 10, 10, false));
}

static void test_taught_class_without_labels_is_renamed_by_one_server(void **)
{
    assert_true(is_renamed((site_flow_t){ .is_server_label = true }, 1, 1, true));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_label_needs_majority_of_at_least_three_servers),
        cmocka_unit_test(test_rule_for_hosts_renames_nothing),
        cmocka_unit_test(test_servers_of_one_service_count_once),
        cmocka_unit_test(test_taught_class_without_labels_is_renamed_by_one_server),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
