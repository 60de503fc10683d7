/* The `events` command: lists the scans, floods and password guessing that the detector found. */
#include "ctl/command.h"

#include "base/log.h"
#include "store/catalog/events.h"

static constexpr int64_t FOLLOW_INTERVAL_NS = 200 * NS_PER_MS;

/** Writes the events that match, and moves the query past them. */
static int write_new_events(command_context_t *context, event_query_t *query)
{
    g_autoptr(GArray) events = nullptr;
    int ret = db_list_events(context->db, query, &events, context->err);
    for (size_t i = 0; ret == NTC_OK && i < events->len; i++) {
        const event_summary_t *summary = &g_array_index(events, event_summary_t, i);
        event_write(context->out, summary, writer_write_row);
        query->after_id = summary->id;
    }
    query->tail_count = 0;
    return ret == NTC_OK && ferror(stdout) ? ntc_fail_errno(context->err, "standard output") : ret;
}

int command_run_events(command_context_t *context)
{
    flow_filter_t period;
    int64_t limit = 0;
    int ret = context_parse_filter(context, &period);
    if (ret == NTC_OK)
        ret = context_parse_integer(context, OPTION_LIMIT, 0, INT32_MAX, &limit);
    if (ret == NTC_OK)
        ret = context_open_db(context);
    if (ret != NTC_OK)
        return ret;

    event_query_t query = { period.has_since, period.has_until, period.since_ns, period.until_ns,
                            .tail_count = limit };
    writer_open_section(context->out, SECTION_STREAM, nullptr, nullptr);
    event_write(context->out, &(event_summary_t){}, writer_write_header);
    while ((ret = write_new_events(context, &query)) == NTC_OK && context->option[OPTION_FOLLOW])
        context_flush_and_sleep(context, FOLLOW_INTERVAL_NS);
    writer_close_section(context->out);
    if (ret == NTC_OK && query.after_id == 0)
        log_info(period.has_since || period.has_until ? "no event lies in this period"
                                                      : "no event is stored");
    return ret;
}
