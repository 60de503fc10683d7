/* The traffic section of the HTML report. */
#include "ctl/commands/traffic_table.h"
#include "ctl/report/chart.h"
#include "ctl/report/sections.h"
#include "detect/event.h"
#include "record/flow_text.h"

enum {
    RANKING_ROWS = 10,
    MAX_CLASS_BARS = 30,
    MAX_SCANNED_ROWS = 1000000 /* For the ranking of unknown endpoints, which has no totals. */
};
/* Steps under a minute are aggregated from flow rows instead of rollups, which is slow above this row
 * count. */
enum {
    MAX_ROWS_FOR_SUBMINUTE_STEPS = 100000
};

typedef struct {
    command_context_t *context;
    GString *page;
    flow_filter_t filter;
    int64_t first_ns, last_ns;
    traffic_result_t classes;
    totals_t all, unknown;
} traffic_section_t;

typedef struct {
    traffic_grouping_t group_by;
    const char *key, *title, *caption;
    const char *unnamed; /* The name of the row without a key. nullptr omits it from the page. */
} ranking_t;

static const ranking_t rankings[] = {
    { TRAFFIC_BY_APPLICATION, "applications", "Applications", "By bytes.", "Not identified" },
    { TRAFFIC_BY_SERVICE, "services", "Top services", "Sent and received by the site." },
    { TRAFFIC_BY_DOMAIN, "domains", "Top domains",
      "The registrable domains of the stored flows' server names." },
    { TRAFFIC_BY_CLIENT, "clients", "Top talkers: clients", "Sent and received by the client." },
    { TRAFFIC_BY_SERVER, "servers", "Top talkers: servers", "Sent and received by the server." },
    { TRAFFIC_BY_HOST, "hosts", "Top local hosts", "As clients and as servers together." },
    { TRAFFIC_BY_DIRECTION, "directions", "Directions", "From the client to the server, by network.local." },
};

static const char *get_class_name(const traffic_row_t *row)
{
    return row->name ?: CLASS_UNKNOWN;
}

static bool is_unknown(const char *name)
{
    return strcmp(name, CLASS_UNKNOWN) == 0;
}

/* ATTACK has COLOUR_ERROR. The largest other classes get the rest of the palette, and then COLOUR_OTHER. */
static int get_class_colour(const traffic_section_t *traffic, const char *name)
{
    if (is_unknown(name))
        return COLOUR_UNKNOWN;
    if (strcmp(name, CLASS_ATTACK) == 0)
        return COLOUR_ERROR;
    int palette_index = 0;
    for (size_t i = 0; i < traffic->classes.row_count && palette_index < COLOUR_ERROR; i++) {
        const char *ranked_name = get_class_name(&traffic->classes.rows[i]);
        if (strcmp(ranked_name, name) == 0)
            return palette_index;
        palette_index += !is_unknown(ranked_name) && strcmp(ranked_name, CLASS_ATTACK) != 0;
    }
    return COLOUR_OTHER;
}

static void write_tiles(const traffic_section_t *traffic)
{
    const totals_t *all = &traffic->all, *unknown = &traffic->unknown;
    double mean_rate = 8 * divide_or_zero((double)totals_get_bytes(all),
                                          clock_ns_to_seconds(traffic->last_ns - traffic->first_ns));
    double unknown_byte_fraction =
        divide_or_zero((double)totals_get_bytes(unknown), (double)totals_get_bytes(all));
    html_write_tile(
        traffic->page, "Flows", value_from_count(all->flows),
        format_text(all->flows ? "%s" : "ended; %s", format_quantity(all->packets, "packet").text).text);
    html_write_tile(traffic->page, "Traffic", value_from_bytes(totals_get_bytes(all)),
                    mean_rate > 0
                        ? format_text("%s on average", value_format(value_from_bitrate(mean_rate)).text).text
                        : "IP bytes");
    html_write_tile(traffic->page, "Classes",
                    value_from_count(traffic->classes.row_count - (unknown->packets > 0)), "recognised");
    html_write_tile(
        traffic->page, "Unknown",
        value_from_fraction(divide_or_zero((double)unknown->flows, (double)all->flows)),
        format_text("of flows, %s of bytes", value_format(value_from_fraction(unknown_byte_fraction)).text)
            .text);
}

