#include "support/check.h"

#include "learn/data/data_split.h"

enum {
    GROUPS = 100,
    ROWS_PER_GROUP = 6,
    ROWS = GROUPS * ROWS_PER_GROUP,
    RARE_GROUPS = 5
};

/* The last row of each of the first RARE_GROUPS groups has the class RARE. */
static samples_t *make_samples(const char *common_label)
{
    ntc_error_t err;
    samples_t *samples = nullptr;
    assert_int_equal(samples_new(&(feature_info_t){ "x" }, 1, &samples, &err), NTC_OK);
    for (size_t row = 0; row < ROWS; row++) {
        g_autofree char *group = g_strdup_printf("%zu", row % GROUPS);
        bool is_rare = row % GROUPS < RARE_GROUPS && row >= ROWS - GROUPS;
        assert_int_equal(samples_add(samples, &(double){},
                                     &(sample_t){ is_rare ? "RARE" : common_label, .group = group }, &err),
                         NTC_OK);
    }
    return samples;
}

static void test_split_keeps_groups_intact_and_stratifies_rare_class(void **)
{
    samples_t *samples = make_samples("COMMON");
    for (uint64_t seed = 0; seed < 10; seed++) {
        learn_options_t options = learn_get_default_options(true);
        options.seed = seed;
        data_split_t data_split;
        ntc_error_t err;
        size_t rare_counts[PARTITION_TEST + 1] = {};
        assert_int_equal(data_split_compute(&data_split, samples, &options, &err), NTC_OK);
        const dataset_row_t *rows = data_split.rows[PHASE_EVALUATION];
        for (size_t row = 0; row < ROWS; row++) {
            assert_int_equal(rows[row].partition, rows[row % GROUPS].partition);
            rare_counts[rows[row].partition] += strcmp(data_split.label_names[rows[row].label], "RARE") == 0;
        }
        assert_int_equal(data_split.test_group_count, GROUPS / 5);
        assert_true(rare_counts[PARTITION_TRAIN] == 3 && rare_counts[PARTITION_VALIDATION] == 1 &&
                    rare_counts[PARTITION_TEST] == 1);
        data_split_clear(&data_split);
    }
    samples_free(samples);
}

static void test_published_shards_are_disjoint_and_balanced(void **)
{
    samples_t *samples = make_samples("COMMON");
    learn_options_t options = learn_get_default_options(true);
    dataset_t dataset = { .hyperparameters = options.hyperparameters, .shard_count = 16 };
    data_split_t data_split;
    ntc_error_t err;
    size_t shard_sizes[16] = {};
    assert_int_equal(data_split_compute(&data_split, samples, &options, &err), NTC_OK);
    for (const dataset_row_t *row = data_split.rows[PHASE_EVALUATION];
         row < data_split.rows[PHASE_EVALUATION] + ROWS; row++) {
        size_t containing_shard_count = 0;
        for (uint32_t tree = 0; tree < dataset.shard_count; tree++) {
            bool is_in_shard =
                dataset_is_in_shard(&dataset, dataset_make_rng(1, RNG_STREAM_SHARD, tree), tree, row);
            containing_shard_count += is_in_shard;
            shard_sizes[tree] += is_in_shard;
        }
        assert_int_equal(containing_shard_count, row->partition == PARTITION_TRAIN);
    }
    assert_in_range(shard_sizes[0] - shard_sizes[15], 0, 1);
    data_split_clear(&data_split);
    samples_free(samples);
}

static void test_unknown_label_and_single_class_are_rejected(void **)
{
    static const char *const labels[] = { CLASS_UNKNOWN, "RARE" };
    for (size_t i = 0; i < G_N_ELEMENTS(labels); i++) {
        samples_t *samples = make_samples(labels[i]);
        learn_options_t options = learn_get_default_options(false);
        data_split_t data_split;
        ntc_error_t err;
        assert_int_equal(data_split_compute(&data_split, samples, &options, &err), NTC_EINPUT);
        assert_non_null(strstr(err.text, labels[i]));
        data_split_clear(&data_split);
        samples_free(samples);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_split_keeps_groups_intact_and_stratifies_rare_class),
        cmocka_unit_test(test_published_shards_are_disjoint_and_balanced),
        cmocka_unit_test(test_unknown_label_and_single_class_are_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
