#include "store/catalog/events.h"

#include "store/db/columns.h"
#include "store/read/cursor.h"
#include "store/write/relabel.h"

/* Probes that were answered end sooner than those that were not, so they may precede the detector's evidence.
 */
static constexpr int64_t BACKFILL_LOOKBACK_NS = 120 * NS_PER_S;

int db_get_last_event_and_row_id(db_t *db, int64_t *event_id, int64_t *row_id, ntc_error_t *err)
{
    *event_id = sql_query_integer(db, "SELECT seq FROM sqlite_sequence WHERE name = 'event'", "");
    *row_id = sql_query_integer(db, "SELECT last_id FROM store_state", "");
    return sql_pop_error(db, err);
}

/** Labels the stored rows of an event and merges them into *summary and *last_row_id. Returns the number that
 * the detector will not count itself. */
static int64_t backfill_rows(db_t *db, const event_t *event, const backfill_options_t *options,
                             event_summary_t *summary, int64_t *last_row_id)
{
    char key_address[ADDR_TEXT_SIZE];
    addr_format(summary->kind == EVENT_FLOOD ? &summary->server : &summary->client, key_address);
    flow_filter_t filter = { .has_since = true,
                             .since_ns = summary->first_ns - BACKFILL_LOOKBACK_NS,
                             .has_until = true,
                             .until_ns = summary->last_ns + event_get_margin_ns(summary->kind),
                             .after_id = options->after_id };
    ntc_error_t err;
    if (operand_list_parse_hosts(key_address, &filter.hosts, &err) != NTC_OK)
        sql_set_error(db, NTC_EFAILED, "%s", err.text);
    g_autoptr(row_cursor_t) cursor = row_cursor_new(db, &filter, CURSOR_PACKET_SUMMARIES);
    g_autoptr(sqlite3_stmt) update = relabel_prepare(db);
    int64_t count = 0;
    for (const flow_record_t *stored; (stored = row_cursor_next(cursor));) {
        contact_t contact = contact_from_flow(&stored->flow);
        if (stored->label_source == LABEL_SOURCE_DETECTOR || stored->label_source == LABEL_SOURCE_RULE ||
            !event_matches(event, &contact))
            continue;
        if (options->on_row)
            options->on_row(stored, options->context, &err);
        flow_record_t updated = *stored;
        record_set_base_label(&updated, CLASS_ATTACK, LABEL_SOURCE_DETECTOR);
        relabel_row(db, update, stored, &updated);
        event_merge_contact(summary, &contact);
        summary->first_ns = MIN(summary->first_ns, stored->flow.first_ns);
        summary->last_ns = MAX(summary->last_ns, stored->flow.last_ns);
        *last_row_id = MAX(*last_row_id, stored->id);
        count += stored->flow.end_reason != FLOW_OPEN || !event_counts_final_record(summary->kind, &contact);
    }
    return count;
}

int db_store_event(db_t *db, const event_t *event, const backfill_options_t *options, ntc_error_t *err)
{
    event_summary_t summary = event->summary;
    int64_t last_row_id = event->last_row_id;
    int64_t backfilled_count =
        event->needs_backfill ? backfill_rows(db, event, options, &summary, &last_row_id) : 0;
    char client[ADDR_TEXT_SIZE], server[ADDR_TEXT_SIZE];
    addr_format(&summary.client, client);
    addr_format(&summary.server, server);
    sql_execute(
        db,
        "INSERT INTO event(id, kind, first_seen, last_seen, client_ip, server_ip, server_port, proto,"
        " observed_flows, backfilled_flows, evidence, last_row_id) VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT DO UPDATE SET"
        " first_seen = min(first_seen, excluded.first_seen), last_seen = max(last_seen, excluded.last_seen),"
        " client_ip = iif(client_ip = excluded.client_ip, client_ip, NULL),"
        " server_ip = iif(server_ip = excluded.server_ip, server_ip, NULL),"
        " server_port = iif(server_port = excluded.server_port, server_port, NULL),"
        " proto = iif(proto = excluded.proto, proto, NULL),"
        " observed_flows = max(observed_flows, excluded.observed_flows),"
        " backfilled_flows = backfilled_flows + excluded.backfilled_flows,"
        " last_row_id = max(last_row_id, excluded.last_row_id)",
        "iiddttooiiti", summary.id, (int64_t)summary.kind, clock_ns_to_seconds(summary.first_ns),
        clock_ns_to_seconds(summary.last_ns), summary.has_client ? client : nullptr,
        summary.has_server ? server : nullptr, summary.has_port ? &(int64_t){ summary.port } : nullptr,
        summary.has_proto ? &(int64_t){ summary.proto } : nullptr, (int64_t)summary.flow_count,
        backfilled_count, summary.evidence, last_row_id);
    return sql_pop_error(db, err);
}