static int64_t choose_step(const traffic_section_t *traffic)
{
    static const int64_t steps_s[] = { 1,         2,          5,          10,          30,          60,
                                       120,       300,        600,        900,         1800,        3600,
                                       2 * 3600,  3 * 3600,   6 * 3600,   12 * 3600,   86400,       2 * 86400,
                                       7 * 86400, 30 * 86400, 91 * 86400, 365 * 86400, 3650 * 86400 };
    int64_t span_s = traffic->last_ns / NS_PER_S - traffic->first_ns / NS_PER_S;
    size_t i = 0;
    while (i + 1 < G_N_ELEMENTS(steps_s) &&
           (span_s / steps_s[i] + 2 > CHART_MAX_STEPS ||
            (steps_s[i] < 3600 && traffic->classes.has_deleted_flows) ||
            (steps_s[i] < 60 && traffic->all.flows > MAX_ROWS_FOR_SUBMINUTE_STEPS)))
        i++;
    return steps_s[i] * NS_PER_S;
}

static int load_time_series(const traffic_section_t *traffic, chart_series_t *bytes, chart_series_t *unknown)
{
    g_auto(traffic_result_t) series = {};
    traffic_query_t query = { .filter = traffic->filter,
                              .group_by = TRAFFIC_BY_CLASS,
                              .interval_ns = choose_step(traffic),
                              .omits_sides = true };
    int ret = db_query_traffic(traffic->context->db, &query, &series, traffic->context->err);
    if (ret != NTC_OK)
        return ret;
    *bytes = (chart_series_t){ .start_ns = traffic->first_ns - traffic->first_ns % query.interval_ns,
                               .step_ns = query.interval_ns };
    bytes->step_count = CLAMP(traffic->last_ns / query.interval_ns - bytes->start_ns / query.interval_ns + 1,
                              1, CHART_MAX_STEPS);
    *unknown = *bytes;
    bytes->kind = VALUE_BYTES;
    unknown->kind = VALUE_FRACTION;
    unknown->names[COLOUR_UNKNOWN] = CLASS_UNKNOWN;
    double flows[CHART_MAX_STEPS] = {};
    for (size_t i = 0; i < series.row_count; i++) {
        const traffic_row_t *total = &series.rows[i];
        const char *name = get_class_name(total);
        size_t step = CLAMP(total->time_ns / query.interval_ns - bytes->start_ns / query.interval_ns, 0,
                            (int64_t)bytes->step_count - 1);
        bytes->values[step][get_class_colour(traffic, name)] += (double)totals_get_bytes(&total->totals);
        unknown->values[step][COLOUR_UNKNOWN] += is_unknown(name) ? (double)total->totals.flows : 0;
        flows[step] += (double)total->totals.flows;
    }
    for (size_t step = 0; step < unknown->step_count; step++)
        unknown->values[step][COLOUR_UNKNOWN] =
            divide_or_zero(unknown->values[step][COLOUR_UNKNOWN], flows[step]);
    for (size_t i = 0; i < traffic->classes.row_count; i++) {
        const char *name = get_class_name(&traffic->classes.rows[i]);
        int colour = get_class_colour(traffic, name);
        bytes->names[colour] = colour == COLOUR_OTHER && bytes->names[colour] ? "Other classes" : name;
    }
    return NTC_OK;
}

static int write_time_series(const traffic_section_t *traffic)
{
    chart_series_t bytes, unknown;
    int ret = load_time_series(traffic, &bytes, &unknown);
    if (ret != NTC_OK)
        return ret;
    formatted_text_t step = value_format(value_from_duration(clock_ns_to_seconds(bytes.step_ns)));
    html_begin_card(traffic->page, "Traffic by class",
                    format_text("IP bytes per %s%s.", step.text,
                                bytes.step_ns < 60 * NS_PER_S ? ", interpolated within each minute" : "")
                        .text,
                    true);
    chart_draw_series(traffic->page, &bytes, 260);
    chart_draw_legend(traffic->page, &bytes);
    html_end_card(traffic->page);
    if (traffic->unknown.flows == 0)
        return NTC_OK;
    html_begin_card(traffic->page, "Unknown fraction",
                    format_text("Flows classified as UNKNOWN, per %s.", step.text).text, true);
    chart_draw_series(traffic->page, &unknown, 110);
    html_end_card(traffic->page);
    return NTC_OK;
}

static void draw_traffic_bar(GString *page, const char *name, const totals_t *totals, const totals_t *largest,
                             int colour)
{
    formatted_text_t caption =
        format_text("%s sent, %s received", value_format(value_from_bytes(totals->sent_bytes)).text,
                    value_format(value_from_bytes(totals->received_bytes)).text);
    chart_draw_bar(page, name, caption.text, value_from_bytes(totals_get_bytes(totals)),
                   divide_or_zero((double)totals_get_bytes(totals), (double)totals_get_bytes(largest)),
                   colour);
}

