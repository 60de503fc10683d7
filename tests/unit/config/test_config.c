#include "support/check.h"

#include "config/config.h"

static int load_config(void **state, const char *text, const char *override, config_t *config,
                       ntc_error_t *err)
{
    g_autofree char *path = g_build_filename(*state, "ntcd.conf", nullptr);
    assert_true(g_file_set_contents(path, text, -1, nullptr));
    return config_load(&(config_source_t){ path, false, &override, override != nullptr }, config, err);
}

static char *format_config(const config_t *config)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    config_write(config, stream);
    fclose(stream);
    return text;
}

static void test_syntax_variants_parse_to_same_settings(void **state)
{
    static const char *const files[] = {
        "flow.linger = 90s\ncapture.interfaces = eth0 eth1\n",
        "flow.linger\u00a0=\u00a090\u00a0s\ncapture.interfaces = eth0\u00a0eth1\n",
        "\xef\xbb\xbf# title\r\n\r\nflow.linger=90\r\ncapture.interfaces=eth0,eth1",
        "[Flow]\n  Linger = 1.5 min  # why\n[ capture ]\n\tinterfaces: \"eth0\", \"eth1\" ; why\n",
        "[store]\nflow.linger = '90 s'\r  CAPTURE.INTERFACES = [eth0, eth1]\r",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        config_t config;
        ntc_error_t err;
        assert_int_equal(load_config(state, files[i], nullptr, &config, &err), NTC_OK);
        assert_int_equal(config.flow.linger_ns, 90 * NS_PER_S);
        assert_string_equal(config.capture.interfaces, "eth0 eth1");
    }
}

static void test_errors_report_line_and_cause(void **state)
{
    static const char *const cases[][2] = {
        { "\nflow.idle_timout = 5",
          "ntcd.conf:2: unknown setting 'flow.idle_timout'; did you mean flow.idle_t" },
        { "[capture]\nmax_age = 5", "did you mean store.max_age?" },
        { "capture.threads = 0", "ntcd.conf:1: capture.threads: " },
        { "store.max_size = 10B", "'10B' is not between 100 kB and" },
        { "# a\nwords\nflow.nothing = 1", "ntcd.conf:2: expected KEY = VALUE" },
        { "flow.linger = 1\nflow.linger = 2", "ntcd.conf:2: flow.linger is set twice" },
        { "capture.filter = port eighty-one", "see pcap-filter(7)" },
        { "capture.interfaces = a b a", "a is listed twice" },
        { "capture.interfaces = a any", "counted twice" },
        { "control.admin_group = no-such-group", "there is no group" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        config_t config;
        ntc_error_t err;
        assert_int_equal(load_config(state, cases[i][0], nullptr, &config, &err), NTC_EINPUT);
        if (!strstr(err.text, cases[i][1]))
            fail_msg("%s", err.text);
    }
}

static void test_long_line_is_parsed_or_rejected_without_truncation(void **state)
{
    config_t config;
    ntc_error_t err;
    for (size_t length = 100; length < 20000; length += 997) {
        g_autofree char *path = g_strnfill(length, 'x');
        g_autofree char *text = g_strconcat("model.file = ", path, "\n", nullptr);
        assert_int_equal(load_config(state, text, nullptr, &config, &err),
                         length < CONFIG_TEXT_SIZE ? NTC_OK : NTC_EINPUT);
        if (length < CONFIG_TEXT_SIZE)
            assert_string_equal(config.model_file, path);
    }
}

static void test_tcp_idle_timeout_defaults_to_explicit_idle_timeout(void **state)
{
    config_t config;
    ntc_error_t err;
    assert_int_equal(load_config(state, "flow.idle_timeout = 9", "flow.idle_timeout=2", &config, &err),
                     NTC_OK);
    assert_int_equal(config.flow.tcp_idle_ns, 2 * NS_PER_S);
    assert_int_equal(load_config(state, "flow.tcp_idle_timeout = 9", "flow.idle_timeout=2", &config, &err),
                     NTC_OK);
    assert_int_equal(config.flow.tcp_idle_ns, 9 * NS_PER_S);
    assert_int_equal(config.flow.idle_ns, 2 * NS_PER_S);
}

static void test_update_skips_settings_that_need_restart(void **state)
{
    config_t running, new_config;
    ntc_error_t err;
    assert_int_equal(load_config(state, "store.max_age = 1d", nullptr, &running, &err), NTC_OK);
    assert_int_equal(load_config(state, "store.max_age = 24h\nflow.linger = 1\ncapture.threads = 2", nullptr,
                                 &new_config, &err),
                     NTC_OK);
    g_autoptr(GPtrArray) applied = g_ptr_array_new();
    g_autoptr(GPtrArray) needs_restart = g_ptr_array_new();
    config_update(&running, &new_config, applied, needs_restart);
    assert_int_equal(applied->len, 1);
    assert_string_equal(applied->pdata[0], "flow.linger");
    assert_int_equal(needs_restart->len, 1);
    assert_string_equal(needs_restart->pdata[0], "capture.threads");
    assert_int_equal(running.flow.linger_ns, NS_PER_S);
    assert_int_equal(running.capture.threads, 1);
}

static void test_written_config_round_trips(void **state)
{
    config_t config, reloaded;
    ntc_error_t err;
    assert_int_equal(
        load_config(state, "flow.linger = 0.0000015\nstore.max_size = 1234567B\nflow.max_flows = 2,000,000",
                    "store.db=/a b/c#d", &config, &err),
        NTC_OK);
    config.explicit_mask = UINT64_MAX;
    g_autofree char *text = format_config(&config);
    assert_int_equal(load_config(state, text, nullptr, &reloaded, &err), NTC_OK);
    assert_int_equal(reloaded.flow.linger_ns, 1500);
    assert_int_equal(reloaded.flow.max_flows, 2000000);
    g_autofree char *reloaded_text = format_config(&reloaded);
    assert_string_equal(text, reloaded_text);
}

static void test_default_config_file_matches_schema(void **)
{
    config_t config;
    ntc_error_t err;
    assert_int_equal(config_load(&(config_source_t){ "/no/such/file", .file_optional = true }, &config, &err),
                     NTC_OK);
    g_autofree char *expected = format_config(&config);
    g_autofree char *actual = nullptr;
    assert_true(g_file_get_contents(NTC_SOURCE_DIR "/etc/ntcd.conf", &actual, nullptr, nullptr));
    if (!g_str_equal(actual, expected))
        fail_msg("run: ntcd -c /dev/null --settings > etc/ntcd.conf");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        temp_directory_test(test_syntax_variants_parse_to_same_settings),
        temp_directory_test(test_errors_report_line_and_cause),
        temp_directory_test(test_long_line_is_parsed_or_rejected_without_truncation),
        temp_directory_test(test_tcp_idle_timeout_defaults_to_explicit_idle_timeout),
        temp_directory_test(test_update_skips_settings_that_need_restart),
        temp_directory_test(test_written_config_round_trips),
        cmocka_unit_test(test_default_config_file_matches_schema),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
