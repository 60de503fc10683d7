/* The report's list of events. */
#include "store/catalog/events.h"

#include "ctl/report/chart.h"
#include "ctl/report/html.h"
#include "ctl/report/sections.h"

enum {
    MAX_LISTED_EVENTS = 20
};

static void write_event(GString *page, const event_summary_t *summary, uint64_t max_flow_count)
{
    g_autofree char *title = event_format_title(summary);
    value_t duration = value_from_duration(clock_ns_to_seconds(summary->last_ns - summary->first_ns));
    g_autofree char *caption =
        g_strdup_printf("%s, for %s; %s", value_format(value_from_time(summary->first_ns)).text,
                        value_format(duration).text, summary->evidence);
    chart_draw_bar(page, title, caption, value_from_count(summary->flow_count),
                   divide_or_zero((double)summary->flow_count, (double)max_flow_count), COLOUR_ERROR);
}

int report_write_events_card(command_context_t *context, const flow_filter_t *period, GString *page)
{
    g_autoptr(GArray) events = nullptr;
    event_query_t query = { period->has_since, period->has_until, period->since_ns, period->until_ns,
                            .tail_count = MAX_LISTED_EVENTS };
    int ret = db_list_events(context->db, &query, &events, context->err);
    if (ret != NTC_OK || events->len == 0)
        return ret;
    const event_summary_t *summaries = (const event_summary_t *)events->data;
    uint64_t max_flow_count = 0;
    for (size_t i = 0; i < events->len; i++)
        max_flow_count = MAX(max_flow_count, summaries[i].flow_count);
    html_begin_card(page, "Events: scans, floods and password guessing",
                    events->len < MAX_LISTED_EVENTS
                        ? "The newest first, with their number of flows."
                        : "The newest, with their number of flows. 'ntcctl events' lists the others.",
                    true);
    html_append(page, "<div class=\"stacked\">\n");
    for (size_t i = events->len; i-- > 0;)
        write_event(page, &summaries[i], max_flow_count);
    html_append(page, "</div>\n");
    html_end_card(page);
    return NTC_OK;
}