static void write_classes(const traffic_section_t *traffic)
{
    const traffic_row_t *rows = traffic->classes.rows;
    html_begin_card(traffic->page, "Classes", "Sent and received by the site.", false);
    for (size_t i = 0; i < MIN(traffic->classes.row_count, MAX_CLASS_BARS); i++)
        draw_traffic_bar(traffic->page, get_class_name(&rows[i]), &rows[i].totals, &rows->totals,
                         get_class_colour(traffic, get_class_name(&rows[i])));
    html_end_card(traffic->page);
}

static int query_ranking(const traffic_section_t *traffic, const ranking_t *ranking, traffic_result_t *out)
{
    /* One more row than is shown, in case one has no key. */
    traffic_query_t query = { traffic->filter, ranking->group_by, .limit = RANKING_ROWS + 1,
                              .omits_small_keys = true };
    return db_query_traffic(traffic->context->db, &query, out, traffic->context->err);
}

/* Appends nothing if no flow has the ranking's key. */
static int write_ranking(const traffic_section_t *traffic, const ranking_t *ranking)
{
    g_auto(traffic_result_t) result = {};
    int ret = query_ranking(traffic, ranking, &result);
    const traffic_row_t *largest = nullptr;
    for (size_t i = 0, count = 0; ret == NTC_OK && i < result.row_count && count < RANKING_ROWS; i++) {
        const traffic_row_t *row = &result.rows[i];
        if (row->is_other || (!row->name && (!ranking->unnamed || result.row_count == 1)))
            continue;
        if (count++ == 0) {
            largest = row;
            html_begin_card(traffic->page, ranking->title, ranking->caption, false);
        }
        draw_traffic_bar(traffic->page, row->name ?: ranking->unnamed, &row->totals, &largest->totals,
                         row->name ? COLOUR_PRIMARY : COLOUR_UNKNOWN);
    }
    if (largest)
        html_end_card(traffic->page);
    return ret;
}

static int write_unknown_endpoints(const traffic_section_t *traffic)
{
    g_autoptr(GArray) totals = nullptr;
    bool is_partial = traffic->all.flows > MAX_SCANNED_ROWS;
    aggregate_query_t query = { traffic->filter, AGGREGATE_BY_ENDPOINT, is_partial ? MAX_SCANNED_ROWS : 0,
                                RANKING_ROWS };
    query.filter.predicted_class = CLASS_UNKNOWN;
    int ret = db_aggregate_flows(traffic->context->db, &query, &totals, traffic->context->err);
    if (ret != NTC_OK || totals->len == 0)
        return ret;
    const aggregate_row_t *rows = (const aggregate_row_t *)totals->data;
    g_autofree char *caption =
        g_strconcat(is_partial ? "Among the newest million stored flows. " : "",
                    "'ntcctl flows --unknown' prints the commands that label them.", nullptr);
    html_begin_card(traffic->page, "Largest unknown services", caption, false);
    for (size_t i = 0; i < totals->len; i++)
        chart_draw_bar(traffic->page, flow_format_endpoint(rows[i].name, rows[i].proto, rows[i].port).text,
                       format_text("%s, %s", flow_format_protocol(rows[i].proto).text,
                                   format_quantity(rows[i].flows, "flow").text)
                           .text,
                       value_from_bytes(rows[i].bytes),
                       divide_or_zero((double)rows[i].bytes, (double)rows->bytes), COLOUR_UNKNOWN);
    html_end_card(traffic->page);
    return NTC_OK;
}

static int write_traffic(const traffic_section_t *traffic)
{
    g_autoptr(GDateTime) local_time = g_date_time_new_from_unix_local(traffic->last_ns / NS_PER_S);
    html_append(traffic->page, ", from <span>%s</span> to <span>%s %s</span></p></header>\n",
                value_format(value_from_time(traffic->first_ns)).text,
                value_format(value_from_time(traffic->last_ns)).text,
                g_date_time_get_timezone_abbreviation(local_time));
    write_tiles(traffic);
    int ret = write_time_series(traffic);
    if (ret == NTC_OK)
        ret = report_write_events_card(traffic->context, &traffic->filter, traffic->page);
    write_classes(traffic);
    for (size_t i = 0; ret == NTC_OK && i < G_N_ELEMENTS(rankings); i++)
        ret = write_ranking(traffic, &rankings[i]);
    return ret == NTC_OK && traffic->unknown.packets > 0 ? write_unknown_endpoints(traffic) : ret;
}

