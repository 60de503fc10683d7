/* The `flows` command: lists matching flows, or groups UNKNOWN flows by server endpoint. */
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "ctl/command.h"
#include "flow/community_id.h"
#include "record/fields.h"
#include "record/flow_text.h"
#include "taxonomy/domain_name.h"

enum {
    TERMINAL_ROW_LIMIT = 50,
    FOLLOW_INITIAL_ROWS = 10,
    TERMINAL_GROUP_LIMIT = 20
};

typedef struct {
    writer_t *out;
    uint64_t row_count;
    int64_t last_id;
} flow_listing_t;

static int list_flow(const flow_record_t *row, void *arg, ntc_error_t *err)
{
    flow_listing_t *listing = arg;
    record_write(listing->out, row, writer_write_row);
    listing->row_count++;
    listing->last_id = row->id;
    return ferror(stdout) ? ntc_fail_errno(err, "standard output") : NTC_OK;
}

/* Each poll starts after the highest row id that the previous poll scanned, even if no row matched. */
static int follow_flows(command_context_t *context, flow_query_t *query, flow_listing_t *listing)
{
    for (;;) {
        db_stats_t db_stats;
        int ret = db_get_stats(context->db, &db_stats, context->err);
        if (ret == NTC_OK)
            ret = db_iterate_flows(context->db, query, list_flow, listing, context->err);
        if (ret != NTC_OK)
            return ret;
        query->filter.after_id = MAX(db_stats.last_id, listing->last_id);
        query->tail_count = 0;
        context_flush_and_sleep(context, 200 * NS_PER_MS);
    }
}

/* Logs a hint for the common causes: a mistyped --class, or a relative --since on an old capture. */
static int log_empty_result(command_context_t *context, const flow_filter_t *filter)
{
    db_stats_t db_stats;
    g_auto(traffic_result_t) classes = {};
    int ret = db_get_stats(context->db, &db_stats, context->err);
    if (ret == NTC_OK)
        ret = db_query_traffic(context->db, &(traffic_query_t){ .group_by = TRAFFIC_BY_CLASS }, &classes,
                               context->err);
    if (ret != NTC_OK)
        return ret;
    text_suggestion_t suggestion = { .word = filter->predicted_class };
    for (size_t i = 0; filter->predicted_class && i < classes.row_count; i++)
        text_suggestion_add_candidate(&suggestion, classes.rows[i].name ?: "");
    if (db_stats.row_count == 0)
        log_info("no flow is stored yet");
    else if (suggestion.best_match && suggestion.distance > 0)
        log_info("no flow matches; did you mean --class %s?", suggestion.best_match);
    else
        log_info("no flow matches, of %s from %s to %s",
                 format_quantity(db_stats.row_count, "stored flow").text,
                 value_format(value_from_time(db_stats.first_ns)).text,
                 value_format(value_from_time(db_stats.last_ns)).text);
    return NTC_OK;
}

static int list_flows(command_context_t *context, flow_query_t *query, uint64_t *row_count)
{
    flow_listing_t listing = { context->out };
    record_write(context->out, &(flow_record_t){}, writer_write_header);
    if (context->option[OPTION_FOLLOW])
        return follow_flows(context, query, &listing);
    int ret = db_iterate_flows(context->db, query, list_flow, &listing, context->err);
    *row_count = listing.row_count;
    return ret;
}

typedef struct {
    const command_context_t *context;
    const aggregate_row_t *total;
} unknown_group_t;

/** Returns the `label add` command for a group (g_free). A server name outlasts an address, which other
 * servers may share, so the command uses the name if there is one. */
static char *format_label_command(const unknown_group_t *group, const char *server_name)
{
    const aggregate_row_t *total = group->total;
    char domain[DOMAIN_NAME_SIZE]; /* Parsing it ensures that it needs no shell quoting. */
    bool has_domain = server_name && domain_name_parse(server_name, domain, &(ntc_error_t){ "" }) == NTC_OK;
    formatted_text_t port =
        protocol_has_ports(total->proto) ? format_text(" --port %u", total->port) : (formatted_text_t){ "" };
    g_autofree char *prefix = context_format_command_prefix(group->context);
    return g_strdup_printf("ntcctl label add NAME --%s %s%s --proto %s%s", has_domain ? "domain" : "host",
                           has_domain ? domain : total->name, port.text,
                           flow_format_protocol(total->proto).text, prefix + strlen("ntcctl"));
}

