#include "base/rng.h"
#include "flow/window_pool.h"
#include "support/check.h"

enum {
    BUFFER_COUNT = 500
};

typedef struct {
    packet_summary_t *summaries;
    size_t capacity;
} test_buffer_t;

static void assert_filled(const test_buffer_t *buffer, uint32_t owner)
{
    for (size_t i = 0; i < buffer->capacity; i++)
        assert_true(buffer->summaries[i].time_ns == owner && buffer->summaries[i].seq == i);
}

static void test_buffers_keep_their_contents_and_never_overlap(void **)
{
    window_pool_t pool = {};
    test_buffer_t buffers[BUFFER_COUNT] = {};
    rng_t rng = rng_from_seed(1, 0);
    for (int step = 0; step < 50000; step++) {
        uint32_t owner = rng_next_below(&rng, BUFFER_COUNT);
        test_buffer_t *buffer = &buffers[owner];
        assert_filled(buffer, owner);
        if (rng_next_below(&rng, 6) == 0) {
            window_pool_free(&pool, buffer->summaries, buffer->capacity);
            *buffer = (test_buffer_t){};
            continue;
        }
        size_t capacity = buffer->capacity + 1 + rng_next_below(&rng, 8);
        buffer->summaries = window_pool_grow(&pool, buffer->summaries, buffer->capacity, capacity);
        for (; buffer->capacity < capacity; buffer->capacity++)
            buffer->summaries[buffer->capacity] =
                (packet_summary_t){ .time_ns = owner, .seq = buffer->capacity };
    }
    for (uint32_t owner = 0; owner < BUFFER_COUNT; owner++) {
        assert_filled(&buffers[owner], owner);
        window_pool_free(&pool, buffers[owner].summaries, buffers[owner].capacity);
    }
    window_pool_clear(&pool);
}

static void test_freed_buffer_is_reused(void **)
{
    window_pool_t pool = {};
    packet_summary_t *buffer = window_pool_grow(&pool, nullptr, 0, 1);
    window_pool_free(&pool, buffer, 1);
    assert_ptr_equal(window_pool_grow(&pool, nullptr, 0, 1), buffer);
    window_pool_free(&pool, buffer, 1);
    window_pool_clear(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_buffers_keep_their_contents_and_never_overlap),
        cmocka_unit_test(test_freed_buffer_is_reused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