/* Sets first_ns > last_ns if the database has no traffic. Clear traffic->classes after a failure too. */
static int load_overview(traffic_section_t *traffic)
{
    command_context_t *context = traffic->context;
    int ret = context_open_db(context);
    if (ret == NTC_OK)
        ret = db_get_traffic_period(context->db, &traffic->first_ns, &traffic->last_ns, context->err);
    if (ret == NTC_OK)
        ret = db_query_traffic(context->db, &(traffic_query_t){ traffic->filter, TRAFFIC_BY_CLASS },
                               &traffic->classes, context->err);
    if (ret != NTC_OK || traffic->classes.row_count == 0)
        return ret;
    traffic->filter.since_ns = traffic->classes.since_ns;
    traffic->filter.until_ns = traffic->classes.until_ns;
    traffic->first_ns = MAX(traffic->first_ns, traffic->classes.since_ns);
    traffic->last_ns = MAX(MIN(traffic->last_ns, traffic->classes.until_ns - 1), traffic->first_ns);
    traffic->all = traffic->classes.sum;
    for (size_t i = 0; i < traffic->classes.row_count; i++)
        if (is_unknown(get_class_name(&traffic->classes.rows[i])))
            traffic->unknown = traffic->classes.rows[i].totals;
    return NTC_OK;
}

int report_write_traffic_section(command_context_t *context, const flow_filter_t *period, GString *page)
{
    traffic_section_t traffic = { context, page, *period };
    int ret = load_overview(&traffic);
    g_autofree char *file = g_filename_display_basename(context->db_path ?: "");
    html_append(page, "<header><h1>Traffic report</h1><p>%s", file);
    if (ret == NTC_OK && traffic.classes.row_count > 0) {
        ret = write_traffic(&traffic);
    } else {
        html_append(page, "</p></header>\n");
        html_begin_card(page, "No flows",
                        traffic.first_ns <= traffic.last_ns
                            ? "No traffic is stored for this period."
                            : "Nothing has been stored yet. Capture with 'ntcd -i INTERFACE', or read a "
                              "file with 'ntcd -r FILE'.",
                        true);
        html_end_card(page);
    }
    traffic_result_clear(&traffic.classes);
    return ret;
}

static void write_table(writer_t *out, const char *key, traffic_grouping_t group_by,
                        const traffic_result_t *result)
{
    traffic_table_t table = { out, group_by, totals_get_bytes(&result->sum) };
    writer_open_section(out, SECTION_TABLE, key, nullptr);
    for (size_t i = 0; i < MIN(result->row_count, group_by == TRAFFIC_BY_CLASS ? SIZE_MAX : RANKING_ROWS);
         i++)
        traffic_table_write_row(&table, &(traffic_comparison_t){ result->rows[i] });
    writer_close_section(out);
}

int report_write_traffic_data(command_context_t *context, const flow_filter_t *period)
{
    traffic_section_t traffic = { context, .filter = *period };
    traffic_result_t results[G_N_ELEMENTS(rankings)] = {};
    int ret = load_overview(&traffic);
    for (size_t i = 0; ret == NTC_OK && i < G_N_ELEMENTS(rankings); i++)
        ret = query_ranking(&traffic, &rankings[i], &results[i]);
    bool has_traffic = traffic.classes.row_count > 0;
    const writer_field_t fields[] = {
        { { "first_seen" }, value_make_optional(has_traffic, value_from_time(traffic.first_ns)) },
        { { "last_seen" }, value_make_optional(has_traffic, value_from_time(traffic.last_ns)) },
        { { "flows" }, value_from_count(traffic.all.flows) },
        { { "packets" }, value_from_count(traffic.all.packets) },
        { { "bytes" }, value_from_bytes(totals_get_bytes(&traffic.all)) },
    };
    if (ret == NTC_OK) {
        writer_write_fields(context->out, fields, G_N_ELEMENTS(fields));
        write_table(context->out, "classes", TRAFFIC_BY_CLASS, &traffic.classes);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(rankings); i++) {
        if (ret == NTC_OK)
            write_table(context->out, rankings[i].key, rankings[i].group_by, &results[i]);
        traffic_result_clear(&results[i]);
    }
    traffic_result_clear(&traffic.classes);
    return ret;
}
