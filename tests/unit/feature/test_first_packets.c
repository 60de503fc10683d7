#include "support/check.h"

#include <glib.h>
#include <netinet/in.h>

#include "base/clock.h"
#include "feature/feature.h"

typedef struct {
    flow_t flow;
    packet_summary_t packets[8];
    payload_prefix_t heads[SIDE_COUNT];
    unsigned payload_limit;
} flow_builder_t;

/* Appends a packet 10 ms after the previous one. */
static void add_packet(flow_builder_t *builder, side_t side, const char *bytes, uint32_t captured,
                       uint32_t length)
{
    flow_t *flow = &builder->flow;
    builder->packets[flow->summary_count] =
        (packet_summary_t){ .time_ns = 10 * NS_PER_MS * flow->summary_count,
                            .payload_length = length,
                            .flags = side | SUMMARY_NO_TCP };
    flow->summary_count++;
    flow->packet_summaries = builder->packets;
    payload_summary_add_packet(flow->payload_summary, builder->heads, side, (const uint8_t *)bytes, captured,
                               length, builder->payload_limit);
}

#define ADD_LITERAL_PACKET(builder, side, literal) \
    add_packet(builder, side, literal, sizeof(literal) - 1, sizeof(literal) - 1)

static void assert_feature(const flow_builder_t *builder, const char *name, double expected)
{
    int index = feature_find(name);
    assert_true(index >= 0);
    feature_plan_t *plan = feature_plan_new(&index, 1);
    double actual;
    feature_plan_compute(plan, &builder->flow, &actual);
    feature_plan_free(plan);
    if (actual != expected)
        fail_msg("%s is %g, expected %g", name, actual, expected);
}

static void test_sizes_and_interarrival_times_use_payload_packets(void **)
{
    flow_builder_t builder = { .flow = { .proto = IPPROTO_UDP, .port = { 40000, 53 } } };
    add_packet(&builder, SIDE_SERVER, "", 0, 30);
    add_packet(&builder, SIDE_CLIENT, "", 0, 0);
    add_packet(&builder, SIDE_CLIENT, "", 0, 100);
    assert_feature(&builder, "service", 107);
    assert_feature(&builder, "size_1", -30);
    assert_feature(&builder, "size_2", 100);
    assert_feature(&builder, "size_3", FEATURE_MISSING);
    assert_feature(&builder, "size_server1", 30);
    assert_feature(&builder, "size_remainder", 2);
    assert_feature(&builder, "size_difference", -70);
    assert_feature(&builder, "gap_2", 0.02);
}

static void test_text_payload_features(void **)
{
    flow_builder_t builder = { .payload_limit = PAYLOAD_MAX_STORED_BYTES };
    ADD_LITERAL_PACKET(&builder, SIDE_CLIENT, "GET /a HTTP/1.1\n");
    assert_feature(&builder, "client_first_4", 0x47455420);
    assert_feature(&builder, "client_byte_2", 'E');
    assert_feature(&builder, "client_first_pattern", 2 * 0x14452aa); /* 0xaa: four printable bytes. */
    assert_feature(&builder, "server_first_pattern", FEATURE_MISSING);
    assert_feature(&builder, "client_shape_15", BYTE_CLASS_PRINTABLE);
    assert_feature(&builder, "client_shape_16", BYTE_CLASS_CONTROL);
    assert_feature(&builder, "client_mix1_upper", 7.0 / 16);
    assert_feature(&builder, "client_mix1_digit", 2.0 / 16);
    assert_feature(&builder, "client_mix1_distinct", 11.0 / 16);
    assert_feature(&builder, "client_mix1_run", 15);
    assert_feature(&builder, "client_length_form", LENGTH_NONE);
    assert_feature(&builder, "client_length_rest", FEATURE_MISSING);
    assert_feature(&builder, "server_first_2", FEATURE_MISSING);
    assert_feature(&builder, "echo_count", FEATURE_MISSING);
}

static void test_length_field_and_match_mask_features(void **)
{
    flow_builder_t builder = { .payload_limit = PAYLOAD_MAX_STORED_BYTES };
    add_packet(&builder, SIDE_CLIENT, "\x16\x03\x01\x02\x00\xff", 6, 517);
    ADD_LITERAL_PACKET(&builder, SIDE_SERVER, "\x16\x03\x03");
    ADD_LITERAL_PACKET(&builder, SIDE_CLIENT, "\x17\x03\x03\x02");
    assert_feature(&builder, "client_length_form", LENGTH_BE16);
    assert_feature(&builder, "client_length_offset", 3);
    assert_feature(&builder, "client_length_rest", 5);
    assert_feature(&builder, "client_shape_5", BYTE_CLASS_ZERO);
    assert_feature(&builder, "client_shape_6", BYTE_CLASS_HIGH);
    assert_feature(&builder, "client_shape_7", FEATURE_MISSING);
    assert_feature(&builder, "client_first_pattern", 2 * 0x110003);
    assert_feature(&builder, "server_first_pattern", 2 * 0x1100);
    assert_feature(&builder, "echo_mask", 0xc000);
    assert_feature(&builder, "echo_clientmask", 0x5000);
    assert_feature(&builder, "echo_clientcount", 2);
    assert_feature(&builder, "client_mix2_control", 1);
}

static void test_zero_payload_limit_stores_no_payload(void **)
{
    flow_builder_t builder = { .payload_limit = 0 };
    ADD_LITERAL_PACKET(&builder, SIDE_CLIENT, "secret");
    assert_memory_equal(builder.flow.payload_summary, &(payload_summary_t){ .packet_count = 1 },
                        sizeof(payload_summary_t));
    for (size_t i = 0; i < feature_get_count(); i++)
        if (feature_get_info(i)->flags & FEATURE_USES_PAYLOAD)
            assert_feature(&builder, feature_get_info(i)->name, FEATURE_MISSING);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sizes_and_interarrival_times_use_payload_packets),
        cmocka_unit_test(test_text_payload_features),
        cmocka_unit_test(test_length_field_and_match_mask_features),
        cmocka_unit_test(test_zero_payload_limit_stores_no_payload),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
