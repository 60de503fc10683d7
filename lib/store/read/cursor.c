#include "store/read/cursor.h"

#include <inttypes.h>

#include "store/catalog/label_resolver.h"
#include "store/db/columns.h"
#include "store/db/packet_summary_codec.h"
#include "store/read/row_index_scan.h"
#include "taxonomy/class_name.h"

struct row_cursor {
    db_t *db;
    flow_filter_t filter;
    bool needs_matching;
    unsigned options;
    int64_t first_id, last_id;
    sqlite3_stmt *range_query, *list_query; /* Over a range of ids, and over a JSON array of them. */
    sqlite3_stmt *query;                    /* The one that is running, or nullptr between segments. */
    row_index_scan_t *index_scan;           /* nullptr if the row index is not used. */
    const record_field_t *fields[RECORD_MAX_FIELDS]; /* By result column; the packet summaries follow them. */
    int field_count;
    bool is_finished;
    label_resolver_t *label_resolver;
    GArray *packet_summaries;
    flow_record_t record;
};

/* SQL compares times as doubles with this tolerance; filter_matches then compares them exactly. */
static constexpr double TIME_TOLERANCE_S = 1e-5;

static double get_min_last_seen(const row_cursor_t *cursor)
{
    return cursor->filter.has_since ? clock_ns_to_seconds(cursor->filter.since_ns) - TIME_TOLERANCE_S
                                    : -1e300;
}

static double get_max_last_seen(const row_cursor_t *cursor)
{
    if (!cursor->filter.has_until)
        return 1e300;
    int64_t max_duration_s = sql_query_integer(cursor->db, "SELECT longest_flow + 1 FROM store_state", "");
    return clock_ns_to_seconds(cursor->filter.until_ns) + (double)max_duration_s + TIME_TOLERANCE_S;
}

/** Whether the time bounds cover under 90% of the stored period, so that the index on last_seen beats a scan.
 */
static bool are_time_bounds_selective(const row_cursor_t *cursor)
{
    if (cursor->filter.only_open || !(cursor->filter.has_since || cursor->filter.has_until))
        return false;
    return sql_query_integer(
        cursor->db,
        "SELECT min(?2, high) - max(?1, low) < (high - low) * 0.9 FROM (SELECT"
        " (SELECT min(last_seen) FROM flow_row) AS low, (SELECT max(last_seen) FROM flow_row) AS high)",
        "dd", get_min_last_seen(cursor), get_max_last_seen(cursor));
}

static void find_id_range(row_cursor_t *cursor, bool use_time_index)
{
    g_autoptr(sqlite3_stmt) range =
        use_time_index
            ? sql_prepare(cursor->db, "SELECT min(id), max(id) FROM flow_row WHERE last_seen BETWEEN ? AND ?",
                          "dd", get_min_last_seen(cursor), get_max_last_seen(cursor))
            : sql_prepare(cursor->db, "SELECT (SELECT min(id) FROM flow_row), (SELECT max(id) FROM flow_row)",
                          "");
    bool found = sql_step(cursor->db, range);
    int64_t after_id = CLAMP(cursor->filter.after_id, 0, INT64_MAX - 1);
    cursor->first_id = MAX(found ? sqlite3_column_int64(range, 0) : 0, after_id + 1);
    cursor->last_id = found ? sqlite3_column_int64(range, 1) : 0;
}

static void select_fields(row_cursor_t *cursor, GString *sql)
{
    bool with_details = cursor->options & (CURSOR_DETAILS | CURSOR_PACKET_SUMMARIES);
    for (const record_field_t *field = record_fields; field < record_fields + record_field_count; field++) {
        bool is_needed = cursor->options & CURSOR_ENDPOINT_TOTALS
                             ? field->flags & FIELD_ENDPOINT_TOTALS
                             : with_details || !(field->flags & FIELD_DETAIL);
        if (field->column && is_needed) {
            g_autofree char *column = column_format_read_expression(field);
            g_string_append_printf(sql, "%s%s", cursor->field_count ? ", " : "", column);
            cursor->fields[cursor->field_count++] = field;
        }
    }
    if (cursor->options & CURSOR_PACKET_SUMMARIES)
        g_string_append(sql, ", digests");
}

/** Returns the index clause, and the WHERE with the condition that the index requires. */
static const char *get_index_sql(const row_cursor_t *cursor)
{
    const char *class_name = cursor->filter.predicted_class;
    if (cursor->filter.only_open)
        return "INDEXED BY flow_row_open WHERE";
    if (!cursor->index_scan && class_name && g_ascii_strcasecmp(class_name, CLASS_UNKNOWN) == 0)
        return "INDEXED BY flow_row_unknown WHERE label = 1 AND";
    return "NOT INDEXED WHERE";
}

static sqlite3_stmt *prepare_query(row_cursor_t *cursor, const char *id_condition)
{
    cursor->field_count = 0;
    g_autoptr(GString) sql = g_string_new("SELECT ");
    select_fields(cursor, sql);
    g_string_append_printf(sql, " FROM flow_row %s %s AND last_seen BETWEEN ?3 AND ?4", get_index_sql(cursor),
                           id_condition);
    column_append_conditions(sql, &cursor->filter);
    if (cursor->options & CURSOR_TRAINABLE)
        g_string_append_printf(sql,
                               " AND continues IS NULL AND typeof(digests) = 'blob' AND label_source IS NOT "
                               "%1$d AND base_label_source IS NOT %1$d",
                               LABEL_SOURCE_DETECTOR);
    if (cursor->options & CURSOR_NAMED)
        g_string_append_printf(
            sql, " AND message_sizes IS NOT NULL AND server_name IS NOT NULL AND service_source IN (%d, %d)",
            SERVICE_SOURCE_CATALOG, SERVICE_SOURCE_DOMAIN);
    g_string_append_printf(sql, " ORDER BY id %s", cursor->options & CURSOR_DESCENDING ? "DESC" : "");
    return sql_prepare(cursor->db, sql->str, "iidd", cursor->first_id, cursor->last_id,
                       get_min_last_seen(cursor), get_max_last_seen(cursor));
}

