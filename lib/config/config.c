#include "config/config.h"

#include <ini.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "config/schema.h"
#include "io/lines.h"

enum {
    MAX_LINE_LENGTH = 2 * CONFIG_TEXT_SIZE
};

typedef struct {
    config_t *config;
    line_reader_t *lines;
    line_t line;
    int ret;
    ntc_error_t *err;
} config_reader_t;

static uint64_t get_setting_bit(const setting_t *setting)
{
    return UINT64_C(1) << (setting - settings);
}

static char *format_value(const config_t *config, const setting_t *setting)
{
    return setting->type->format((const char *)config + setting->offset);
}

static const setting_t *find_exact_setting(const char *key)
{
    for (size_t i = 0; i < settings_count; i++)
        if (g_str_equal(settings[i].key, key))
            return &settings[i];
    return nullptr;
}

/* Prefers a key with the same name in any section; otherwise returns the key with the closest spelling, or
 * nullptr. */
static const char *suggest_key(const char *key)
{
    const char *dot = strrchr(key, '.');
    text_suggestion_t suggestion = { .word = key };
    for (size_t i = 0; i < settings_count; i++) {
        if (g_str_equal(strchr(settings[i].key, '.') + 1, dot ? dot + 1 : key))
            return settings[i].key;
        text_suggestion_add_candidate(&suggestion, settings[i].key);
    }
    return suggestion.best_match;
}

static int find_setting(const char *raw_key, const setting_t **out, ntc_error_t *err)
{
    g_autofree char *key = g_strdelimit(g_strstrip(g_ascii_strdown(raw_key, -1)), "-", '_');
    *out = find_exact_setting(key);
    if (*out)
        return NTC_OK;
    const char *suggested_key = suggest_key(key);
    if (suggested_key)
        return ntc_fail(err, NTC_EINPUT, "unknown setting '%s'; did you mean %s?", raw_key, suggested_key);
    return ntc_fail(err, NTC_EINPUT, "unknown setting '%s'; 'ntcd --settings' lists them", raw_key);
}

static int set_value(config_t *config, const setting_t *setting, const char *text, ntc_error_t *err)
{
    int ret = setting->type->parse(setting, text, (char *)config + setting->offset, err);
    if (ret != NTC_OK)
        return ntc_fail(err, ret, "%s: %s", setting->key, err->text);
    config->explicit_mask |= get_setting_bit(setting);
    return NTC_OK;
}

static char *strip_quotes(const char *text)
{
    size_t length = strlen(text);
    bool quoted = length >= 2 && strchr("\"'", text[0]) && text[length - 1] == text[0];
    return quoted ? g_strndup(text + 1, length - 2) : g_strdup(text);
}

static int set_from_file(config_t *config, const char *section, const char *name, const char *value,
                         ntc_error_t *err)
{
    g_autofree char *section_name = g_strstrip(g_strdup(section));
    g_autofree char *key =
        *section_name && !strchr(name, '.') ? g_strconcat(section_name, ".", name, nullptr) : g_strdup(name);
    const setting_t *setting;
    int ret = find_setting(key, &setting, err);
    if (ret != NTC_OK)
        return ret;
    /* A repeated key is ambiguous: it could be meant to replace or to extend the first value. */
    if (config->explicit_mask & get_setting_bit(setting))
        return ntc_fail(err, NTC_EINPUT, "%s is set twice; specify the complete value on one line",
                        setting->key);
    g_autofree char *text = strip_quotes(value);
    return set_value(config, setting, text, err);
}

static int set_line_error(config_reader_t *reader, uint64_t line, const char *message)
{
    return ntc_fail(reader->err, NTC_EINPUT, "%s:%" PRIu64 ": %s", line_reader_get_path(reader->lines), line,
                    message);
}

static int on_key_value(void *context, const char *section, const char *name, const char *value)
{
    config_reader_t *reader = context;
    if (set_from_file(reader->config, section, name, value, reader->err) != NTC_OK)
        reader->ret = set_line_error(reader, reader->line.number, reader->err->text);
    return true;
}

/* Replaces U+00A0, which is common in text copied from web pages and looks like a space. */
static char *replace_no_break_spaces(const char *text)
{
    GString *result = g_string_new(text);
    g_string_replace(result, "\u00a0", " ", 0);
    return g_string_free(result, false);
}

/* The inih line reader. Strips indentation, which inih would parse as a continuation of the previous
 * line. */
