#include "learn/data/data_split.h"
#include "support/check.h"

enum {
    APPLICATION_COUNT = 400,
    FREQUENT_APPLICATION = 399
};

static void test_rarest_applications_merge_into_their_class_at_the_limit(void **)
{
    ntc_error_t err;
    samples_t *samples;
    assert_int_equal(samples_new(&(feature_info_t){ "value" }, 1, &samples, &err), 0);
    for (int i = 0; i < APPLICATION_COUNT + 5; i++) {
        int number = MIN(i, FREQUENT_APPLICATION);
        g_autofree char *name = g_strdup_printf("application %03d", number);
        assert_int_equal(
            samples_add(samples, &(double){ i }, &(sample_t){ number % 2 ? "B" : "A", name }, &err), 0);
    }
    learn_options_t options = learn_get_default_options(false);
    data_split_t split;
    assert_int_equal(data_split_compute(&split, samples, &options, &err), 0);
    assert_int_equal(split.hierarchy.subclass_count, MODEL_MAX_CLASSES);
    const dataset_row_t *rows = split.rows[PHASE_EVALUATION];
    for (size_t r = 0; r < samples_get_count(samples); r++) {
        const char *name = split.application_names[rows[r].subclass];
        assert_int_equal(split.hierarchy.subclass_classes[rows[r].subclass], rows[r].label);
        if (name || r >= FREQUENT_APPLICATION)
            assert_string_equal(name, samples_get_sample(samples, r).application);
    }
    data_split_clear(&split);
    samples_free(samples);
}

/* Subclass 0 has the most votes, but the two subclasses of class 1 have more together. */
static void test_application_is_chosen_within_the_top_class(void **)
{
    class_hierarchy_t hierarchy = {};
    uint32_t vote_counts[HIERARCHY_MAX_COUNTS] = {};
    static const unsigned classes[] = { 0, 1, 1 }, tree_counts[] = { 4, 2, 3 };
    for (size_t s = 0; s < G_N_ELEMENTS(classes); s++)
        hierarchy_append_subclass(&hierarchy, classes[s]);
    for (size_t s = 0; s < G_N_ELEMENTS(classes); s++) {
        hierarchy_add_vote(&hierarchy, vote_counts, s, tree_counts[s] * MAX_VOTE_WEIGHT);
        vote_counts[hierarchy.class_count] += tree_counts[s];
    }
    hierarchy_result_t result = hierarchy_find_top(&hierarchy, vote_counts);
    assert_true(result.top_class == 1 && result.top_subclass == 2);
    assert_float_equal(result.class_fraction, 0.75 * 5 / 9 + 0.25 * 3 / 9, 1e-6);
    assert_float_equal(result.subclass_fraction, 3.0 / 9, 1e-6);
    assert_false(hierarchy_is_decided(&hierarchy, vote_counts));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rarest_applications_merge_into_their_class_at_the_limit),
        cmocka_unit_test(test_application_is_chosen_within_the_top_class),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
