#include "label/monitor_log.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/parse.h"
#include "label/monitor_fields.h"

/* Timestamps differ slightly between monitors, and some logs truncate them to seconds. */
static constexpr int64_t TIME_TOLERANCE_NS = NS_PER_S;

typedef void json_read_fn(const json_t *record, monitor_fields_t *fields);

struct monitor_log {
    line_reader_t *lines;
    const application_map_t *map;
    json_read_fn *read_json; /* nullptr for Zeek TSV. */
    bool is_array;
    zeek_layout_t layout;
    GStringChunk *names;
};

monitor_log_t *monitor_log_new(line_reader_t *lines, const application_map_t *map)
{
    const char *head = line_reader_peek_head(lines);
    bool is_zeek = strstr(head, "id.orig_h") || strstr(head, "id_orig_h");
    const char *start = head + strspn(head, " \t\r\n");
    bool is_array = *start == '[' && start[strspn(start, "[ \t\r\n")] == '{';
    bool is_json = is_array || *start == '{' || strstr(head, "\n{\"");
    if (!is_json && !is_zeek && !g_str_has_prefix(head, "#separator"))
        return nullptr;
    monitor_log_t log = { lines, map, .is_array = is_array, .names = g_string_chunk_new(256) };
    if (is_json)
        log.read_json = is_zeek && !strstr(head, "\"event_type\"") ? zeek_read_json : suricata_read_json;
    return g_memdup2(&log, sizeof(log));
}

void monitor_log_free(monitor_log_t *log)
{
    if (log)
        g_string_chunk_free(log->names);
    g_free(log);
}

const char *monitor_log_get_format(const monitor_log_t *log)
{
    return log->read_json == suricata_read_json ? "Suricata eve.json" : "Zeek conn.log";
}

void monitor_fields_set_from_json(monitor_fields_t *fields, int field, const json_t *value)
{
    if (json_is_string(value)) {
        fields->text[field] = json_string_value(value);
    } else if (json_is_number(value)) {
        double number = json_number_value(value);
        /* Zeek can write timestamps in milliseconds. As seconds, values above 1e11 would be after the year
         * 5000. */
        if (field == MONITOR_FIELD_START && number > 1e11)
            number /= 1000;
        fields->text[field] =
            g_ascii_formatd(fields->number_text[field], sizeof(fields->number_text[field]), "%.16g", number);
    }
}

static int read_endpoints(const char *const *text, label_row_t *row, ntc_error_t *err)
{
    static const char *const required[MONITOR_FIELD_APPLICATION] = { "source address", "destination address",
                                                                     "source port",    "destination port",
                                                                     "protocol",       "start time" };
    for (int field = 0; field < MONITOR_FIELD_APPLICATION; field++)
        if (!text[field])
            return ntc_fail(err, NTC_EINPUT, "missing %s", required[field]);
    for (int side = 0; side < 2; side++) {
        int64_t port;
        if (!addr_parse(text[MONITOR_FIELD_CLIENT_IP + side], &row->addr[side]))
            return ntc_fail(err, NTC_EINPUT, "'%.80s' is not an IP address",
                            text[MONITOR_FIELD_CLIENT_IP + side]);
        if (parse_integer(text[MONITOR_FIELD_CLIENT_PORT + side], 0, UINT16_MAX, &port, err) != NTC_OK)
            return ntc_fail(err, NTC_EINPUT, "%s: %s", required[MONITOR_FIELD_CLIENT_PORT + side], err->text);
        row->port[side] = (uint16_t)port;
    }
    return parse_protocol(text[MONITOR_FIELD_PROTO], &row->proto, err);
}