static char *read_line(char *buffer, int size, void *context)
{
    config_reader_t *reader = context;
    if (reader->ret != NTC_OK)
        return nullptr;
    int read_ret = line_reader_next(reader->lines, &reader->line, reader->err);
    if (read_ret <= 0) {
        reader->ret = read_ret;
        return nullptr;
    }
    g_autofree char *line = replace_no_break_spaces(reader->line.text);
    if (g_strlcpy(buffer, g_strchug(line), size) >= (size_t)size - 1) {
        reader->ret = set_line_error(reader, reader->line.number, "the line is too long");
        return nullptr;
    }
    return buffer;
}

static int load_file(config_t *config, const char *path, ntc_error_t *err)
{
    config_reader_t reader = { .config = config, .err = err };
    int ret = line_reader_open(path, &reader.lines, err);
    if (ret != NTC_OK)
        return ret;
    ini_max_line = MAX_LINE_LENGTH;
    ini_inline_comment_prefixes = "#;";
    int error_line = ini_parse_stream(read_line, &reader, on_key_value, &reader);
    if (error_line != 0)
        reader.ret = set_line_error(&reader, error_line, "expected KEY = VALUE, [SECTION] or a # comment");
    line_reader_close(reader.lines);
    return reader.ret;
}

static int set_override(config_t *config, const char *pair, ntc_error_t *err)
{
    g_auto(GStrv) parts = g_strsplit(pair, "=", 2);
    if (g_strv_length(parts) != 2)
        return ntc_fail(err, NTC_EINPUT, "-o %s: expected KEY=VALUE", pair);
    const setting_t *setting;
    int ret = find_setting(parts[0], &setting, err);
    return ret == NTC_OK ? set_value(config, setting, g_strstrip(parts[1]), err) : ret;
}

int config_load(const config_source_t *source, config_t *out, ntc_error_t *err)
{
    settings_set_defaults(out);
    int ret = NTC_OK;
    if (source->file && !(source->file_optional && access(source->file, F_OK) != 0 && errno == ENOENT))
        ret = load_file(out, source->file, err);
    for (size_t i = 0; ret == NTC_OK && i < source->override_count; i++) {
        ret = set_override(out, source->overrides[i], err);
        if (ret == NTC_EINPUT)
            ret = NTC_EUSAGE;
    }
    if (config_is_set(out, "flow.idle_timeout") && !config_is_set(out, "flow.tcp_idle_timeout"))
        out->flow.tcp_idle_ns = out->flow.idle_ns;
    return ret;
}

bool config_is_set(const config_t *config, const char *key)
{
    return config->explicit_mask & get_setting_bit(find_exact_setting(key));
}

void config_update(config_t *running, const config_t *new_config, GPtrArray *applied,
                   GPtrArray *needs_restart)
{
    for (const setting_t *setting = settings; setting < settings + settings_count; setting++) {
        g_autofree char *old_value = format_value(running, setting);
        g_autofree char *new_value = format_value(new_config, setting);
        if (g_str_equal(old_value, new_value))
            continue;
        g_ptr_array_add(setting->needs_restart ? needs_restart : applied, (char *)setting->key);
        if (!setting->needs_restart)
            memcpy((char *)running + setting->offset, (const char *)new_config + setting->offset,
                   setting->size);
    }
}

void config_write(const config_t *config, FILE *stream)
{
    fputs("# The settings of ntcd: KEY = VALUE, one per line. Commented-out settings show their defaults.\n"
          "# Times are written as 90s, 5m, 1h or 30d, and sizes as 64 MiB or 10 GB.\n"
          "# Check this file with \"ntcd --check\", and apply it with \"ntcctl reload\".\n",
          stream);
    for (const setting_t *setting = settings; setting < settings + settings_count; setting++) {
        fputc('\n', stream);
        g_auto(GStrv) help = g_strsplit(setting->help, "\n", -1);
        for (char **line = help; *line; line++)
            fprintf(stream, "# %s\n", *line);
        if (setting->needs_restart)
            fputs("# A change needs a restart.\n", stream);
        g_autofree char *value = format_value(config, setting);
        fprintf(stream, "%s%s =%s%s\n", config->explicit_mask & get_setting_bit(setting) ? "" : "#",
                setting->key, *value ? " " : "", value);
    }
}

char *config_get_db_path(const config_t *config)
{
    return *config->db_file ? g_strdup(config->db_file)
                            : g_build_filename(config->state_dir, DB_FILE_NAME, nullptr);
}
