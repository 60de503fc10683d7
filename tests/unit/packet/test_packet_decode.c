#include <glib.h>
#include <netinet/tcp.h>

#include "packet/packet.h"
#include "support/check.h"
#include "support/frames.h"

/* Decodes a TCP segment with acknowledgement number 100 and the 20 bytes of `options`, truncated to
 * captured_length. */
static packet_summary_t decode_with_options(const char options[20], uint32_t captured_length)
{
    uint8_t bytes[TEST_FRAME_MAX_SIZE];
    frame_t frame = make_test_frame(bytes, (test_packet_t){ .tcp_flags = TH_ACK, .payload_length = 25 });
    bytes[31] = 100;
    bytes[32] = 10 << 4;
    memcpy(bytes + 40, options, 20);
    frame.captured_length = MIN(frame.captured_length, captured_length);
    packet_t packet;
    assert_int_equal(packet_decode(&frame, true, &packet), COUNTER_in_flows);
    assert_int_equal(packet.summary.header_length, 60);
    assert_int_equal(packet.summary.payload_length, 5);
    return packet.summary;
}

static void test_tcp_options_are_decoded_up_to_captured_length(void **)
{
    static const char syn[20] = { 2, 4, 5, 80, 4, 2, 8, 10, [16] = 1, 3, 3, 7 };
    packet_summary_t summary = decode_with_options(syn, 65);
    assert_int_equal(summary.flags,
                     SUMMARY_MSS | SUMMARY_SACK_PERMITTED | SUMMARY_TIMESTAMP | SUMMARY_WINDOW_SCALE);
    assert_int_equal(summary.mss_or_urgent, 1360);
    assert_int_equal(summary.window_scale, 7);
    assert_int_equal(summary.payload_captured, SUMMARY_ALL_CAPTURED);

    summary = decode_with_options(syn, 45);
    assert_int_equal(summary.flags, SUMMARY_MSS | SUMMARY_OPTIONS_TRUNCATED);
    assert_int_equal(summary.payload_captured, 0);
}

static void test_malformed_option_ends_option_parsing(void **)
{
    assert_int_equal(decode_with_options((char[20]){ 4, 2, 9, 0, 2, 4, 5, 80 }, 65).flags,
                     SUMMARY_SACK_PERMITTED);
    assert_int_equal(decode_with_options((char[20]){ 4, 2, 8, 100 }, 65).flags, SUMMARY_SACK_PERMITTED);
}

static void test_dsack_is_detected(void **)
{
    static const struct {
        char first[2], second[2];
        unsigned expected_flags;
    } cases[] = { { { 120, 125 }, { 105, 110 }, 0 },
                  { { 90, 100 }, { 105, 110 }, SUMMARY_DSACK },
                  { { 106, 110 }, { 105, 110 }, SUMMARY_DSACK } };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        char options[20] = { 1,
                             1,
                             5,
                             18,
                             [7] = cases[i].first[0],
                             [11] = cases[i].first[1],
                             [15] = cases[i].second[0],
                             [19] = cases[i].second[1] };
        packet_summary_t summary = decode_with_options(options, 65);
        assert_int_equal(summary.sack_blocks, 2);
        assert_int_equal(summary.flags, cases[i].expected_flags);
    }
}

static void test_wire_length_distinguishes_truncated_from_malformed(void **)
{
    uint8_t bytes[TEST_FRAME_MAX_SIZE];
    packet_t packet;
    frame_t frame = make_test_frame(bytes, (test_packet_t){ .tcp_flags = TH_SYN });
    for (frame.captured_length = 0; frame.captured_length <= 40; frame.captured_length++)
        assert_int_equal(packet_decode(&frame, true, &packet),
                         frame.captured_length < 36 ? COUNTER_truncated : COUNTER_in_flows);
    frame.captured_length = frame.wire_length = 19;
    assert_int_equal(packet_decode(&frame, true, &packet), COUNTER_malformed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_tcp_options_are_decoded_up_to_captured_length),
        cmocka_unit_test(test_malformed_option_ends_option_parsing),
        cmocka_unit_test(test_dsack_is_detected),
        cmocka_unit_test(test_wire_length_distinguishes_truncated_from_malformed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
