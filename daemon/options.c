#include "daemon/options.h"

#include "base/options.h"
#include "base/paths.h"

typedef enum {
    ACTION_SET_SETTING, /* Overrides the setting whose key is row->setting. */
    ACTION_SET_STATE_DIRECTORY,
    ACTION_SET_STRING, /* Stores the value at row->offset in daemon_options_t. */
    ACTION_SET_FLAG,   /* Likewise, for a bool. */
    ACTION_SET_MODE,
    ACTION_ADD_OVERRIDE,
    ACTION_ADD_INTERFACE,
    ACTION_ADD_CAPTURE,
} option_action_t;

typedef struct {
    option_t option;
    option_action_t action;
    const char *setting;
    size_t offset;
    run_mode_t mode;
} daemon_option_t;

#define STRING(member) ACTION_SET_STRING, .offset = offsetof(daemon_options_t, member)
#define FLAG(member) ACTION_SET_FLAG, .offset = offsetof(daemon_options_t, member)
#define MODE(name) ACTION_SET_MODE, .mode = MODE_##name

// clang-format off
static const daemon_option_t option_rows[] = {
    { { "interface", 'i', "IFACE", "capture on this interface, or on 'any'; may be repeated" },
      ACTION_ADD_INTERFACE },
    { { "read", 'r', "CAPTURE...", "read pcap or pcapng files ('-' is standard input), then exit" },
      ACTION_ADD_CAPTURE },
    { { "config", 'c', "FILE", "read settings from FILE (without -r: " DEFAULT_CONFIG_FILE ")" },
      STRING(config_source.file) },
    { { "set", 'o', "KEY=VALUE", "override one setting; may be repeated" }, ACTION_ADD_OVERRIDE },
    { { "state-dir", 0, "DIR", "store the database, " DB_FILE_NAME ", in DIR" },
      ACTION_SET_STATE_DIRECTORY, "store.state_dir" },
    { { "db", 0, "FILE", "use this database (with -r: ./" DB_FILE_NAME ")" }, .setting = "store.db" },
    { { "socket", 0, "PATH", "listen for ntcctl on this socket" }, .setting = "control.socket" },
    { { "model", 0, "FILE", "classify with this model instead of the bundled one" },
      .setting = "model.file" },
    { { "force", .help = "with -r: store a capture again that the database already has" }, FLAG(force) },
    { { "features", 0, "FILE", "with -r: write features to a .csv or .arff file; store nothing" },
      STRING(features_path) },
    { { "window", 0, "N|all", "with --features: use each flow up to its Nth payload packet" },
      STRING(window) },
    { { "labels", 0, "FILE", "with --features: add the groups and labels of this CSV file" },
      STRING(labels_path) },
    { { "packets", 0, "N", "with --features: add the sizes and gaps of N payload packets" },
      STRING(packet_count) },
    { { "separate", .help = "with --features: read each capture alone, so that no flow spans two" },
      FLAG(separate) },
    { { "keep-background", .help = "with --features: keep DNS, discovery and empty flows of a labelled capture" },
      FLAG(keep_background) },
    { { "check", .help = "check the settings and the model, then exit" }, MODE(CHECK) },
    { { "settings", .help = "print every setting with its value and description, then exit" },
      MODE(SETTINGS) },
    { { "help", 'h', .help = "print this help" }, MODE(HELP) },
    { { "version", 'V', .help = "print the version" }, MODE(VERSION) },
};
// clang-format on

void daemon_options_write_help(FILE *stream)
{
    fputs("Usage: ntcd [-c FILE] [-o KEY=VALUE]... [OPTION]... [-i IFACE]...\n"
          "  or:  ntcd -r CAPTURE... [--db FILE | --state-dir DIR] [--model FILE] [-o KEY=VALUE]...\n"
          "  or:  ntcd -r CAPTURE...|DIR --features OUT.csv|OUT.arff [--window N|all] [--labels FILE]\n"
          "Classify network flows by application, and store them in SQLite.\n\n"
          "Without -r it runs in the foreground and serves ntcctl. SIGHUP reloads the settings;\n"
          "SIGTERM and SIGINT store the open flows and stop it.\n\n"
          "Options:\n",
          stream);
    options_write_help(OPTION_TABLE(option_rows), stream);
    fputs("\nExamples:\n"
          "  ntcd -r office.pcap\n"
          "  ntcd -r office.pcap --features office.csv --window all\n"
          "  ntcd -i eth0 -o 'capture.filter=not port 22'\n\n"
          "The exit status is 0 on success, 1 after a failure or corrupt input, and 2 for a usage error.\n",
          stream);
}

