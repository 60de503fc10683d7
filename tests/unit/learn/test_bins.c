#include "support/check.h"

#include <math.h>

#include "learn/data/bins.h"
#include "model/input.h"

enum {
    ROWS = 5000
};

typedef struct {
    uint32_t ordered_bits[ROWS], rows[ROWS];
    uint8_t bins[ROWS];
    bin_edges_t edges;
} binned_column_t;

/* The edges are fitted on the first half of the rows only. */
static void bin_values(binned_column_t *binned, double (*generate_value)(rng_t *))
{
    rng_t rng = rng_from_seed(1, 0);
    for (uint32_t r = 0; r < ROWS; r++) {
        binned->ordered_bits[r] = value_to_ordered_bits(r % 50 ? generate_value(&rng) : FEATURE_MISSING);
        binned->rows[r] = r;
    }
    bin_edges_fit(&binned->edges, binned->ordered_bits, binned->rows, ROWS / 2);
    bin_edges_apply(&binned->edges, binned->ordered_bits, ROWS, binned->bins);
}

static double generate_small_integer(rng_t *rng)
{
    return (double)rng_next_below(rng, 100) - 3;
}

static double generate_clustered_value(rng_t *rng)
{
    return 16000000 + rng_next_below(rng, 700);
}

static double generate_wide_range_value(rng_t *rng)
{
    return (rng_next_double(rng) - 0.5) * pow(10, (double)rng_next_below(rng, 80) - 45);
}

static double generate_sparse_value(rng_t *rng)
{
    return rng_next_below(rng, 4) ? 0 : rng_next_double(rng);
}

static void test_bin_equals_count_of_exceeded_edges(void **)
{
    double (*const generators[])(rng_t *) = { generate_small_integer, generate_clustered_value,
                                              generate_wide_range_value, generate_sparse_value };
    for (size_t k = 0; k < G_N_ELEMENTS(generators); k++) {
        binned_column_t binned;
        bin_values(&binned, generators[k]);
        for (size_t r = 0; r < ROWS; r++) {
            size_t exceeded_count = 0;
            for (size_t c = 0; c < binned.edges.count; c++)
                exceeded_count += ordered_bits_to_float(binned.ordered_bits[r]) > binned.edges.values[c];
            assert_int_equal(binned.bins[r], exceeded_count);
            assert_int_equal(binned.bins[r] == 0, r % 50 == 0);
        }
    }
}

static void test_low_cardinality_values_get_separate_bins(void **)
{
    binned_column_t binned;
    bin_values(&binned, generate_small_integer);
    for (size_t r = 1; r < 50; r++)
        assert_int_equal(binned.bins[r], (int)ordered_bits_to_float(binned.ordered_bits[r]) + 4);
}

static void test_frequent_value_uses_one_bin(void **)
{
    binned_column_t binned;
    bin_values(&binned, generate_sparse_value);
    assert_in_range(binned.edges.count, BIN_COUNT - 5, BIN_COUNT - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_bin_equals_count_of_exceeded_edges),
        cmocka_unit_test(test_low_cardinality_values_get_separate_bins),
        cmocka_unit_test(test_frequent_value_uses_one_bin),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
