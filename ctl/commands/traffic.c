/* The `traffic` command: totals by one key, and their change from an earlier period. */
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "ctl/command.h"
#include "ctl/commands/traffic_table.h"

enum {
    TERMINAL_ROWS = 20
};
static constexpr int64_t MINUTE_NS = 60 * NS_PER_S;
static constexpr int64_t MAX_COMPARE_NS = 3650 * 1440 * MINUTE_NS;

static int parse_grouping(command_context_t *context, traffic_grouping_t *out)
{
    const char *name = context->option[OPTION_BY] ?: traffic_get_grouping_name(TRAFFIC_BY_CLASS);
    g_autoptr(GString) choices = g_string_new(nullptr);
    for (*out = 0; *out < TRAFFIC_GROUPING_COUNT; ++*out) {
        if (g_ascii_strcasecmp(name, traffic_get_grouping_name(*out)) == 0)
            return NTC_OK;
        g_string_append_printf(choices, "%s%s", *out ? ", " : "", traffic_get_grouping_name(*out));
    }
    return ntc_fail(context->err, NTC_EUSAGE, "--by: '%s' is not one of %s", name, choices->str);
}

/* Without --since, the period is one span long. Without --until, it ends now, or with the newest traffic if
 * neither period would hold any. */
static int set_compared_period(command_context_t *context, int64_t span_ns, flow_filter_t *filter)
{
    int64_t first_ns, last_ns, now_ns = clock_get_realtime_ns();
    int ret = db_get_traffic_period(context->db, &first_ns, &last_ns, context->err);
    bool is_old = !filter->has_since && first_ns <= last_ns && last_ns < now_ns - 2 * span_ns;
    if (!filter->has_until)
        filter->until_ns = ((is_old ? last_ns : now_ns) / MINUTE_NS + 1) * MINUTE_NS;
    if (!filter->has_since)
        filter->since_ns = MAX(filter->until_ns, 0) - span_ns;
    filter->has_since = filter->has_until = true;
    return ret;
}

static int query_shifted_period(command_context_t *context, traffic_query_t query,
                                const traffic_result_t *base, int64_t shift_ns, traffic_result_t *out)
{
    query.filter.since_ns = CLAMP(base->since_ns, -MAX_COMPARE_NS, INT64_MAX - MAX_COMPARE_NS) + shift_ns;
    query.filter.until_ns = CLAMP(base->until_ns, -MAX_COMPARE_NS, INT64_MAX - MAX_COMPARE_NS) + shift_ns;
    return db_query_traffic(context->db, &query, out, context->err);
}

static int query_both_periods(command_context_t *context, const traffic_query_t *query, int64_t span_ns,
                              traffic_result_t *current, traffic_result_t *previous)
{
    int ret = db_query_traffic(context->db, query, current, context->err);
    if (ret == NTC_OK)
        ret = query_shifted_period(context, *query, current, -span_ns, previous);
    /* If the earlier period was widened to whole hours, so is the later one. */
    if (ret == NTC_OK && previous->until_ns - previous->since_ns != current->until_ns - current->since_ns)
        ret = query_shifted_period(context, *query, previous, span_ns, current);
    return ret;
}

static int64_t get_change(const traffic_comparison_t *row)
{
    return totals_get_bytes(&row->current.totals) - totals_get_bytes(&row->previous);
}

static int compare_change_descending(const void *a, const void *b)
{
    const traffic_comparison_t *x = a, *y = b;
    int64_t x_change = llabs(get_change(x)), y_change = llabs(get_change(y));
    return x->current.is_other - y->current.is_other ?: (x_change < y_change) - (x_change > y_change);
}

/** Returns an array of traffic_comparison_t with the keys of both results, the largest change first. */
static GArray *join_results(const traffic_result_t *current, const traffic_result_t *previous)
{
    GArray *rows = g_array_new(false, false, sizeof(traffic_comparison_t));
    g_autoptr(GHashTable) unmatched = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < previous->row_count; i++)
        g_hash_table_insert(unmatched, (char *)(previous->rows[i].name ?: ""), &previous->rows[i]);
    for (size_t i = 0; i < current->row_count; i++) {
        gpointer match = nullptr;
        g_hash_table_steal_extended(unmatched, current->rows[i].name ?: "", nullptr, &match);
        traffic_comparison_t row = { current->rows[i],
                                     match ? ((traffic_row_t *)match)->totals : (totals_t){} };
        g_array_append_val(rows, row);
    }
    for (const traffic_row_t *old = previous->rows; old < previous->rows + previous->row_count; old++) {
        traffic_comparison_t row = { { old->name, old->is_other }, old->totals };
        if (g_hash_table_contains(unmatched, old->name ?: ""))
            g_array_append_val(rows, row);
    }
    g_array_sort(rows, compare_change_descending);
    return rows;
}

