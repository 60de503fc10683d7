#include "support/check.h"

#include <math.h>

#include "learn/tree/tree.h"
#include "model/input.h"

enum {
    SAMPLE_COUNT = 400,
    WIDTH = 40,
    STRIDE = WIDTH + MATRIX_LANES,
    CLASSES = 3
};

typedef struct {
    uint8_t bins[SAMPLE_COUNT * STRIDE];
    uint16_t inputs[WIDTH];
    uint32_t all_indexes[SAMPLE_COUNT];
    augmented_sample_t samples[SAMPLE_COUNT];
    matrix_t matrix;
} tree_fixture_t;

/* Random inputs, of which 5 and 37 are weakly correlated with the class. */
static void init_fixture(tree_fixture_t *fixture, uint64_t seed)
{
    rng_t rng = rng_from_seed(seed, 0);
    fixture->matrix = (matrix_t){ fixture->bins, WIDTH, STRIDE, fixture->inputs, fixture->inputs };
    for (size_t input = 0; input < WIDTH; input++)
        fixture->inputs[input] = input;
    for (uint32_t i = 0; i < SAMPLE_COUNT; i++) {
        uint8_t *bins = fixture->bins + i * STRIDE, label = rng_next_below(&rng, CLASSES);
        for (size_t input = 0; input < WIDTH; input++)
            bins[input] = rng_next_below(&rng, 200) + (input % 32 == 5) * label * 20;
        memcpy(bins + WIDTH, bins, MATRIX_LANES);
        fixture->samples[i] = (augmented_sample_t){ i, 1 + (float)rng_next_double(&rng), 0, label };
        fixture->all_indexes[i] = i;
    }
}

static GArray *grow_tree(const tree_fixture_t *fixture, size_t count, tree_parameters_t tree_parameters)
{
    return tree_grow(&(tree_data_t){ CLASSES, &fixture->matrix, fixture->samples }, fixture->all_indexes,
                     count, &tree_parameters, rng_from_seed(1, 0));
}

static double compute_split_entropy(const tree_fixture_t *fixture, size_t count, size_t input, unsigned bin)
{
    double weights[2][CLASSES] = {}, side_weights[2] = {}, entropy = 0;
    for (size_t i = 0; i < count; i++) {
        bool goes_right = fixture->bins[i * STRIDE + input] > bin;
        weights[goes_right][fixture->samples[i].label] += fixture->samples[i].weight;
        side_weights[goes_right] += fixture->samples[i].weight;
    }
    for (size_t side = 0; side < 2; side++)
        for (size_t c = 0; c < CLASSES; c++)
            entropy -=
                weights[side][c] > 0 ? weights[side][c] * log2(weights[side][c] / side_weights[side]) : 0;
    return entropy / (side_weights[0] + side_weights[1]);
}

static void test_best_split_minimizes_entropy(void **)
{
    static const size_t counts[] = { 12, 60, 150, SAMPLE_COUNT };
    for (size_t k = 0; k < G_N_ELEMENTS(counts); k++) {
        tree_fixture_t fixture;
        init_fixture(&fixture, k);
        double min_entropy = INFINITY;
        for (size_t input = 0; input < WIDTH; input++)
            for (unsigned bin = 0; bin < BIN_COUNT; bin++)
                min_entropy = fmin(min_entropy, compute_split_entropy(&fixture, counts[k], input, bin));
        g_autoptr(GArray) tree = grow_tree(&fixture, counts[k], (tree_parameters_t){ .max_depth = 1 });
        const tree_node_t *root = &g_array_index(tree, tree_node_t, 0);
        assert_int_equal(tree->len, 3);
        assert_float_equal(compute_split_entropy(&fixture, counts[k], root->input, root->bin), min_entropy,
                           0.001);
    }
}

static void test_full_depth_tree_fits_training_samples(void **)
{
    tree_fixture_t fixture;
    init_fixture(&fixture, 9);
    for (uint32_t threshold_count = 0; threshold_count < 3; threshold_count++) {
        g_autoptr(GArray) tree =
            grow_tree(&fixture, SAMPLE_COUNT,
                      (tree_parameters_t){ .max_depth = 48, .random_threshold_count = threshold_count });
        tree_vote_t votes[SAMPLE_COUNT];
        tree_predict(tree, &fixture.matrix, fixture.all_indexes, SAMPLE_COUNT, votes);
        for (size_t i = 0; i < SAMPLE_COUNT; i++)
            assert_int_equal(votes[i].label, fixture.samples[i].label);
    }
}

static void test_identical_samples_give_weighted_majority_leaf(void **)
{
    tree_fixture_t fixture;
    init_fixture(&fixture, 0);
    memset(fixture.bins, 7, sizeof(fixture.bins));
    fixture.samples[0] = (augmented_sample_t){ 0, 1, 0, 0 };
    fixture.samples[1] = (augmented_sample_t){ 1, 3, 0, 2 };
    g_autoptr(GArray) unweighted = grow_tree(&fixture, 2, (tree_parameters_t){ .max_depth = 48 });
    g_autoptr(GArray) weighted = grow_tree(
        &fixture, 2,
        (tree_parameters_t){ .max_depth = 48, .random_threshold_count = 1, .weighted_votes = true });
    assert_true(unweighted->len == 1 && weighted->len == 1);
    assert_int_equal(g_array_index(unweighted, tree_node_t, 0).vote.label, 2);
    assert_int_equal(g_array_index(unweighted, tree_node_t, 0).vote.weight, MAX_VOTE_WEIGHT);
    assert_in_range(g_array_index(weighted, tree_node_t, 0).vote.weight, MAX_VOTE_WEIGHT / 2,
                    MAX_VOTE_WEIGHT * 3 / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_best_split_minimizes_entropy),
        cmocka_unit_test(test_full_depth_tree_fits_training_samples),
        cmocka_unit_test(test_identical_samples_give_weighted_majority_leaf),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