static int read_times(const char *const *text, label_row_t *row, ntc_error_t *err)
{
    double duration = 0;
    int ret = parse_time(text[MONITOR_FIELD_START], &row->since_ns, err);
    row->until_ns = row->since_ns;
    if (ret == NTC_OK && text[MONITOR_FIELD_END])
        ret = parse_time(text[MONITOR_FIELD_END], &row->until_ns, err);
    /* Both monitors log a negative duration when packets arrive out of order. */
    if (ret == NTC_OK && text[MONITOR_FIELD_DURATION])
        ret = parse_double(text[MONITOR_FIELD_DURATION], -1e9, 1e9, &duration, err);
    int64_t extension_ns = (int64_t)(MAX(duration, 0) * NS_PER_S) + TIME_TOLERANCE_NS;
    row->until_ns = MIN(MAX(row->until_ns, row->since_ns), INT64_MAX - extension_ns) + extension_ns;
    row->since_ns = MAX(row->since_ns, INT64_MIN + TIME_TOLERANCE_NS) - TIME_TOLERANCE_NS;
    row->has_time_range = true;
    return ret;
}

static int make_row(const monitor_log_t *log, const monitor_fields_t *fields, label_row_t *row,
                    ntc_error_t *err)
{
    const char *const *text = fields->text;
    if (!text[MONITOR_FIELD_APPLICATION] || !*text[MONITOR_FIELD_APPLICATION])
        return MONITOR_LOG_SKIPPED;
    if (read_endpoints(text, row, err) != NTC_OK || read_times(text, row, err) != NTC_OK)
        return LABEL_FILE_REJECTED;
    g_autofree char *applications =
        g_strjoin(",", text[MONITOR_FIELD_APPLICATION], text[MONITOR_FIELD_FIRST_APPLICATION], nullptr);
    if (strchr(applications, '-')) {
        g_autofree char *unfiltered = applications;
        applications = zeek_remove_rejected_services(unfiltered);
    }
    /* A netflow event's destination may be the client. The lower port gives both directions the same class,
     * until the stored flow shows which port is the server's. */
    application_mapping_t mapping =
        application_map_find(log->map, applications, MIN(row->port[0], row->port[1]));
    if (!mapping.class_name || !*mapping.class_name)
        mapping = application_map_find(log->map, applications, MAX(row->port[0], row->port[1]));
    row->monitor_names = g_string_chunk_insert_const(log->names, applications);
    row->label = mapping.class_name;
    row->application = mapping.application;
    if (!row->label && *applications)
        return ntc_fail(err, LABEL_FILE_REJECTED,
                        "the application '%.80s' has no class; assign one with --map", applications);
    return row->label && *row->label ? LABEL_FILE_ROW : MONITOR_LOG_SKIPPED;
}

static int read_line(monitor_log_t *log, line_t *line, label_row_t *row, ntc_error_t *err)
{
    monitor_fields_t fields = {};
    if (!log->read_json) {
        int ret = zeek_read_tsv(&log->layout, line, &fields, err);
        return ret == LABEL_FILE_ROW ? make_row(log, &fields, row, err) : ret;
    }
    json_error_t json_error;
    json_auto_t *record =
        json_loadb(line->text, line->length, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &json_error);
    if (!json_is_object(record))
        return ntc_fail(err, LABEL_FILE_REJECTED, "the line is not one JSON object%s%s", record ? "" : ": ",
                        record ? "" : json_error.text);
    log->read_json(record, &fields);
    return make_row(log, &fields, row, err);
}

int monitor_log_next(monitor_log_t *log, label_row_t *row, ntc_error_t *err)
{
    if (log->is_array)
        return ntc_fail(
            err, NTC_EINPUT,
            "%s: expected one JSON object per line, found a JSON array; convert it with jq -c '.[]'",
            line_reader_get_path(log->lines));
    for (line_t line;;) {
        int ret = line_reader_next(log->lines, &line, err);
        if (ret <= 0)
            return ret;
        *row = (label_row_t){ .line = line.number };
        if (line.text[strspn(line.text, " \t")] == '\0')
            continue;
        ret = read_line(log, &line, row, err);
        if (ret < 0)
            return ntc_fail(err, ret, "%s, line %" PRIu64 ": %s", line_reader_get_path(log->lines),
                            line.number, err->text);
        if (ret > 0)
            return ret;
    }
}
