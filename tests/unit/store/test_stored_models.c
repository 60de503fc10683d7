#include "store/catalog/models.h"
#include "support/check.h"
#include "support/test_store.h"

static db_t *create_db_with_three_models(const char *directory)
{
    db_t *db = test_store_open_writer(directory);
    static const char *const ids[] = { "aa11", "aa22", "bb33", "aa11" };
    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++) {
        g_autoptr(GBytes) file = g_bytes_new(ids[i], strlen(ids[i]) + 1);
        assert_ok(db_insert_model(db, ids[i], "test", file, &err));
    }
    assert_ok(db_set_model_role(db, MODEL_DEFAULT, "aa11", &err));
    return db;
}

static void assert_model_resolves(db_t *db, const char *selector, const char *expected)
{
    g_autofree char *id = nullptr;
    g_autoptr(GBytes) file = nullptr;
    assert_ok(db_get_model(db, selector, &id, &file, &err));
    assert_string_equal(id, expected);
    assert_string_equal(g_bytes_get_data(file, nullptr), expected);
}

static void test_rollback_reverts_promotions_in_reverse_order(void **state)
{
    db_t *db = create_db_with_three_models(*state);
    assert_ok(db_set_model_role(db, MODEL_CANDIDATE, "aa22", &err));
    assert_ok(db_set_model_role(db, MODEL_SHADOW, "aa22", &err));
    assert_ok(db_promote_model(db, "aa22", &err));
    assert_fails(db_get_model(db, "candidate", nullptr, nullptr, &err), NTC_ENOTFOUND, "no candidate");
    assert_fails(db_get_model(db, "shadow", nullptr, nullptr, &err), NTC_ENOTFOUND, "no shadow");
    assert_ok(db_promote_model(db, "bb33", &err));
    assert_ok(db_promote_model(db, "bb33", &err));
    assert_model_resolves(db, "active", "bb33");
    assert_model_resolves(db, "previous", "aa22");

    g_autoptr(GArray) models = nullptr;
    assert_ok(db_list_models(db, &models, &err));
    assert_int_equal(models->len, 3);
    assert_int_equal(g_array_index(models, stored_model_t, 1).roles, 1 << MODEL_PREVIOUS);

    assert_ok(db_roll_back_model(db, &err));
    assert_model_resolves(db, "active", "aa22");
    assert_ok(db_roll_back_model(db, &err));
    assert_model_resolves(db, "active", "aa11");
    assert_fails(db_roll_back_model(db, &err), NTC_ENOTFOUND, "no earlier");
    db_close(db);
}

static void test_model_lookup_by_id_prefix(void **state)
{
    db_t *db = create_db_with_three_models(*state);
    assert_model_resolves(db, "B", "bb33");
    assert_fails(db_get_model(db, "aa", nullptr, nullptr, &err), NTC_EUSAGE, "several");
    assert_fails(db_get_model(db, "%", nullptr, nullptr, &err), NTC_ENOTFOUND, "'%'");
    assert_fails(db_promote_model(db, "cc", &err), NTC_ENOTFOUND, "'cc'");
    db_close(db);
}

static void test_jobs_are_listed_newest_first(void **state)
{
    db_t *db = test_store_open_writer(*state);
    stored_job_t job = { .state = JOB_DONE, .model_id = "aa11" };
    assert_ok(db_start_job(db, &job, &err));
    assert_ok(db_end_job(db, &job, &err));
    assert_ok(db_start_job(db, &job, &err));
    g_autoptr(GArray) jobs = nullptr;
    assert_ok(db_list_jobs(db, 9, &jobs, &err));
    assert_int_equal(jobs->len, 2);
    assert_string_equal(job_state_get_name(g_array_index(jobs, stored_job_t, 0).state), "running");
    assert_string_equal(g_array_index(jobs, stored_job_t, 1).model_id, "aa11");
    db_close(db);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        temp_directory_test(test_rollback_reverts_promotions_in_reverse_order),
        temp_directory_test(test_model_lookup_by_id_prefix),
        temp_directory_test(test_jobs_are_listed_newest_first),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
