#include <inttypes.h>

#include "ctl/commands/label_import.h"
#include "support/check.h"
#include "support/test_store.h"

#define ZEEK_HEADER                                                                                        \
    "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n#path\tconn\n"           \
    "#fields\tts\tuid\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\tproto\tservice\tduration\tconn_state\n" \
    "#types\ttime\tstring\taddr\tport\taddr\tport\tenum\tstring\tinterval\tstring\n"
#define ZEEK_ROW(start, port, service) \
    start "\tC1\t10.0.0.1\t40000\t192.0.2.1\t" port "\ttcp\t" service "\t1.000000\tSF\n"
#define ZEEK_JSON(start, rest)                                                                            \
    "{\"ts\":" start                                                                                      \
    ",\"id.orig_h\":\"10.0.0.1\",\"id.orig_p\":40000,\"id.resp_h\":\"192.0.2.1\",\"proto\":\"tcp\"," rest \
    "}\n"
#define EVE(type, rest)                                                                                   \
    "{\"timestamp\":\"2023-11-15T00:00:00.000000+0000\",\"flow_id\":18446744073709551615,\"event_type\":" \
    "\"" type                                                                                             \
    "\",\"src_ip\":\"10.0.0.1\",\"src_port\":40000,\"dest_ip\":\"192.0.2.1\",\"proto\":\"TCP\"," rest "}\n"
#define EVE_TIMES(time) "\"flow\":{\"start\":\"2023-11-14T" time "\",\"end\":\"2023-11-14T" time "\"}"

/** Flows 1 and 2 have the same 5-tuple and start 100 s apart. */
static int setup_database(void **state)
{
    setup_temp_directory(state);
    store_t *store = test_store_open(*state, (store_options_t){});
    test_store_add_flow(store, "192.0.2.1", 25, 0);
    test_store_add_flow(store, "192.0.2.1", 25, 100);
    test_store_add_flow(store, "192.0.2.1", 993, 0);
    test_store_close(store);
    return 0;
}

static int import_text(const char *directory, const char *text, const char *map,
                       label_import_result_t **result, ntc_error_t *err)
{
    g_autofree char *path = g_build_filename(directory, "log", nullptr),
                    *map_path = g_build_filename(directory, "map", nullptr);
    assert_true(g_file_set_contents(path, text, -1, nullptr) &&
                (!map || g_file_set_contents(map_path, map, -1, nullptr)));
    db_t *db = test_store_open_reader(directory);
    int ret = label_import_match_file(db, path, map ? map_path : nullptr, result, err);
    db_close(db);
    return ret;
}

/** `expected` lists id=class for each labelled flow, then the row counts matched/unmatched/rejected/skipped,
 * then the first rejection message. */
static void assert_import_result(const char *directory, const char *text, const char *map,
                                 const char *expected)
{
    label_import_result_t *result = nullptr;
    assert_ok(import_text(directory, text, map, &result, &err));
    g_autoptr(GString) actual = g_string_new(nullptr);
    const label_import_t *labels = &result->labels;
    for (size_t i = 0; i < labels->flow_count; i++)
        g_string_append_printf(actual, "%" PRId64 "=%s ", labels->flow_ids[i],
                               labels->classes[labels->class_indexes[i]]);
    g_string_append_printf(actual, "%" PRIu64 "/%" PRIu64 "/%" PRIu64 "/%" PRIu64, result->matched,
                           result->unmatched.count, result->rejected.count, result->skipped);
    if (result->rejected.count)
        g_string_append_printf(actual, " %s", (const char *)result->rejected.messages->pdata[0]);
    label_import_result_free(result);
    assert_string_equal(actual->str, expected);
}

static void test_csv_import(void **state)
{
    assert_import_result(*state,
                         "proto,src_ip,src_port,dst_ip,dst_port,label\n"
                         "tcp,192.0.2.1,25,10.0.0.1,40000,MAIL\n"
                         "tcp,10.0.0.1,40000,192.0.2.1,993,a\033b\n"
                         "udp,10.0.0.1,40000,192.0.2.1,25,MAIL\n",
                         nullptr,
                         "1=MAIL 1/1/1/0 line 3: the name 'a\\x1bb' has control characters or is not UTF-8");
}

