#include "support/check.h"

#include "learn/data/target_encoding.h"
#include "model/input.h"

enum {
    ROWS = 64,
    CLASSES = 2
};

typedef struct {
    samples_t *samples;
    dataset_row_t rows[ROWS];
    uint8_t bins[(CLASSES + 1) * ROWS];
    const GArray *prior;
    target_encoding_table_t table;
} encoding_fixture_t;

static size_t add_row(encoding_fixture_t *fixture, double key, uint32_t sampling_group, uint8_t label,
                      dataset_partition_t partition)
{
    ntc_error_t err;
    if (!fixture->samples)
        assert_int_equal(
            samples_new(&(feature_info_t){ "port", .kind = FEATURE_CATEGORICAL }, 1, &fixture->samples, &err),
            0);
    size_t row = samples_get_count(fixture->samples);
    fixture->rows[row] = (dataset_row_t){ sampling_group, 1, label, partition };
    assert_int_equal(samples_add(fixture->samples, &key, &(sample_t){ "any" }, &err), 0);
    return row;
}

static void build_encoding(encoding_fixture_t *fixture)
{
    g_autofree sort_entry_t *order =
        target_encoding_sort_rows(fixture->rows, samples_get_count(fixture->samples));
    target_encoding_build(fixture->samples, 0, fixture->rows, order, CLASSES, fixture->prior, &fixture->table,
                          fixture->bins);
}

static uint8_t get_encoded_input(const encoding_fixture_t *fixture, size_t row, size_t input)
{
    return fixture->bins[input * samples_get_count(fixture->samples) + row];
}

static void clear_fixture(encoding_fixture_t *fixture)
{
    target_encoding_clear(&fixture->table);
    samples_free(fixture->samples);
}

static void test_training_row_encoding_excludes_own_group(void **)
{
    encoding_fixture_t fixture = {};
    size_t first = add_row(&fixture, 80, 0, 0, PARTITION_TRAIN),
           same_group = add_row(&fixture, 80, 0, 0, PARTITION_TRAIN);
    size_t other_group = add_row(&fixture, 80, 1, 1, PARTITION_TRAIN),
           unique_key = add_row(&fixture, 25, 1, 1, PARTITION_TRAIN);
    size_t missing = add_row(&fixture, FEATURE_MISSING, 2, 0, PARTITION_TRAIN);
    build_encoding(&fixture);
    assert_true(get_encoded_input(&fixture, first, 0) == 0 && get_encoded_input(&fixture, first, 1) > 0);
    assert_true(get_encoded_input(&fixture, same_group, 0) == 0);
    assert_true(get_encoded_input(&fixture, other_group, 0) > 0 &&
                get_encoded_input(&fixture, other_group, 1) == 0);
    assert_int_equal(get_encoded_input(&fixture, unique_key, CLASSES), GROUP_COUNT_UNSEEN_KEY);
    assert_int_equal(get_encoded_input(&fixture, missing, CLASSES), GROUP_COUNT_MISSING);

    /* Key 80 is the second table entry. It occurs in one group per class; row counts are ignored. */
    const uint8_t *frequencies = fixture.table.frequencies->data + CLASSES + 1;
    assert_int_equal(fixture.table.keys->len, 2);
    assert_true(frequencies[0] > 0 && frequencies[0] == frequencies[1]);
    clear_fixture(&fixture);
}

static void test_test_rows_use_table_without_modifying_it(void **)
{
    encoding_fixture_t fixture = {};
    add_row(&fixture, 80, 0, 0, PARTITION_TRAIN);
    size_t seen_key = add_row(&fixture, 80, 0, 1, PARTITION_TEST),
           unseen_key = add_row(&fixture, 25, 1, 1, PARTITION_TEST);
    build_encoding(&fixture);
    assert_int_equal(fixture.table.keys->len, 1);
    assert_int_equal(fixture.table.frequencies->data[1], 0);
    for (size_t input = 0; input <= CLASSES; input++)
        assert_int_equal(get_encoded_input(&fixture, seen_key, input),
                         fixture.table.frequencies->data[input]);
    assert_int_equal(get_encoded_input(&fixture, unseen_key, CLASSES), GROUP_COUNT_UNSEEN_KEY);
    clear_fixture(&fixture);
}

static void test_prior_counts_as_another_group(void **)
{
    g_autoptr(GArray) prior = g_array_new(false, false, sizeof(sort_entry_t));
    g_array_append_vals(prior, (sort_entry_t[]){ { 22, 0 }, { 80, 1 }, { 443, 1 } }, 3);
    encoding_fixture_t fixture = { .prior = prior };
    size_t registered = add_row(&fixture, 80, 0, 0, PARTITION_TRAIN);
    add_row(&fixture, 90, 0, 0, PARTITION_TRAIN);
    build_encoding(&fixture);
    assert_true(get_encoded_input(&fixture, registered, 0) == 0 &&
                get_encoded_input(&fixture, registered, 1) > 0);
    static const uint64_t expected_keys[] = { 22, 80, 90, 443 };
    assert_int_equal(fixture.table.keys->len, G_N_ELEMENTS(expected_keys));
    assert_memory_equal(fixture.table.keys->data, expected_keys, sizeof(expected_keys));
    assert_true(fixture.table.frequencies->data[0] > 0 && fixture.table.frequencies->data[1] == 0);
    clear_fixture(&fixture);
}

static void test_frequent_key_does_not_leak_label(void **)
{
    encoding_fixture_t fixture = {};
    for (uint32_t sampling_group = 0; sampling_group < ROWS; sampling_group++)
        add_row(&fixture, 6, sampling_group, sampling_group % 2, PARTITION_TRAIN);
    build_encoding(&fixture);
    for (size_t input = 0; input <= CLASSES; input++)
        assert_int_equal(get_encoded_input(&fixture, 0, input), get_encoded_input(&fixture, 1, input));
    clear_fixture(&fixture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_training_row_encoding_excludes_own_group),
        cmocka_unit_test(test_test_rows_use_table_without_modifying_it),
        cmocka_unit_test(test_prior_counts_as_another_group),
        cmocka_unit_test(test_frequent_key_does_not_leak_label),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