typedef struct {
    daemon_options_t *options;
    GString *interfaces;
    bool has_read_option;
} option_state_t;

static int on_operand(void *context, char *operand, ntc_error_t *)
{
    g_ptr_array_add(((option_state_t *)context)->options->capture_paths, operand);
    return NTC_OK;
}

static int on_option(void *context, size_t row_index, char *value, ntc_error_t *)
{
    option_state_t *state = context;
    daemon_options_t *options = state->options;
    const daemon_option_t *row = &option_rows[row_index];
    switch (row->action) {
    case ACTION_SET_STATE_DIRECTORY: /* Overrides store.db from the file, but not from the command line. */
        g_ptr_array_insert(options->overrides, 0, g_strdup("store.db="));
        [[fallthrough]];
    case ACTION_SET_SETTING:
        g_ptr_array_add(options->overrides, g_strconcat(row->setting, "=", value, nullptr));
        break;
    case ACTION_SET_STRING:
        *(const char **)((char *)options + row->offset) = value;
        break;
    case ACTION_SET_FLAG:
        *(bool *)((char *)options + row->offset) = true;
        break;
    case ACTION_SET_MODE:
        options->mode = MAX(options->mode, row->mode);
        break;
    case ACTION_ADD_OVERRIDE:
        g_ptr_array_add(options->overrides, g_strdup(value));
        break;
    case ACTION_ADD_INTERFACE:
        g_string_append_printf(state->interfaces, " %s", value);
        break;
    case ACTION_ADD_CAPTURE:
        state->has_read_option = true;
        g_ptr_array_add(options->capture_paths, value);
        break;
    }
    return NTC_OK;
}

static int check_combination(const option_state_t *state, ntc_error_t *err)
{
    const daemon_options_t *options = state->options;
    if (!state->has_read_option && options->capture_paths->len > 0)
        return ntc_fail(err, NTC_EUSAGE, "unexpected argument '%s'; -r reads a capture, -i an interface",
                        (char *)options->capture_paths->pdata[0]);
    if (state->has_read_option && state->interfaces->len > 0)
        return ntc_fail(err, NTC_EUSAGE, "-r reads files and -i captures live; specify only one of them");
    if (options->features_path && !state->has_read_option)
        return ntc_fail(err, NTC_EUSAGE, "--features needs capture files; specify them with -r");
    if (options->force && (!state->has_read_option || options->features_path))
        return ntc_fail(err, NTC_EUSAGE, "--force applies only to captures that -r stores");
    const char *export_option = options->window            ? "--window"
                                : options->labels_path     ? "--labels"
                                : options->packet_count    ? "--packets"
                                : options->separate        ? "--separate"
                                : options->keep_background ? "--keep-background"
                                                           : nullptr;
    if (!options->features_path && export_option)
        return ntc_fail(err, NTC_EUSAGE, "%s needs --features", export_option);
    return NTC_OK;
}

int daemon_options_parse(int argc, char **argv, daemon_options_t *options, ntc_error_t *err)
{
    *options = (daemon_options_t){ .overrides = g_ptr_array_new_with_free_func(g_free),
                                   .capture_paths = g_ptr_array_new() };
    g_autoptr(GString) interfaces = g_string_new(nullptr);
    option_state_t state = { options, interfaces };
    option_parser_t parser = { "ntcd", OPTION_TABLE(option_rows), on_option, on_operand, .context = &state };
    int ret = options_parse(&parser, argc, argv, err);
    if (ret != NTC_OK || options->mode >= MODE_HELP)
        return ret;

    if (interfaces->len > 0)
        g_ptr_array_add(options->overrides, g_strconcat("capture.interfaces=", interfaces->str, nullptr));
    options->config_source.overrides = (const char *const *)options->overrides->pdata;
    options->config_source.override_count = options->overrides->len;
    if (!options->config_source.file && !state.has_read_option) {
        options->config_source.file = DEFAULT_CONFIG_FILE;
        options->config_source.file_optional = true;
    }
    if (state.has_read_option && options->mode == MODE_SERVE)
        options->mode = options->features_path ? MODE_WRITE_FEATURES : MODE_READ;
    return check_combination(&state, err);
}

void daemon_options_clear(daemon_options_t *options)
{
    g_ptr_array_unref(options->overrides);
    g_ptr_array_unref(options->capture_paths);
}
