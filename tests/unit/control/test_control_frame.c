#include "support/check.h"

#include "control/label_message.h"

static int unpack_request(const char *bytes, size_t size, ntc_error_t *err)
{
    Ntc__Control__Request *request = nullptr;
    int ret = control_frame_unpack_request((const uint8_t *)bytes, size, &request, err);
    control_frame_free_message(request);
    return ret;
}

static void test_label_conditions_round_trip(void **)
{
    ntc_error_t err;
    flow_filter_t sent = { .has_until = true, .until_ns = -5 }, decoded;
    assert_int_equal(operand_list_parse_hosts("10.1.0.0/16,::1", &sent.hosts, &err), NTC_OK);
    assert_int_equal(operand_list_parse_ports("0", &sent.ports, &err), NTC_OK);
    Ntc__Control__Label label = NTC__CONTROL__LABEL__INIT;
    label_message_set_filter(&label, &sent);
    Ntc__Control__Request request = NTC__CONTROL__REQUEST__INIT, *received;
    request.command_case = NTC__CONTROL__REQUEST__COMMAND_LABEL_ADD;
    request.label_add = &label;

    size_t size;
    g_autoptr(GByteArray) frame = g_byte_array_new();
    assert_int_equal(control_frame_pack(&request.base, frame, &err), NTC_OK);
    assert_int_equal(control_frame_parse_header(frame->data, &size, &err), NTC_OK);
    assert_int_equal(size, frame->len - CONTROL_FRAME_HEADER_SIZE);
    assert_int_equal(
        control_frame_unpack_request(frame->data + CONTROL_FRAME_HEADER_SIZE, size, &received, &err), NTC_OK);
    assert_int_equal(label_message_get_filter(received->label_add, &decoded, &err), NTC_OK);
    assert_true(decoded.has_until && !decoded.has_proto && !decoded.has_since && !decoded.domains);
    assert_ptr_equal(decoded.hosts, sent.hosts);
    assert_ptr_equal(decoded.ports, sent.ports);
    assert_int_equal(decoded.until_ns, -5);

    received->label_add->conditions[1]->integer = 65536;
    assert_int_equal(label_message_get_filter(received->label_add, &decoded, &err), NTC_EINPUT);
    control_frame_free_message(received);
    label_message_clear(&label);
}

static void test_invalid_requests_are_rejected(void **)
{
    ntc_error_t err;
    assert_int_equal(unpack_request("\x0a\x00", 2, &err), NTC_OK);
    assert_int_equal(unpack_request("", 0, &err), NTC_EINPUT);
    assert_int_equal(unpack_request("\x0a\x05", 2, &err), NTC_EINPUT);
    assert_int_equal(unpack_request("\x0a\x02\x08\x01", 4, &err), NTC_EINPUT);
    assert_non_null(strstr(err.text, "does not support"));
    assert_int_equal(unpack_request("\x2a\x03\x0a\x01\xff", 5, &err), NTC_EINPUT);
    assert_non_null(strstr(err.text, "UTF-8"));
    assert_int_equal(control_frame_parse_header((const uint8_t *)"\x00\x04\x00\x01", &(size_t){}, &err),
                     NTC_ELIMIT);
}

static void test_decoder_memory_is_bounded(void **)
{
    g_autofree uint8_t *empty_sources = g_malloc0(CONTROL_FRAME_MAX_SIZE);
    for (size_t i = 0; i < CONTROL_FRAME_MAX_SIZE; i += 2)
        empty_sources[i] = 14 << 3 | 2;
    ProtobufCMessage *message;
    ntc_error_t err;
    assert_int_equal(
        control_frame_unpack(&ntc__control__status__descriptor, empty_sources, 100, &message, &err), NTC_OK);
    control_frame_free_message(message);
    assert_int_equal(control_frame_unpack(&ntc__control__status__descriptor, empty_sources,
                                          CONTROL_FRAME_MAX_SIZE, &message, &err),
                     NTC_EINPUT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_label_conditions_round_trip),
        cmocka_unit_test(test_invalid_requests_are_rejected),
        cmocka_unit_test(test_decoder_memory_is_bounded),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
