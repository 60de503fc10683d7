#include <glib.h>

#include "base/rng.h"
#include "support/check.h"
#include "support/frames.h"

#define SEED_DIRECTORY NTC_SOURCE_DIR "/tests/fuzz/fuzz_capfile.seeds/"

static void test_truncation_is_detected_except_at_block_boundaries(void **)
{
    g_autofree char *bytes = nullptr;
    size_t size, success_count = 0;
    assert_true(g_file_get_contents(SEED_DIRECTORY "two-sections.pcapng", &bytes, &size, nullptr));
    uint64_t frame_count = 0;
    for (size_t truncated_size = 0; truncated_size <= size; truncated_size++) {
        uint64_t previous_count = frame_count;
        success_count += checked_meter_read_capture(bytes, truncated_size, &frame_count) == NTC_OK;
        assert_in_range(frame_count, previous_count, previous_count + 1);
    }
    assert_int_equal(frame_count, 7);
    assert_int_equal(success_count, 2 + 3 + 7); /* Sections, interfaces, packets. */
}

static void test_corrupt_input_yields_error_or_consistent_counters(void **)
{
    rng_t rng = { 1 };
    int failure_count = 0;
    for (int iteration = 0; iteration < 600; iteration++) {
        g_autofree char *bytes = nullptr;
        size_t size;
        assert_true(g_file_get_contents(iteration % 2 ? SEED_DIRECTORY "two-sections.pcapng"
                                                      : SEED_DIRECTORY "connection.pcap",
                                        &bytes, &size, nullptr));
        for (int mutation_count = 0; mutation_count < 4; mutation_count++)
            bytes[rng_next_below(&rng, size)] = (char)rng_next(&rng);
        uint64_t frame_count;
        failure_count += checked_meter_read_capture(bytes, size, &frame_count) != NTC_OK;
    }
    assert_in_range(failure_count, 1, 599);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_truncation_is_detected_except_at_block_boundaries),
        cmocka_unit_test(test_corrupt_input_yields_error_or_consistent_counters),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
