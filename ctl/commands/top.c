/* The `top` command: class and service totals, and the connections with the highest bit rates. Rates are
 * computed from differences between snapshots. */
#include "ctl/command.h"
#include "ctl/commands/screen.h"
#include "record/flow_text.h"

/* An open flow's row is updated every two seconds, so rates are computed over SNAPSHOT_COUNT snapshots. */
enum {
    SNAPSHOT_COUNT = 4,
    CANDIDATE_FLOWS = 200,
    PRINTED_FLOWS = 20,
    PRINTED_SERVICES = 10,
    RESERVED_SCREEN_ROWS = 13,
    MAX_SCANNED_FLOWS = 200000 /* Without a live capture, only this many of the newest rows are ranked. */
};
/* Totals start with the hour of this long ago, so that they are read from the hourly totals. */
static constexpr int64_t MIN_TOTALS_WINDOW_NS = 300 * NS_PER_S;
static constexpr int64_t FLOW_WINDOW_NS = 10 * NS_PER_S;

typedef struct {
    int64_t id, connection_id;
    flow_t flow;
    const char *predicted_class, *service;
    uint64_t bytes;
    double bit_rate;
} top_flow_t;

typedef struct {
    int64_t time_ns; /* 0 for an unused slot. */
    uint64_t packets, bytes, dropped;
    traffic_result_t classes, services;
    GArray *rows, *flows;  /* Of top_flow_t: for each row, and for each connection. */
    GStringChunk *strings; /* Of the rows. */
} top_snapshot_t;

typedef struct {
    command_context_t *context;
    bool is_live; /* If false, stored totals are shown without rates. */
    bool only_newest;
    int64_t since_ns;
    top_snapshot_t snapshots[SNAPSHOT_COUNT]; /* Newest first. */
} top_state_t;

static void clear_snapshot(top_snapshot_t *snapshot)
{
    traffic_result_clear(&snapshot->classes);
    traffic_result_clear(&snapshot->services);
    g_clear_pointer(&snapshot->strings, g_string_chunk_free);
    g_clear_pointer(&snapshot->rows, g_array_unref);
    g_clear_pointer(&snapshot->flows, g_array_unref);
}

static const top_snapshot_t *get_oldest_snapshot(const top_state_t *top)
{
    const top_snapshot_t *snapshot = &top->snapshots[SNAPSHOT_COUNT - 1];
    while (snapshot > top->snapshots && !snapshot->time_ns)
        snapshot--;
    return snapshot;
}

static bool has_rates(const top_state_t *top)
{
    return top->is_live && get_oldest_snapshot(top) != top->snapshots;
}

static double compute_rate(const top_state_t *top, uint64_t current, uint64_t previous)
{
    return divide_or_zero((double)(current - MIN(current, previous)),
                          clock_ns_to_seconds(top->snapshots->time_ns - get_oldest_snapshot(top)->time_ns));
}

static double compute_flow_bit_rate(const top_state_t *top, const flow_record_t *row)
{
    const top_snapshot_t *previous = get_oldest_snapshot(top);
    uint64_t bytes = flow_sum_directions(row->flow.bytes);
    for (size_t i = 0; i < previous->rows->len; i++) {
        const top_flow_t *previous_entry = &g_array_index(previous->rows, top_flow_t, i);
        if (previous_entry->id == row->id)
            return 8 * compute_rate(top, bytes, flow_sum_directions(previous_entry->flow.bytes));
    }
    /* The flow is not in the oldest snapshot, so use its mean rate. */
    return 8 * divide_or_zero((double)bytes, clock_ns_to_seconds(top->snapshots->time_ns -
                                                                 MIN(row->flow.first_ns, previous->time_ns)));
}

static const char *copy_string(top_snapshot_t *snapshot, const char *text)
{
    return text ? g_string_chunk_insert_const(snapshot->strings, text) : nullptr;
}

static int append_row(const flow_record_t *row, void *arg, ntc_error_t *)
{
    top_state_t *top = arg;
    top_snapshot_t *current = top->snapshots;
    top_flow_t entry = { row->id,
                         record_get_connection_id(row),
                         row->flow,
                         copy_string(current, row->predicted_class),
                         copy_string(current, row->service),
                         flow_sum_directions(row->flow.bytes),
                         has_rates(top) ? compute_flow_bit_rate(top, row) : 0 };
    entry.flow.server_name = copy_string(current, row->flow.server_name);
    g_array_append_val(current->rows, entry);
    return NTC_OK;
}