static bool read_address(sqlite3_stmt *query, int column, addr_t *addr)
{
    const char *text = (const char *)sqlite3_column_text(query, column);
    return text && addr_parse(text, addr);
}

static event_summary_t read_event(sqlite3_stmt *query)
{
    event_summary_t summary = { .id = sqlite3_column_int64(query, 0),
                                .kind = sqlite3_column_int(query, 1),
                                .first_ns = column_decode_time(sqlite3_column_double(query, 2)),
                                .last_ns = column_decode_time(sqlite3_column_double(query, 3)),
                                .has_port = sqlite3_column_type(query, 6) != SQLITE_NULL,
                                .has_proto = sqlite3_column_type(query, 7) != SQLITE_NULL,
                                .port = sqlite3_column_int(query, 6),
                                .proto = sqlite3_column_int(query, 7),
                                .flow_count = sqlite3_column_int64(query, 8) };
    summary.has_client = read_address(query, 4, &summary.client);
    summary.has_server = read_address(query, 5, &summary.server);
    g_strlcpy(summary.evidence, (const char *)sqlite3_column_text(query, 9) ?: "", sizeof(summary.evidence));
    return summary;
}

int db_list_events(db_t *db, const event_query_t *query, GArray **out, ntc_error_t *err)
{
    const flow_t *flow = query->flow;
    char addresses[SIDE_COUNT][ADDR_TEXT_SIZE];
    for (side_t side = 0; flow && side < SIDE_COUNT; side++)
        addr_format(&flow->addr[side], addresses[side]);
    int64_t margin_ns =
        event_get_margin_ns(EVENT_FLOOD); /* Only a flood's flows may lie outside its times. */
    double since = flow               ? clock_ns_to_seconds(flow->first_ns - margin_ns)
                   : query->has_since ? clock_ns_to_seconds(query->since_ns)
                                      : -1e300;
    double until = flow               ? clock_ns_to_seconds(flow->last_ns + margin_ns)
                   : query->has_until ? clock_ns_to_seconds(query->until_ns)
                                      : 1e300;
    g_autoptr(sqlite3_stmt) rows = sql_prepare(
        db,
        "SELECT * FROM (SELECT id, kind, first_seen, last_seen, client_ip, server_ip, server_port, proto,"
        " observed_flows + backfilled_flows, evidence FROM event"
        " WHERE id > ?1 AND last_seen >= ?2 AND first_seen <= ?3 AND kind BETWEEN 0 AND ?4"
        " AND (?5 IS NULL OR iif(kind = ?7, server_ip, client_ip) IN (?5, ?6))"
        " ORDER BY id DESC LIMIT ?8) ORDER BY id",
        "iddittii", query->after_id, since, until, (int64_t)EVENT_KIND_COUNT - 1,
        flow ? addresses[SIDE_CLIENT] : nullptr, flow ? addresses[SIDE_SERVER] : nullptr,
        (int64_t)EVENT_FLOOD, query->tail_count ? (int64_t)query->tail_count : -1);
    GArray *events = g_array_new(false, false, sizeof(event_summary_t));
    while (sql_step(db, rows)) {
        event_summary_t summary = read_event(rows);
        g_array_append_val(events, summary);
    }
    return sql_return_array(db, events, out, err);
}

int db_count_events(db_t *db, uint64_t counts[EVENT_KIND_COUNT], ntc_error_t *err)
{
    for (event_kind_t kind = 0; kind < EVENT_KIND_COUNT; kind++)
        counts[kind] = sql_query_integer(db, "SELECT count(*) FROM event WHERE kind = ?", "i", (int64_t)kind);
    return sql_pop_error(db, err);
}

void events_define_view(GString *sql)
{
    g_string_append(sql, "SELECT id, CASE kind");
    for (event_kind_t kind = 0; kind < EVENT_KIND_COUNT; kind++)
        g_string_append_printf(sql, " WHEN %d THEN '%s'", kind, event_get_kind_name(kind));
    g_string_append(sql, " END AS kind,\n first_seen, last_seen, client_ip, server_ip, server_port, proto,\n"
                         " observed_flows + backfilled_flows AS flows, evidence FROM event");
}

void events_delete_expired(db_t *db, int64_t last_deleted_id)
{
    sql_execute(db,
                "DELETE FROM event WHERE last_row_id <= ?"
                " AND NOT EXISTS (SELECT 1 FROM flow_row WHERE flow_row.id = last_row_id)",
                "i", last_deleted_id);
}
