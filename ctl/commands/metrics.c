/* The `metrics` command: the Prometheus text format, or the same samples as JSON. */
#include "ctl/command.h"
#include "ctl/doctor/checks.h"
#include "io/output_file.h"
#include "store/catalog/events.h"
#include "store/totals/counters.h"

enum {
    MAX_CLASS_SERIES = 256,
    MAX_SERVICE_SERIES = 50
};
static constexpr int64_t RECENT_NS = 300 * NS_PER_S;

typedef struct {
    GString *text;
    writer_t *json;    /* nullptr unless --json. */
    char *family_name; /* The current metric family. */
} metrics_writer_t;

static void append_escaped(GString *text, const char *raw, bool escape_quotes)
{
    g_autofree char *valid_utf8 = g_utf8_make_valid(raw, -1);
    for (const char *c = valid_utf8; *c; c++) {
        if (*c == '\\' || (*c == '"' && escape_quotes))
            g_string_append_c(text, '\\');
        g_string_append_c(text, g_ascii_iscntrl(*c) ? ' ' : *c);
    }
}

/* Writes the HELP and TYPE lines. The type is counter if `name` ends in _total, else gauge. */
static void begin_family(metrics_writer_t *metrics, const char *name, const char *help)
{
    g_free(metrics->family_name);
    metrics->family_name = g_strcanon(g_strconcat("ntcd_", name, nullptr), G_CSET_a_2_z G_CSET_DIGITS, '_');
    g_string_append_printf(metrics->text, "# HELP %s ", metrics->family_name);
    append_escaped(metrics->text, help, false);
    g_string_append_printf(metrics->text, "\n# TYPE %s %s\n", metrics->family_name,
                           g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

/* `label` may be nullptr. */
static void add_sample(metrics_writer_t *metrics, const char *label, const char *label_value, double value)
{
    g_string_append(metrics->text, metrics->family_name);
    if (label) {
        g_string_append_printf(metrics->text, "{%s=\"", label);
        append_escaped(metrics->text, label_value, true);
        g_string_append(metrics->text, "\"}");
    }
    g_string_append_printf(metrics->text, " %s\n", value_format_raw(value_from_real(value)).text);
    const writer_field_t cells[] = {
        { { "name" }, value_from_text(metrics->family_name) },
        { { label }, value_from_text(label_value) },
        { { "value" }, value_from_real(value) },
    };
    if (metrics->json)
        WRITER_WRITE_ROW(metrics->json, cells);
}

static void add_unlabelled_metric(metrics_writer_t *metrics, const char *name, const char *help, double value)
{
    begin_family(metrics, name, help);
    add_sample(metrics, nullptr, nullptr, value);
}

static void add_counters(metrics_writer_t *metrics, const daemon_status_t *status)
{
    begin_family(metrics, "dropped_total",
                 "Packets, or for store_queue and export_* rows, that were dropped.");
    for (size_t i = 0; i < status->n_counters; i++)
        if (status->counters[i]->is_loss)
            add_sample(metrics, "cause", status->counters[i]->name, (double)status->counters[i]->total);
    for (size_t i = 0; i < status->n_counters; i++) {
        g_autofree char *name = g_strconcat(status->counters[i]->name, "_total", nullptr);
        if (!status->counters[i]->is_loss)
            add_unlabelled_metric(metrics, name, status->counters[i]->help,
                                  (double)status->counters[i]->total);
    }
}

#define ADD_INTERFACE_METRIC(suffix, help, member)    \
    begin_family(metrics, "interface_" suffix, help); \
    for (size_t i = 0; i < status->n_sources; i++)    \
    add_sample(metrics, "interface", status->sources[i]->name, (double)status->sources[i]->member)

static void add_daemon_metrics(metrics_writer_t *metrics, const daemon_status_t *status)
{
    begin_family(metrics, "build_info", "The daemon's version.");
    add_sample(metrics, "version", status->version, 1);
    begin_family(metrics, "model_info", "The active model.");
    add_sample(metrics, "id", status->models->active, 1);
    add_unlabelled_metric(metrics, "start_time_seconds", "When the daemon started.",
                          clock_ns_to_seconds(status->started_ns));
    add_unlabelled_metric(metrics, "open_flows", "Flows in the flow table.", (double)status->open_flows);
    add_unlabelled_metric(metrics, "max_flows", "Flows that the flow table can hold.",
                          (double)status->max_flows);
    add_unlabelled_metric(metrics, "queued_bytes", "The size of the rows queued for the store writer.",
                          (double)status->queued_bytes);
    add_unlabelled_metric(metrics, "training", "Whether a training job is running.", status->job != nullptr);
    add_counters(metrics, status);
    ADD_INTERFACE_METRIC("up", "Whether the interface is being captured.", up);
    ADD_INTERFACE_METRIC("packets_total", "Packets read from the interface.", packets);
    ADD_INTERFACE_METRIC("bytes_total", "Bytes of those packets.", bytes);
    ADD_INTERFACE_METRIC("kernel_drops_total", "Packets dropped because the capture buffer was full.",
                         kernel_drops);
    ADD_INTERFACE_METRIC("outages_total", "Times that the interface became unavailable.", outages);
}

/* These are gauges, not counters, because retention deletes rows. */
static int add_class_metrics(command_context_t *context, metrics_writer_t *metrics, bool recent_only)
{
    g_auto(traffic_result_t) classes = {};
    traffic_query_t query = { .filter = { .has_since = recent_only,
                                          .since_ns = clock_get_realtime_ns() - RECENT_NS },
                              .group_by = TRAFFIC_BY_CLASS,
                              .only_stored = true,
                              .omits_sides = true };
    int ret = db_query_traffic(context->db, &query, &classes, context->err);
    if (ret != NTC_OK)
        return ret;
    const traffic_row_t *rows = classes.rows;
    begin_family(metrics, recent_only ? "class_recent_flows" : "class_flows",
                 recent_only ? "Flows active in this minute and the five before it, by class."
                             : "Stored flows by class.");
    for (size_t i = 0; i < classes.row_count; i++)
        add_sample(metrics, "class", rows[i].name ?: "", (double)rows[i].totals.flows);
    begin_family(metrics, recent_only ? "class_recent_bytes" : "class_bytes",
                 recent_only ? "IP bytes carried in those minutes." : "IP bytes of those flows.");
    for (size_t i = 0; i < classes.row_count; i++)
        add_sample(metrics, "class", rows[i].name ?: "", (double)totals_get_bytes(&rows[i].totals));
    return NTC_OK;
}

/* The names differ from those of the gauges by more than _total, which OpenMetrics strips. */
static int add_traffic_counters(command_context_t *context, metrics_writer_t *metrics,
                                traffic_counter_kind_t kind)
{
    static const struct {
        const char *unit, *help;
        size_t offset;
    } families[] = {
        { "bytes", "IP bytes carried", offsetof(traffic_counter_t, bytes) },
        { "packets", "Packets carried", offsetof(traffic_counter_t, packets) },
        { "flows", "Flows ended", offsetof(traffic_counter_t, flows) },
    };
    bool is_class = kind == TRAFFIC_COUNTER_CLASS;
    const char *label = is_class ? "class" : "service";
    g_autoptr(GArray) counters = nullptr;
    int ret = db_list_traffic_counters(context->db, kind, is_class ? MAX_CLASS_SERIES : MAX_SERVICE_SERIES,
                                       &counters, context->err);
    for (size_t i = 0; ret == NTC_OK && i < G_N_ELEMENTS(families); i++) {
        begin_family(metrics, format_text("%s_traffic_%s_total", label, families[i].unit).text,
                     format_text("%s, by %s.", families[i].help, is_class ? "class" : "top service").text);
        for (guint j = 0; j < counters->len; j++) {
            const traffic_counter_t *counter = &g_array_index(counters, traffic_counter_t, j);
            add_sample(metrics, label, counter->name,
                       (double)G_STRUCT_MEMBER(uint64_t, counter, families[i].offset));
        }
    }
    return ret;
}

static int add_event_metrics(command_context_t *context, metrics_writer_t *metrics)
{
    uint64_t counts[EVENT_KIND_COUNT];
    int ret = db_count_events(context->db, counts, context->err);
    if (ret != NTC_OK)
        return ret;
    begin_family(metrics, "events", "Stored events: scans, floods and password guessing.");
    for (event_kind_t kind = 0; kind < EVENT_KIND_COUNT; kind++)
        add_sample(metrics, "kind", event_get_kind_name(kind), (double)counts[kind]);
    return NTC_OK;
}

static int add_store_metrics(command_context_t *context, metrics_writer_t *metrics)
{
    db_stats_t db_stats;
    g_autoptr(GArray) results = nullptr;
    int ret = db_get_stats(context->db, &db_stats, context->err);
    if (ret == NTC_OK)
        ret = checks_run(context, &results);
    if (ret != NTC_OK)
        return ret;
    add_unlabelled_metric(metrics, "stored_flows", "Rows in the database.", (double)db_stats.row_count);
    add_unlabelled_metric(metrics, "database_bytes", "The size of the database.",
                          (double)db_stats.file_bytes);
    begin_family(metrics, "doctor_finding", "Whether this check of 'ntcctl doctor' has a finding.");
    for (size_t i = 0; i < results->len; i++) {
        const check_result_t *result = &g_array_index(results, check_result_t, i);
        add_sample(metrics, "check", result->name, result->outcome == CHECK_FINDING);
    }
    ret = add_class_metrics(context, metrics, false);
    return ret == NTC_OK ? add_class_metrics(context, metrics, true) : ret;
}

int command_run_metrics(command_context_t *context)
{
    const char *path = context->option[OPTION_OUTPUT];
    if (path && context->option[OPTION_JSON])
        return ntc_fail(context->err, NTC_EUSAGE, "-o writes the Prometheus format; redirect --json instead");
    g_autoptr(GString) text = g_string_new(nullptr);
    metrics_writer_t metrics = { text, context->option[OPTION_JSON] ? context->out : nullptr };
    writer_open_section(context->out, SECTION_TABLE, nullptr, nullptr);
    int ret = context_load_status_and_db(context);
    if (context_uses_daemon(context))
        add_unlabelled_metric(&metrics, "up", "Whether the daemon responds.", context->status != nullptr);
    if (context->status)
        add_daemon_metrics(&metrics, context->status);
    if (ret == NTC_OK)
        ret = add_store_metrics(context, &metrics);
    if (ret == NTC_OK)
        ret = add_traffic_counters(context, &metrics, TRAFFIC_COUNTER_CLASS);
    if (ret == NTC_OK)
        ret = add_traffic_counters(context, &metrics, TRAFFIC_COUNTER_SERVICE);
    if (ret == NTC_OK)
        ret = add_event_metrics(context, &metrics);
    g_free(metrics.family_name);
    /* Write even after a failure, so that a collector reads ntcd_up 0 instead of a stale file. */
    int write_status = metrics.json ? NTC_OK
                                    : output_file_write_all(path ? path : "-", text->str, text->len,
                                                            OUTPUT_PUBLIC, context->err);
    return write_status != NTC_OK ? write_status : ret;
}