/* A connection has a new row after each active timeout. */
static void merge_rows_by_connection(top_snapshot_t *snapshot)
{
    for (guint i = 0; i < snapshot->rows->len; i++) {
        const top_flow_t *row = &g_array_index(snapshot->rows, top_flow_t, i);
        guint index = 0;
        while (index < snapshot->flows->len &&
               g_array_index(snapshot->flows, top_flow_t, index).connection_id != row->connection_id)
            index++;
        if (index < snapshot->flows->len) {
            g_array_index(snapshot->flows, top_flow_t, index).bytes += row->bytes;
            g_array_index(snapshot->flows, top_flow_t, index).bit_rate += row->bit_rate;
        } else if (row->predicted_class) { /* Otherwise the row has just been deleted. */
            g_array_append_val(snapshot->flows, *row);
        }
    }
}

/** Appends one row of each of the largest connections, with the bytes of all its rows. */
static int append_largest_connections(top_state_t *top)
{
    command_context_t *context = top->context;
    db_stats_t db_stats = {};
    g_autoptr(GArray) connections = nullptr;
    aggregate_query_t query = { .group_by = AGGREGATE_BY_CONNECTION, .limit = CANDIDATE_FLOWS };
    int ret = db_get_stats(context->db, &db_stats, context->err);
    top->only_newest = db_stats.row_count > MAX_SCANNED_FLOWS;
    query.max_scanned_rows = top->only_newest ? MAX_SCANNED_FLOWS : 0;
    if (ret == NTC_OK)
        ret = db_aggregate_flows(context->db, &query, &connections, context->err);
    if (ret != NTC_OK)
        return ret;
    int64_t ids[CANDIDATE_FLOWS];
    for (guint i = 0; i < connections->len; i++)
        ids[i] = g_array_index(connections, aggregate_row_t, i).sample_id;
    ret = db_iterate_flows_by_id(context->db, ids, connections->len, append_row, top, context->err);
    for (guint i = 0; i < top->snapshots->rows->len; i++)
        g_array_index(top->snapshots->rows, top_flow_t, i).bytes =
            g_array_index(connections, aggregate_row_t, i).bytes;
    return ret;
}

static int compare_rate_descending(const void *a, const void *b)
{
    double rate_a = ((const top_flow_t *)a)->bit_rate, rate_b = ((const top_flow_t *)b)->bit_rate;
    return (rate_a < rate_b) - (rate_a > rate_b);
}

static int collect_snapshot(top_state_t *top)
{
    command_context_t *context = top->context;
    int ret = context_load_status_and_db(context);
    context_disconnect(context);
    if (ret != NTC_OK)
        return ret;
    top_snapshot_t *current = top->snapshots;
    clear_snapshot(&top->snapshots[SNAPSHOT_COUNT - 1]);
    memmove(current + 1, current, (SNAPSHOT_COUNT - 1) * sizeof(*current));
    *current = (top_snapshot_t){ .time_ns = clock_get_realtime_ns(),
                                 .rows = g_array_new(FALSE, FALSE, sizeof(top_flow_t)),
                                 .flows = g_array_new(FALSE, FALSE, sizeof(top_flow_t)),
                                 .strings = g_string_chunk_new(1024) };
    top->is_live = context->status && context->status->n_sources > 0;
    if (top->is_live) {
        current->packets = context->status->packets;
        current->bytes = context->status->bytes;
        current->dropped = daemon_status_get_counter(context->status, "kernel")->total +
                           daemon_status_get_counter(context->status, "interface")->total;
    }
    traffic_query_t query = { .filter = { .has_since = top->is_live, .since_ns = top->since_ns },
                              .group_by = TRAFFIC_BY_CLASS,
                              .omits_small_keys = true };
    ret = db_query_traffic(context->db, &query, &current->classes, context->err);
    query.group_by = TRAFFIC_BY_SERVICE;
    if (ret == NTC_OK)
        ret = db_query_traffic(context->db, &query, &current->services, context->err);
    flow_filter_t recent = { .has_since = true, .since_ns = current->time_ns - FLOW_WINDOW_NS };
    if (ret == NTC_OK)
        ret = top->is_live ? db_iterate_largest_flows(context->db, &recent, CANDIDATE_FLOWS, append_row, top,
                                                      context->err)
                           : append_largest_connections(top);
    merge_rows_by_connection(current);
    g_array_sort(current->flows,
                 compare_rate_descending); /* Stable, so equal rates stay in descending byte order. */
    return ret;
}

