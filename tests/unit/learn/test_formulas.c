/* Tests the formulas of FSMS and PNTC-SE-DM against precomputed values. */
#include "support/check.h"

#include "learn/ensemble/prune.h"
#include "learn/evaluation/confusion.h"
#include "learn/selection/fisher.h"
#include "learn/selection/fsms.h"
#include "model/input.h"

static double compute_pooled_score(const double *values, const char *classes)
{
    size_t count = strlen(classes);
    uint32_t ordered_bits[16];
    dataset_row_t rows[16];
    dataset_moments_t moments[3];
    for (size_t r = 0; r < count; r++) {
        bool is_test = classes[r] == 't';
        ordered_bits[r] = value_to_ordered_bits(values[r]);
        rows[r] = (dataset_row_t){ .weight = 1,
                                   .label = is_test ? 0 : classes[r] - 'a',
                                   .partition = is_test ? PARTITION_TEST : PARTITION_TRAIN };
    }
    fisher_compute_moments(ordered_bits, rows, count, 3, moments);
    return fisher_compute_score(moments, 3);
}

static void test_fisher_score_is_between_over_within_class_variance(void **)
{
    /* Means 2, 8 and 5 overall 4.5; between 3 * 6.25 + 2 * 12.25 + 0.25 = 43.5; within 2 + 2 + 0. */
    assert_float_equal(compute_pooled_score((double[]){ 1, 2, 3, 7, 9, 5 }, "aaabbc"), 43.5 / 4, 1e-6);
    assert_float_equal(
        compute_pooled_score((double[]){ 8000001, 8000002, 8000003, 8000007, 8000009, 8000005 }, "aaabbc"),
        43.5 / 4, 1e-6);
}

static void test_fisher_score_skips_missing_values_and_test_rows(void **)
{
    assert_float_equal(compute_pooled_score((double[]){ 1, 2, 3, 7, 9, 5, FEATURE_MISSING, 99 }, "aaabbcbt"),
                       43.5 / 4, 1e-6);
}

static void test_fisher_score_with_zero_variance(void **)
{
    assert_true(compute_pooled_score((double[]){ 0.1, 0.1, 0.1, 0.1 }, "aabc") == 0);
    assert_true(compute_pooled_score((double[]){ 1, 1, 2, 2 }, "aabb") == FISHER_MAX_SCORE);
    assert_true(compute_pooled_score((double[]){ FEATURE_MISSING, FEATURE_MISSING }, "ab") == 0);
}

static void expect_filter(const double *scores, size_t score_count, size_t limit, const char *expected)
{
    g_autoptr(GArray) scored = g_array_new(false, false, sizeof(fsms_scored_candidate_t));
    fsms_filter_candidates(scores, 4, score_count, limit, scored);
    assert_int_equal(scored->len, strlen(expected));
    for (size_t i = 0; i < scored->len; i++)
        assert_int_equal(g_array_index(scored, fsms_scored_candidate_t, i).candidate, expected[i] - '0');
}

static void test_filter_keeps_top_candidates(void **)
{
    expect_filter((double[]){ 0.5, 3, 0, 1 }, 1, 2, "13");
    expect_filter((double[]){ 0.5, 3, 0, 1 }, 1, 40, "1302");
}

static void test_filter_by_class_selects_round_robin(void **)
{
    expect_filter((double[]){ 9, 0, 8, 0, 7, 0, 0, 0.1 }, 2, 3, "031");
}

static void expect_search(const double *scores, size_t count, size_t early_stopping_rounds,
                          size_t expected_kept_count, bool expected_stop)
{
    g_autoptr(GArray) rounds = g_array_new(false, true, sizeof(fsms_scored_candidate_t));
    g_array_set_size(rounds, count);
    for (size_t i = 0; i < count; i++)
        g_array_index(rounds, fsms_scored_candidate_t, i).score = scores[i];
    bool should_stop;
    assert_int_equal(fsms_count_kept_rounds(rounds, 0.002, early_stopping_rounds, &should_stop),
                     expected_kept_count);
    assert_int_equal(should_stop, expected_stop);
}

