#include "support/check.h"

#include <glib.h>
#include <stdlib.h>

#include "base/rng.h"
#include "feature/moore/sort.h"

static int compare_uint64(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static void test_matches_qsort(void **)
{
    enum {
        MAX_COUNT = 300
    };
    rng_t rng = rng_from_seed(1, 0);
    for (size_t iteration = 0; iteration < 3000; iteration++) {
        uint64_t values[MAX_COUNT], scratch[MAX_COUNT], expected[MAX_COUNT];
        uint64_t mask = rng_next(&rng) >> rng_next_below(&rng, 64) << rng_next_below(&rng, 20);
        size_t count = iteration % MAX_COUNT;
        for (size_t i = 0; i < count; i++)
            values[i] = expected[i] = rng_next(&rng) & mask;
        sort_values(values, scratch, count);
        qsort(expected, count, sizeof(*expected), compare_uint64);
        assert_memory_equal(values, expected, count * sizeof(*values));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(test_matches_qsort) };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
