#include "base/worker_queue.h"
#include "support/check.h"

static int check_sequence(void *context, void *buffer)
{
    int *next_expected = context, sequence = *(int *)buffer;
    *next_expected += sequence == *next_expected;
    return sequence >= 5000 ? -sequence : NTC_OK;
}

static void test_buffers_are_processed_in_order_and_first_error_is_kept(void **)
{
    int next_expected = 0;
    worker_queue_t *queue = nullptr;
    ntc_error_t err;
    assert_int_equal(worker_queue_new(&(worker_queue_options_t){ "test", 4, sizeof(int), check_sequence,
                                                                 .context = &next_expected },
                                      &queue, &err),
                     NTC_OK);
    for (int sequence = 0; sequence < 6000; sequence++) {
        if (sequence == 5000 || sequence == 5500) {
            worker_queue_drain(queue);
            assert_int_equal(next_expected, sequence);
            assert_int_equal(worker_queue_get_error(queue), sequence == 5000 ? NTC_OK : -5000);
        }
        *(int *)worker_queue_get_buffer(queue) = sequence;
        worker_queue_submit(queue);
    }
    worker_queue_free(queue);
    assert_int_equal(next_expected, 6000);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(
        test_buffers_are_processed_in_order_and_first_error_is_kept) };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
