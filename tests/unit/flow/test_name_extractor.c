#include <netinet/in.h>

#include "base/clock.h"
#include "flow/names/name_extractor.h"
#include "flow/names/stream_cache.h"
#include "support/check.h"

typedef struct {
    unsigned found_count, dropped_count;
} event_counts_t;

static void add_segment(name_extractor_t *extractor, uint32_t flow_index, int64_t time_s, uint32_t seq,
                        const char *text, event_counts_t *counts)
{
    packet_t packet = {
        .key = { .port = { 40000, 80 }, .proto = IPPROTO_TCP },
        .summary = { .time_ns = time_s * NS_PER_S, .seq = seq, .payload_length = strlen(text) },
        .payload = (const uint8_t *)text,
        .payload_captured = strlen(text)
    };
    name_event_t *events = name_extractor_add_packet(extractor, &packet, flow_index);
    for (const name_event_t *event = events; event; event = event->next) {
        counts->found_count += event->result.status == DISSECT_FOUND;
        counts->dropped_count += event->result.status == DISSECT_TOO_LARGE;
    }
    name_event_free_list(events);
}

/* Starts flow_count requests of about header_size bytes, and then completes them all. */
static event_counts_t run_concurrent_requests(uint32_t flow_count, int header_size)
{
    g_autofree char *start = g_strdup_printf("GET / HTTP/1.1\r\nCookie: %*d\r\n", header_size, 0);
    name_extractor_t *extractor = name_extractor_new();
    event_counts_t counts = {};
    for (uint32_t i = 0; i < flow_count; i++)
        add_segment(extractor, i, 0, 0, start, &counts);
    for (uint32_t i = 0; i < flow_count; i++)
        add_segment(extractor, i, 0, strlen(start), "Host: www.example.org\r\n", &counts);
    name_extractor_free(extractor);
    assert_int_equal(counts.found_count + counts.dropped_count, flow_count);
    return counts;
}

static void test_concurrent_messages_are_reassembled(void **)
{
    assert_int_equal(run_concurrent_requests(10000, 1400).dropped_count, 0);
}

static void test_memory_is_bounded_and_drops_are_counted(void **)
{
    assert_in_range(run_concurrent_requests(3000, 16000).found_count, 2000, STREAM_CACHE_MAX_MEMORY / 16000);
}

static void test_stream_count_is_bounded_and_drops_are_counted(void **)
{
    assert_in_range(run_concurrent_requests(50000, 10).found_count, 30000, 32768);
}

static void test_search_times_out_before_ports_are_reused_without_syn(void **)
{
    name_extractor_t *extractor = name_extractor_new();
    event_counts_t counts = {};
    add_segment(extractor, 1, 0, 5000, "PROXY UNKNOWN\r\n", &counts);
    add_segment(extractor, 1, 10, 1000, "GET / HTTP/1.1\r\nHost: early.example.org\r\n", &counts);
    assert_int_equal(counts.found_count, 0);
    add_segment(extractor, 1, 180, 1000, "GET / HTTP/1.1\r\nHost: www.example.org\r\n", &counts);
    assert_int_equal(counts.found_count, 1);
    name_extractor_free(extractor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_concurrent_messages_are_reassembled),
        cmocka_unit_test(test_search_times_out_before_ports_are_reused_without_syn),
        cmocka_unit_test(test_memory_is_bounded_and_drops_are_counted),
        cmocka_unit_test(test_stream_count_is_bounded_and_drops_are_counted),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