static void test_zeek_tsv_import(void **state)
{
    assert_import_result(
        *state,
        ZEEK_HEADER ZEEK_ROW("1700000100.000100", "25", "ssl,smtp")
            ZEEK_ROW("1700000000.0", "25", "-") "#close\t2023-11-14-23-00-00\n\n" ZEEK_HEADER ZEEK_ROW(
                "1700000000.0", "993", "ssl") ZEEK_ROW("1700000050.0", "25", "ssh") "1700000000.0\tC2\t10.0",
        nullptr, "2=MAIL 3=MAIL 2/1/1/1 line 21: the row has 3 fields, but the header has 10");
    assert_import_result(*state,
                         "id.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\tproto\tservice\tts\r\n"
                         "10.0.0.1\t40000\t192.0.2.1\t25\ttcp\tFTP-DATA\t2023-11-14T22:13:20+0000\r\n",
                         nullptr, "1=BULK 1/0/0/0");
}

static void test_zeek_json_import_with_each_timestamp_format(void **state)
{
    assert_import_result(
        *state,
        ZEEK_JSON("1700000000.25", "\"id.resp_p\":25,\"service\":\"http\",\"duration\":2.5e-05")
            ZEEK_JSON("1700000100250", "\"id.resp_p\":25,\"service\":\"ssh\"")
                ZEEK_JSON("\"2023-11-14T22:13:20.250000Z\"", "\"id.resp_p\":993,\"service\":\"dns\"")
                    ZEEK_JSON("1", "\"id.resp_p\":1,\"service\":\"http,-http\"")
                        ZEEK_JSON("1", "\"service\":\"dns\""),
        nullptr, "1=WWW 2=INTERACTIVE 3=SERVICES 3/0/1/1 line 5: missing destination port");
}

static void test_suricata_import(void **state)
{
    assert_import_result(
        *state,
        EVE("stats", "\"stats\":{}") EVE("alert", "\"dest_port\":25,\"app_proto\":\"http\"")
            EVE("flow", "\"dest_port\":25,\"app_proto\":\"failed\"," EVE_TIMES("22:13:20.000001+0000"))
                EVE("flow", "\"dest_port\":25,\"app_proto\":\"tls\",\"app_proto_orig\":\"smtp\"," EVE_TIMES(
                                "17:15:00.500000-0500"))
                    EVE("flow",
                        "\"dest_port\":993,\"app_proto\":\"template\"," EVE_TIMES("22:13:20.000001+0000")),
        nullptr, "2=MAIL 1/0/1/3 line 5: the application 'template' has no class; assign one with --map");
}

static void test_application_map_override(void **state)
{
    assert_import_result(*state,
                         ZEEK_HEADER ZEEK_ROW("1700000000", "25", "ssl,spicy_ours")
                             ZEEK_ROW("1700000100", "25", "smtp") ZEEK_ROW("1700000000", "993", "ssl"),
                         "Application;Label\nOurs;ERP\nsmtp;-\nssl/993;IMAPS\n", "1=ERP 3=IMAPS 2/0/0/1");
}

static void test_invalid_file_fails_the_import(void **state)
{
    label_import_result_t *result;
    assert_fails(
        import_text(*state, "#separator \\x09\n#fields\tts\tid.orig_h\tquery\n", nullptr, &result, &err),
        NTC_EINPUT, "line 2: this Zeek log has no field");
    assert_fails(import_text(*state, "{\n  \"event_type\": \"flow\"\n}\n", nullptr, &result, &err),
                 NTC_EINPUT, "line 1: the line is not one JSON");
    assert_fails(import_text(*state, EVE("dns", "\"dns\":{}"), nullptr, &result, &err), NTC_EINPUT,
                 "no row identifies");
    assert_fails(import_text(*state, ZEEK_HEADER, "application,label\nssl,\n", &result, &err), NTC_EINPUT,
                 "map, line 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_csv_import),
        cmocka_unit_test(test_zeek_tsv_import),
        cmocka_unit_test(test_zeek_json_import_with_each_timestamp_format),
        cmocka_unit_test(test_suricata_import),
        cmocka_unit_test(test_application_map_override),
        cmocka_unit_test(test_invalid_file_fails_the_import),
    };
    return cmocka_run_group_tests(tests, setup_database, teardown_temp_directory);
}