row_cursor_t *row_cursor_new(db_t *db, const flow_filter_t *filter, unsigned options)
{
    row_cursor_t *cursor = g_new0(row_cursor_t, 1);
    cursor->db = db;
    cursor->filter = *filter;
    cursor->needs_matching = filter_needs_matching(filter);
    cursor->options = options;
    cursor->packet_summaries = g_array_new(false, false, sizeof(packet_summary_t));
    if (options & CURSOR_GROUND_TRUTH || filter->only_unlabelled)
        cursor->label_resolver = label_resolver_new(db);
    find_id_range(cursor, are_time_bounds_selective(cursor));
    if (!filter->only_open)
        cursor->index_scan = row_index_scan_new(db, filter, options & CURSOR_DESCENDING);
    cursor->range_query = prepare_query(cursor, "id BETWEEN ?1 AND ?2");
    if (cursor->index_scan)
        cursor->list_query = prepare_query(cursor, "id IN (SELECT value FROM json_each(?1))");
    row_cursor_seek(cursor, cursor->first_id, cursor->last_id);
    return cursor;
}

void row_cursor_free(row_cursor_t *cursor)
{
    sqlite3_finalize(cursor->range_query);
    sqlite3_finalize(cursor->list_query);
    row_index_scan_free(cursor->index_scan);
    label_resolver_free(cursor->label_resolver);
    g_array_unref(cursor->packet_summaries);
    g_free(cursor);
}

void row_cursor_get_id_range(const row_cursor_t *cursor, int64_t *first_id, int64_t *last_id)
{
    *first_id = cursor->first_id;
    *last_id = cursor->last_id;
}

void row_cursor_seek(row_cursor_t *cursor, int64_t first_id, int64_t last_id)
{
    sqlite3_reset(cursor->list_query);
    sql_rebind(cursor->db, cursor->range_query, "ii", first_id, last_id);
    cursor->query = cursor->index_scan ? nullptr : cursor->range_query;
    if (cursor->index_scan)
        row_index_scan_seek(cursor->index_scan, first_id, last_id);
    cursor->is_finished = false;
}

/** Returns true if cursor->query has a row. */
static bool step_query(row_cursor_t *cursor)
{
    while (!cursor->query || !sql_step(cursor->db, cursor->query)) {
        row_segment_t segment;
        if (!cursor->index_scan || cursor->db->error_code ||
            !row_index_scan_next(cursor->index_scan, &segment))
            return false;
        cursor->query = segment.ids ? cursor->list_query : cursor->range_query;
        if (segment.ids)
            sql_rebind(cursor->db, cursor->query, "t", segment.ids);
        else
            sql_rebind(cursor->db, cursor->query, "ii", segment.first_id, segment.last_id);
    }
    return true;
}

static bool decode_packet_summaries(row_cursor_t *cursor)
{
    flow_t *flow = &cursor->record.flow;
    flow->summary_count = 0;
    memset(flow->payload_summary, 0, sizeof(flow->payload_summary));
    const uint8_t *bytes = sqlite3_column_blob(cursor->query, cursor->field_count);
    return !bytes || summary_codec_decode(bytes, sqlite3_column_bytes(cursor->query, cursor->field_count),
                                          cursor->packet_summaries, flow);
}

static bool decode_row(row_cursor_t *cursor)
{
    flow_record_t *record = &cursor->record;
    for (int column = 0; column < cursor->field_count; column++)
        if (!column_decode(cursor->db, sqlite3_column_value(cursor->query, column), cursor->fields[column],
                           record))
            return false;
    record->source = record->source ?: "";
    return record->predicted_class &&
           (!(cursor->options & CURSOR_PACKET_SUMMARIES) || decode_packet_summaries(cursor));
}

static bool is_match(const row_cursor_t *cursor)
{
    return !cursor->needs_matching || filter_matches(&cursor->filter, &cursor->record);
}

const flow_record_t *row_cursor_next(row_cursor_t *cursor)
{
    while (!cursor->is_finished && step_query(cursor)) {
        if (!decode_row(cursor)) {
            sql_set_error(cursor->db, NTC_EINPUT,
                          "%s: flow %" PRId64 " is damaged, or was written by a newer ntcd", cursor->db->path,
                          cursor->record.id);
            break;
        }
        if (cursor->label_resolver)
            label_resolver_resolve(cursor->label_resolver, &cursor->record);
        if (is_match(cursor))
            return &cursor->record;
    }
    cursor->is_finished = true;
    return nullptr;
}

int row_cursor_visit(row_cursor_t *cursor, int64_t id, flow_visit_fn *visit, void *arg, ntc_error_t *err)
{
    row_cursor_seek(cursor, id, id);
    const flow_record_t *record = row_cursor_next(cursor);
    return record ? visit(record, arg, err) : NTC_OK;
}