static formatted_text_t format_period(const flow_filter_t *filter, const traffic_result_t *result)
{
    formatted_text_t since = value_format(value_from_time(result->since_ns));
    formatted_text_t until = value_format(value_from_time(result->until_ns));
    if (filter->has_since && filter->has_until)
        return format_text("from %s to %s", since.text, until.text);
    if (filter->has_since || filter->has_until)
        return format_text(filter->has_since ? "since %s" : "until %s",
                           filter->has_since ? since.text : until.text);
    return format_text("in the whole database");
}

static void write_result(command_context_t *context, const traffic_query_t *query, size_t limit,
                         const traffic_result_t *current, const traffic_result_t *previous)
{
    writer_t *out = context->out;
    bool is_comparison = previous->storage != nullptr;
    writer_print_line(out, TEXT_STYLE_HEADING, "Traffic %s: %s", format_period(&query->filter, current).text,
                      value_format(value_from_bytes(totals_get_bytes(&current->sum))).text);
    if (is_comparison)
        writer_print_line(out, TEXT_STYLE_PLAIN, "Before, %s: %s",
                          format_period(&query->filter, previous).text,
                          value_format(value_from_bytes(totals_get_bytes(&previous->sum))).text);
    writer_open_section(out, writer_is_human_readable(out) ? SECTION_TABLE : SECTION_STREAM, nullptr,
                        nullptr);
    traffic_table_t table = { out, query->group_by, totals_get_bytes(&current->sum), is_comparison };
    traffic_table_write_header(&table);
    g_autoptr(GArray) rows = is_comparison ? join_results(current, previous) : nullptr;
    for (size_t i = 0; i < MIN(rows ? rows->len : current->row_count, limit ?: SIZE_MAX); i++)
        traffic_table_write_row(&table, rows ? &g_array_index(rows, traffic_comparison_t, i)
                                             : &(traffic_comparison_t){ current->rows[i] });
    writer_close_section(out);
    if (current->lacks_deleted_flows || previous->lacks_deleted_flows)
        log_warning("some flows of this period were deleted, and their hourly totals cannot answer this "
                    "grouping and filter; only stored flows are counted");
}

int command_run_traffic(command_context_t *context)
{
    traffic_query_t query = {};
    int64_t span_ns = 0;
    int64_t limit = writer_is_human_readable(context->out) && isatty(STDOUT_FILENO) ? TERMINAL_ROWS : 0;
    int ret = parse_grouping(context, &query.group_by);
    if (ret == NTC_OK)
        ret = context_parse_filter(context, &query.filter);
    if (ret == NTC_OK)
        ret = context_parse_integer(context, OPTION_LIMIT, 0, INT32_MAX, &limit);
    if (ret == NTC_OK)
        ret = context_parse_duration(context, OPTION_COMPARE, &span_ns);
    if (ret == NTC_OK && context->option[OPTION_COMPARE] &&
        (span_ns <= 0 || span_ns > MAX_COMPARE_NS || span_ns % MINUTE_NS != 0))
        ret = ntc_fail(context->err, NTC_EUSAGE, "--compare must be whole minutes, from 1m to 3650d");
    if (ret == NTC_OK)
        ret = context_open_db(context);
    if (ret == NTC_OK && span_ns)
        ret = set_compared_period(context, span_ns, &query.filter);

    g_auto(traffic_result_t) current = {};
    g_auto(traffic_result_t) previous = {};
    query.limit = span_ns ? 0 : limit;
    if (ret == NTC_OK)
        ret = span_ns ? query_both_periods(context, &query, span_ns, &current, &previous)
                      : db_query_traffic(context->db, &query, &current, context->err);
    if (ret == NTC_OK)
        write_result(context, &query, limit, &current, &previous);
    return ret;
}