static void write_link_stats(const top_state_t *top, writer_t *out)
{
    const top_snapshot_t *current = top->snapshots, *previous = get_oldest_snapshot(top);
    const daemon_status_t *status = top->context->status;
    bool rates_valid = has_rates(top);
    const writer_field_t cells[] = {
        { { "time" }, value_from_time(current->time_ns) },
        { { "bits_per_second", "TRAFFIC" },
          value_make_optional(rates_valid,
                              value_from_bitrate(8 * compute_rate(top, current->bytes, previous->bytes))) },
        { { "packets_per_second", "PACKETS/S" },
          value_make_optional(rates_valid,
                              value_from_count(compute_rate(top, current->packets, previous->packets))) },
        { { "drops_per_second", "DROPS/S" },
          value_make_optional(rates_valid,
                              value_from_count(compute_rate(top, current->dropped, previous->dropped))) },
        { { "dropped", "DROPPED" }, value_from_count(current->dropped) },
        { { "open_flows", "OPEN FLOWS" }, value_from_count(status->open_flows) },
        { { "model_id", "MODEL" }, value_from_text(status->models->active) },
    };
    (writer_is_human_readable(out) ? writer_write_row : writer_write_fields)(out, cells, G_N_ELEMENTS(cells));
    if (current->dropped > previous->dropped)
        writer_print_line(out, TEXT_STYLE_ERROR, "Packets are being dropped; see 'ntcctl doctor'.");
}

static uint64_t find_bytes(const traffic_result_t *result, const char *name)
{
    for (size_t i = 0; i < result->row_count; i++)
        if (g_strcmp0(result->rows[i].name, name) == 0)
            return totals_get_bytes(&result->rows[i].totals);
    return 0;
}

static void write_totals(const top_state_t *top, writer_t *out, writer_name_t key,
                         const traffic_result_t *current, const traffic_result_t *previous, size_t limit)
{
    for (const traffic_row_t *row = current->rows; limit > 0 && row < current->rows + current->row_count;
         row++) {
        if (!row->name || row->is_other)
            continue;
        int64_t bytes = totals_get_bytes(&row->totals);
        double bit_rate = 8 * compute_rate(top, bytes, find_bytes(previous, row->name));
        double share = divide_or_zero((double)bytes, (double)totals_get_bytes(&current->sum));
        const writer_field_t cells[] = {
            { key, value_from_text(row->name) },
            { { "bits_per_second", top->is_live ? "RATE" : nullptr },
              value_make_optional(has_rates(top), value_from_bitrate(bit_rate)) },
            { { "flows", "FLOWS" }, value_from_count(row->totals.flows) },
            { { "bytes", "BYTES" }, value_from_bytes(bytes) },
            { { "share", "PERCENT" }, value_from_fraction(share) },
            { { nullptr, "" }, value_make_bar(share) },
        };
        WRITER_WRITE_ROW(out, cells);
        limit--;
    }
}

static void write_classes(const top_state_t *top, writer_t *out, size_t limit)
{
    formatted_text_t title =
        format_text("Classes since %s", value_format(value_from_time(top->since_ns)).text);
    writer_open_section(out, SECTION_TABLE, "classes", top->is_live ? title.text : "Classes in the database");
    write_totals(top, out, (writer_name_t){ "class", "CLASS" }, &top->snapshots->classes,
                 &get_oldest_snapshot(top)->classes, limit);
    if (top->snapshots->classes.row_count == 0)
        writer_print_line(out, TEXT_STYLE_PLAIN, "No flows yet.");
    writer_close_section(out);
}

static void write_services(const top_state_t *top, writer_t *out, size_t limit)
{
    const traffic_result_t *services = &top->snapshots->services;
    if (writer_is_human_readable(out) &&
        (int64_t)find_bytes(services, nullptr) == totals_get_bytes(&services->sum))
        return;
    writer_open_section(out, SECTION_TABLE, "services", "Top services");
    write_totals(top, out, (writer_name_t){ "service", "SERVICE" }, services,
                 &get_oldest_snapshot(top)->services, limit);
    writer_close_section(out);
}

