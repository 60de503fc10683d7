
#include "base/hash_index.h"
#include "base/rng.h"
#include "support/check.h"

static bool contains_slot(const hash_index_t *index, uint32_t hash, uint32_t slot)
{
    uint32_t position = hash, found_slot;
    while ((found_slot = hash_index_find_next(index, hash, &position)) != HASH_INDEX_NONE)
        if (found_slot == slot)
            return true;
    return false;
}

static void test_index_matches_reference_array_with_collisions_and_wraparound(void **)
{
    enum {
        SLOT_COUNT = 700
    };
    bool present[SLOT_COUNT] = {};
    hash_index_t index;
    hash_index_init(&index);
    rng_t rng = { 1 };
    for (int iteration = 0; iteration < 50000; iteration++) {
        uint32_t slot = rng_next_below(&rng, SLOT_COUNT), hash = 0x8000ff80 + slot % 300;
        assert_int_equal(contains_slot(&index, hash, slot), present[slot]);
        (present[slot] ? hash_index_remove : hash_index_insert)(&index, hash, slot);
        present[slot] = !present[slot];
    }
    hash_index_clear(&index);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(
        test_index_matches_reference_array_with_collisions_and_wraparound) };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