static void test_search_stops_when_score_decrease_exceeds_alpha(void **)
{
    expect_search((double[]){ 0.9, 0.95, 0.9479 }, 3, 0, 2, true);
    expect_search((double[]){ 0.9, 0.95, 0.948 }, 3, 0, 3, false);
    expect_search((double[]){ 0.95, 0.95, 0.95 }, 3, 0, 3, false);
    /* The decrease is relative to the previous round, so a gradual decline never stops the search. */
    expect_search((double[]){ 0.95, 0.9485, 0.947, 0.9455 }, 4, 0, 4, false);
}

static void test_early_stopping_tolerates_temporary_decrease(void **)
{
    expect_search((double[]){ 0.9, 0.8 }, 2, 2, 1, false);
    expect_search((double[]){ 0.9, 0.8, 0.95 }, 3, 2, 3, false);
    expect_search((double[]){ 0.9, 0.8, 0.95, 0.949, 0.94 }, 5, 2, 4, true);
}

enum {
    MAX_TREES = 8
};

typedef struct {
    uint64_t evaluated[MAX_TREES], correct[MAX_TREES];
    correctness_bitmap_t bitmaps[MAX_TREES];
    size_t tree_count, sample_count;
} bitmap_fixture_t;

/* `patterns` has one space-separated string per tree: 1 is correct, 0 incorrect, and - an in-shard
 * sample. */
static void parse_bitmaps(bitmap_fixture_t *fixture, const char *patterns)
{
    g_auto(GStrv) tree_patterns = g_strsplit(patterns, " ", -1);
    *fixture = (bitmap_fixture_t){ .tree_count = g_strv_length(tree_patterns),
                                   .sample_count = strlen(tree_patterns[0]) };
    for (size_t t = 0; t < fixture->tree_count; t++) {
        for (size_t i = 0; i < fixture->sample_count; i++) {
            fixture->evaluated[t] |= (uint64_t)(tree_patterns[t][i] != '-') << i;
            fixture->correct[t] |= (uint64_t)(tree_patterns[t][i] == '1') << i;
        }
        fixture->bitmaps[t] = (correctness_bitmap_t){ &fixture->evaluated[t], &fixture->correct[t] };
    }
}

static void test_disagreement_is_fraction_with_exactly_one_correct(void **)
{
    bitmap_fixture_t fixture;
    parse_bitmaps(&fixture, "11110000 11001000 --001-1-");
    assert_float_equal(prune_compute_disagreement(&fixture.bitmaps[0], &fixture.bitmaps[1], 8), 3.0 / 8,
                       1e-9);
    assert_float_equal(prune_compute_disagreement(&fixture.bitmaps[0], &fixture.bitmaps[0], 8), 0, 1e-9);
    assert_float_equal(prune_compute_disagreement(&fixture.bitmaps[1], &fixture.bitmaps[2], 8), 1.0 / 4,
                       1e-9);
}

static unsigned get_variant_mask(const prune_result_t *pruning, prune_variant_t variant)
{
    unsigned mask = 0;
    for (size_t t = 0; t < pruning->counts[variant]; t++)
        mask |= 1U << pruning->tree_indexes[t];
    return mask;
}

/* The expected masks have one bit per tree that remains after each pruning step. */
static prune_result_t expect_pruning(const char *patterns, prune_parameters_t parameters,
                                     unsigned expected_accurate_mask, unsigned expected_diverse_mask)
{
    bitmap_fixture_t fixture;
    parse_bitmaps(&fixture, patterns);
    parameters.max_tree_count = parameters.max_tree_count ? parameters.max_tree_count : fixture.tree_count;
    prune_result_t pruning =
        prune_ensemble(fixture.bitmaps, fixture.tree_count, fixture.sample_count, &parameters);
    assert_int_equal(get_variant_mask(&pruning, VARIANT_PNTC), (1U << fixture.tree_count) - 1);
    assert_int_equal(get_variant_mask(&pruning, VARIANT_SE), expected_accurate_mask);
    assert_int_equal(get_variant_mask(&pruning, VARIANT_SE_DM), expected_diverse_mask);
    g_clear_pointer(&pruning.tree_indexes, g_free);
    return pruning;
}

