#include "store/db/packet_summary_codec.h"
#include "support/check.h"
#include "support/test_store.h"

static void fill_random_bytes(void *data, size_t size, rng_t *rng)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)data)[i] = rng_next(rng);
}

static size_t assert_round_trip(const flow_t *flow)
{
    g_autofree uint8_t *bytes = g_malloc(summary_codec_get_max_size(flow->summary_count));
    size_t size = summary_codec_encode(flow, bytes);
    assert_in_range(size, 1, summary_codec_get_max_size(flow->summary_count));
    g_autoptr(GArray) scratch = g_array_new(false, false, sizeof(packet_summary_t));
    flow_t decoded = {};
    assert_true(summary_codec_decode(bytes, size, scratch, &decoded));
    assert_int_equal(decoded.summary_count, flow->summary_count);
    assert_memory_equal(decoded.packet_summaries, flow->packet_summaries,
                        flow->summary_count * sizeof(packet_summary_t));
    assert_memory_equal(decoded.payload_summary, flow->payload_summary, sizeof(flow->payload_summary));
    for (size_t truncated_size = 0; truncated_size < size; truncated_size++)
        assert_false(summary_codec_decode(bytes, truncated_size, scratch, &decoded));
    return size;
}

static void test_random_packet_summaries_round_trip(void **)
{
    rng_t rng = { 1 };
    for (int iteration = 0; iteration < 300; iteration++) {
        packet_summary_t packets[12];
        flow_t flow = { .packet_summaries = packets,
                        .summary_count = 1 + rng_next_below(&rng, G_N_ELEMENTS(packets)) };
        fill_random_bytes(packets, sizeof(packets), &rng);
        fill_random_bytes(flow.payload_summary, rng_next_below(&rng, sizeof(flow.payload_summary) + 1), &rng);
        flow.payload_summary[SIDE_CLIENT].stored_byte_count =
            flow.payload_summary[SIDE_SERVER].stored_byte_count = iteration % (PAYLOAD_MAX_STORED_BYTES + 1);
        for (size_t i = 0; i < G_N_ELEMENTS(packets) && iteration % 2; i++)
            packets[i].time_ns = packets[i].time_ns / 1000 * 1000;
        assert_round_trip(&flow);
    }
}

static void test_typical_flows_encode_to_under_half_size(void **)
{
    rng_t rng = { 2 };
    size_t encoded_bytes = 0, raw_bytes = 0;
    for (int iteration = 0; iteration < 100; iteration++) {
        synthetic_flow_t synthetic;
        make_synthetic_flow(&synthetic, &rng, TEST_STORE_START_NS, 10);
        memset(synthetic.flow.payload_summary, 0, sizeof(synthetic.flow.payload_summary));
        encoded_bytes += assert_round_trip(&synthetic.flow);
        raw_bytes += synthetic.flow.summary_count * sizeof(packet_summary_t);
    }
    assert_in_range(encoded_bytes, 1, raw_bytes / 2);
}

static void test_payload_summaries_of_other_lengths_are_decoded(void **)
{
    /* A 100-byte client payload summary, a 1-byte server payload summary, and no packets. */
    uint8_t bytes[106] = { 1, 100, 7, [101] = 9, 1, 3, 0, 1 };
    g_autoptr(GArray) scratch = g_array_new(false, false, sizeof(packet_summary_t));
    flow_t flow;
    memset(&flow, 0xff, sizeof(flow));
    assert_true(summary_codec_decode(bytes, sizeof(bytes), scratch, &flow));
    assert_memory_equal(flow.payload_summary,
                        ((payload_summary_t[]){ { .packet_count = 7 }, { .packet_count = 3 } }),
                        sizeof(flow.payload_summary));
    bytes[0] = 2;
    assert_false(summary_codec_decode(bytes, sizeof(bytes), scratch, &flow));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_packet_summaries_round_trip),
        cmocka_unit_test(test_typical_flows_encode_to_under_half_size),
        cmocka_unit_test(test_payload_summaries_of_other_lengths_are_decoded),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