static void write_flows(const top_state_t *top, writer_t *out, size_t limit)
{
    const GArray *flows = top->snapshots->flows;
    const char *title = top->only_newest ? "Largest of the newest flows" : "Largest flows";
    writer_open_section(out, SECTION_TABLE, "flows", top->is_live ? "Busiest flows" : title);
    for (size_t i = 0; i < MIN(flows->len, limit); i++) {
        const top_flow_t *entry = &g_array_index(flows, top_flow_t, i);
        formatted_text_t client = flow_format_side(&entry->flow, SIDE_CLIENT),
                         server = flow_format_side(&entry->flow, SIDE_SERVER);
        formatted_text_t proto = flow_format_protocol(entry->flow.proto);
        const writer_field_t cells[] = {
            { { "id", "ID" }, value_from_integer(entry->id) },
            { { "label", "CLASS" }, value_from_text(entry->predicted_class) },
            { { "bits_per_second", top->is_live ? "RATE" : nullptr },
              value_make_optional(has_rates(top), value_from_bitrate(entry->bit_rate)) },
            { { "bytes", "BYTES" }, value_from_bytes(entry->bytes) },
            { { "service", "SERVICE" }, value_from_text(entry->service) },
            { { "server", "SERVER" }, value_from_text(server.text) },
            { { "client", "CLIENT" }, value_from_text(client.text) },
            { { "protocol", "PROTO" }, value_from_text(proto.text) },
            { { "server_name", "NAME" }, value_from_text(entry->flow.server_name) },
        };
        WRITER_WRITE_ROW(out, cells);
    }
    writer_close_section(out);
}

static void write_view(const top_state_t *top, writer_t *out, size_t class_limit, size_t flow_limit)
{
    writer_open_section(out, SECTION_OBJECT, nullptr, nullptr);
    if (top->is_live)
        write_link_stats(top, out);
    write_classes(top, out, class_limit);
    write_services(top, out, MIN(class_limit, PRINTED_SERVICES));
    write_flows(top, out, flow_limit);
    writer_close_section(out);
}

static int run_interactive(top_state_t *top, int64_t interval_ns)
{
    bool paused = false;
    int ret = NTC_OK;
    for (screen_event_t event = SCREEN_RESIZED; ret == NTC_OK && event != SCREEN_QUIT;) {
        size_t rows = MAX(screen_get_row_count(), RESERVED_SCREEN_ROWS + 2) - RESERVED_SCREEN_ROWS;
        writer_t *out = screen_begin_frame();
        write_view(top, out, MAX(rows / 3, 1), rows);
        screen_end_frame(out, paused ? " Paused   space: resume   q: quit " : " space: pause   q: quit ");
        event = screen_wait_for_event(interval_ns);
        paused ^= event == SCREEN_PAUSE;
        if (event == SCREEN_TIMEOUT && !paused)
            ret = collect_snapshot(top);
    }
    screen_close();
    return ret;
}

static int print_views(top_state_t *top, int64_t interval_ns, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        if (top->is_live || i > 0) {
            context_flush_and_sleep(top->context, interval_ns);
            int ret = collect_snapshot(top);
            if (ret != NTC_OK)
                return ret;
        }
        write_view(top, top->context->out, SIZE_MAX, PRINTED_FLOWS);
    }
    return NTC_OK;
}

int command_run_top(command_context_t *context)
{
    int64_t interval_ns = 2 * NS_PER_S, count = 0, since_ns = clock_get_realtime_ns() - MIN_TOTALS_WINDOW_NS;
    int ret = context_parse_integer(context, OPTION_COUNT, 1, INT32_MAX, &count);
    if (ret == NTC_OK)
        ret = context_parse_duration(context, OPTION_INTERVAL, &interval_ns);
    if (ret != NTC_OK)
        return ret;
    if (interval_ns < NS_PER_MS || interval_ns > 3600 * NS_PER_S)
        return ntc_fail(context->err, NTC_EUSAGE, "--interval must be from 1ms to 1h");
    top_state_t top = { .context = context, .since_ns = since_ns - since_ns % (3600 * NS_PER_S) };
    ret = collect_snapshot(&top);
    if (ret == NTC_OK && !count && writer_is_human_readable(context->out) && screen_open())
        ret = run_interactive(&top, interval_ns);
    else if (ret == NTC_OK)
        ret = print_views(&top, interval_ns, MAX(count, 1));
    for (size_t i = 0; i < SNAPSHOT_COUNT; i++)
        clear_snapshot(&top.snapshots[i]);
    return ret;
}
