#include "support/check.h"

#include "learn/data/payload_anonymizer.h"

enum {
    COLUMN_COUNT = 3
};

static samples_t *create_samples(void)
{
    const feature_info_t columns[COLUMN_COUNT] = { *feature_get_info(feature_find("client_byte_1")),
                                                   *feature_get_info(feature_find("client_byte_2")),
                                                   *feature_get_info(feature_find("client_first_2")) };
    samples_t *samples = nullptr;
    assert_int_equal(samples_new(columns, COLUMN_COUNT, &samples, &(ntc_error_t){}), NTC_OK);
    return samples;
}

static void add_row(samples_t *samples, unsigned first, unsigned second, const char *group)
{
    const double values[COLUMN_COUNT] = { first, second, first << 8 | second };
    assert_int_equal(samples_add(samples, values, &(sample_t){ "A", .group = group }, &(ntc_error_t){}),
                     NTC_OK);
}

static unsigned count_exact_values(const samples_t *samples, size_t row)
{
    samples_t *view = payload_anonymizer_new_view(samples, true);
    unsigned count = 0;
    for (size_t c = 0; c < COLUMN_COUNT; c++)
        count += samples_get_value(view, row, c) == samples_get_value(samples, row, c);
    payload_anonymizer_free_view(view);
    return count;
}

static void test_value_needs_enough_rows(void **)
{
    samples_t *samples = create_samples();
    for (unsigned row_count = 1; row_count <= PAYLOAD_MIN_ROWS; row_count++) {
        add_row(samples, 0xd1, 0x7e, nullptr);
        assert_int_equal(count_exact_values(samples, 0), row_count == PAYLOAD_MIN_ROWS ? COLUMN_COUNT : 0);
    }
    samples_free(samples);
}

static void test_value_needs_enough_groups(void **)
{
    samples_t *samples = create_samples();
    for (unsigned group_count = 1; group_count <= PAYLOAD_MIN_GROUPS; group_count++) {
        for (unsigned i = 0; i < 100; i++)
            add_row(samples, 0xd1, 0x7e, (char[]){ (char)('a' + group_count), 0 });
        assert_int_equal(count_exact_values(samples, 0),
                         group_count == PAYLOAD_MIN_GROUPS ? COLUMN_COUNT : 0);
    }
    samples_free(samples);
}

static void test_rare_pair_of_common_bytes_keeps_one_byte(void **)
{
    samples_t *samples = create_samples();
    for (unsigned pair = 0; pair < 100; pair++)
        add_row(samples, '0' + pair / 10, '0' + pair % 10, nullptr);
    for (size_t row = 0; row < 100; row++)
        assert_int_equal(count_exact_values(samples, row), 1);
    samples_free(samples);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_value_needs_enough_rows),
        cmocka_unit_test(test_value_needs_enough_groups),
        cmocka_unit_test(test_rare_pair_of_common_bytes_keeps_one_byte),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