static void write_group(const unknown_group_t *group, const flow_record_t *example,
                        writer_cells_fn *write_cells)
{
    const aggregate_row_t *total = group->total;
    formatted_text_t server = flow_format_endpoint(total->name, total->proto, total->port);
    g_autofree char *command = format_label_command(group, example->flow.server_name);
    const writer_field_t cells[] = {
        { { "server_ip" }, value_from_text(total->name) },
        { { "server_port" }, value_from_integer(total->port) },
        { { "proto" }, value_from_integer(total->proto) },
        { { nullptr, "SERVER" }, value_from_text(server.text) },
        { { "flows", "FLOWS" }, value_from_count(total->flows) },
        { { "clients", "CLIENTS" }, value_from_count(total->client_count) },
        { { "packets" }, value_from_count(total->packets) },
        { { "bytes", "BYTES" }, value_from_bytes(total->bytes) },
        { { "example_id", "EXAMPLE", .optional_rank = 1 }, value_from_integer(example->id) },
        { { "best_guess" }, value_from_text(example->top_class) },
        { { "known_label", "LABELLED", .optional_rank = 3 }, value_from_text(example->ground_truth) },
        { { nullptr, "SERVICE", .optional_rank = 2 }, value_from_text(example->service) },
        { { "command", "LABEL COMMAND" }, value_from_text(command) },
        { { "server_name" }, value_from_text(example->flow.server_name) },
        { { "service" }, value_from_text(example->service) },
    };
    write_cells(group->context->out, cells, G_N_ELEMENTS(cells));
}

static int list_next_group(const flow_record_t *example, void *arg, ntc_error_t *)
{
    unknown_group_t *group = arg;
    write_group(group, example, writer_write_row);
    group->total++;
    return NTC_OK;
}

static int list_unknown_groups(command_context_t *context, flow_query_t *query, uint64_t *row_count)
{
    g_autoptr(GArray) totals = nullptr;
    query->filter.predicted_class = CLASS_UNKNOWN;
    aggregate_query_t by_service = { .filter = query->filter,
                                     .group_by = AGGREGATE_BY_ENDPOINT,
                                     .limit = query->tail_count,
                                     .count_clients = true };
    write_group(&(unknown_group_t){ context, &(aggregate_row_t){ .name = "" } }, &(flow_record_t){},
                writer_write_header);
    int ret = db_aggregate_flows(context->db, &by_service, &totals, context->err);
    if (ret != NTC_OK)
        return ret;
    *row_count = totals->len;
    g_autofree int64_t *example_ids = g_new(int64_t, totals->len);
    for (size_t i = 0; i < totals->len; i++)
        example_ids[i] = g_array_index(totals, aggregate_row_t, i).sample_id;
    unknown_group_t group = { context, (const void *)totals->data };
    return db_iterate_flows_by_id(context->db, example_ids, totals->len, list_next_group, &group,
                                  context->err);
}

static int64_t get_default_limit(const command_context_t *context)
{
    if (context->option[OPTION_FOLLOW])
        return context->option[OPTION_SINCE] ? 0 : FOLLOW_INITIAL_ROWS;
    if (!writer_is_human_readable(context->out) || !isatty(STDOUT_FILENO))
        return 0;
    return context->option[OPTION_UNKNOWN] ? TERMINAL_GROUP_LIMIT : TERMINAL_ROW_LIMIT;
}

int command_run_flows(command_context_t *context)
{
    bool group_unknown = context->option[OPTION_UNKNOWN];
    if (group_unknown && (context->option[OPTION_FOLLOW] || context->option[OPTION_CLASS]))
        return ntc_fail(context->err, NTC_EUSAGE,
                        "--unknown cannot be combined with --follow or "
                        "--class; for individual flows, use --class UNKNOWN");
    flow_query_t query = {};
    int64_t limit = get_default_limit(context);
    int ret = context_parse_filter(context, &query.filter);
    if (ret == NTC_OK)
        ret = context_parse_integer(context, OPTION_LIMIT, 0, INT32_MAX, &limit);
    if (ret == NTC_OK)
        ret = context_open_db(context);
    if (ret != NTC_OK)
        return ret;
    uint64_t row_count = 0;
    query.tail_count = limit;
    writer_open_section(context->out, SECTION_STREAM, nullptr, nullptr);
    ret = (group_unknown ? list_unknown_groups : list_flows)(context, &query, &row_count);
    writer_close_section(context->out);
    if (ret == NTC_OK && row_count == 0)
        return log_empty_result(context, &query.filter);
    if (ret == NTC_OK && row_count == query.tail_count && !context->option[OPTION_LIMIT])
        writer_print_line(context->out, TEXT_STYLE_PLAIN,
                          "These are the %s %" PRIu64 "; --limit 0 shows all.",
                          group_unknown ? "largest" : "newest", row_count);
    return ret;
}