/* Accuracies 0.8, 0.8, 0.9, 0.7 and 0.3. Among the first four: d01 = 0, d02 = d12 = 0.1, d03 = d13 = 0.5 and
 * d23 = 0.4. */
#define FIVE_TREES "1111111100 1111111100 1111111110 0001111111 1110000000"

static void test_pruning_keeps_accurate_trees_with_at_least_mean_diversity(void **)
{
    /* d_i = 0.6, 0.6, 0.6 and 1.4, each over 4; AV = 0.2. */
    prune_result_t pruning = expect_pruning(FIVE_TREES, (prune_parameters_t){ .lambda = 0.5 }, 0xf, 0x8);
    assert_float_equal(pruning.mean_disagreement, 0.2, 1e-9);
}

static void test_accuracy_must_exceed_lambda(void **)
{
    /* The mean is 0.7, which the fourth tree only equals. Then d_i = 0.1, 0.1 and 0.2, each over 3. */
    prune_result_t pruning = expect_pruning(FIVE_TREES, (prune_parameters_t){ .lambda = -1 }, 0x7, 0x4);
    assert_float_equal(pruning.lambda, 0.7, 1e-9);
    assert_float_equal(pruning.mean_disagreement, 0.4 / 9, 1e-9);
    expect_pruning(FIVE_TREES, (prune_parameters_t){ .lambda = 0.8 }, 0x4, 0x4);
    expect_pruning(FIVE_TREES, (prune_parameters_t){ .lambda = 0.9 }, 0, 0);
}

static void test_pruning_keeps_trees_at_mean_diversity(void **)
{
    expect_pruning("0111111 1011111 1101111", (prune_parameters_t){ .lambda = -1 }, 0x7, 0x7);
    expect_pruning("0111111 1011111 1101111", (prune_parameters_t){ .lambda = -1, .max_tree_count = 2 }, 0x7,
                   0x3);
}

static void test_quantile_pruning_adjusts_for_sample_difficulty(void **)
{
    /* Tree 0 has the lowest accuracy, but on samples that the others also misclassify. Tree 3 misclassifies
     * samples that the others classify correctly. */
    expect_pruning("0001---- 00011111 00011111 ----1100",
                   (prune_parameters_t){ .lambda = -1, .lambda_quantile = 0.25 }, 0x7, 0x7);
}

static void test_confusion_matrix_metrics(void **)
{
    confusion_matrix_t confusion = { 3, (double[]){ 3, 1, 0, 2, 2, 2, 0, 0, 0 } };
    confusion_class_metrics_t metrics = confusion_compute_class_metrics(&confusion, 0);
    assert_float_equal(metrics.precision, 3.0 / 5, 1e-9);
    assert_float_equal(metrics.recall, 3.0 / 4, 1e-9);
    assert_float_equal(confusion_compute_accuracy(&confusion), 0.5, 1e-9);
    assert_float_equal(confusion_compute_macro_f1(&confusion), (6.0 / 9 + 4.0 / 9) / 2, 1e-9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_fisher_score_is_between_over_within_class_variance),
        cmocka_unit_test(test_fisher_score_skips_missing_values_and_test_rows),
        cmocka_unit_test(test_fisher_score_with_zero_variance),
        cmocka_unit_test(test_filter_keeps_top_candidates),
        cmocka_unit_test(test_filter_by_class_selects_round_robin),
        cmocka_unit_test(test_search_stops_when_score_decrease_exceeds_alpha),
        cmocka_unit_test(test_early_stopping_tolerates_temporary_decrease),
        cmocka_unit_test(test_disagreement_is_fraction_with_exactly_one_correct),
        cmocka_unit_test(test_pruning_keeps_accurate_trees_with_at_least_mean_diversity),
        cmocka_unit_test(test_accuracy_must_exceed_lambda),
        cmocka_unit_test(test_pruning_keeps_trees_at_mean_diversity),
        cmocka_unit_test(test_quantile_pruning_adjusts_for_sample_difficulty),
        cmocka_unit_test(test_confusion_matrix_metrics),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
