/* A period is read from the coarsest source that can answer the query: days, hours, the rollup by class and
 * minute, and last the flow rows. */
#include "store/read/traffic.h"

#include "store/db/symbols.h"
#include "store/read/cursor.h"
#include "store/totals/hourly.h"

enum {
    /* In a long period, an incomplete first or last hour with more flows than this is read whole from the
     * hourly totals. */
    LONG_PERIOD_S = 12 * HOUR_S,
    MAX_EDGE_FLOWS = 20000,
    MAX_EXACT_FLOWS = 100000 /* Up to this many flow rows are read to replace the key "other". */
};

/* The dimension of an entry in the table of groups. */
enum {
    GROUP_NAMED,
    GROUP_UNNAMED,
    GROUP_OTHER
};

static const struct {
    const char *name;
    dimension_t dimensions[2];
} groupings[TRAFFIC_GROUPING_COUNT] = {
    [TRAFFIC_BY_CLASS] = { "class", { DIMENSION_CLASS } },
    [TRAFFIC_BY_APPLICATION] = { "application", { DIMENSION_CLASS } },
    [TRAFFIC_BY_DIRECTION] = { "direction", { DIMENSION_CLASS } },
    [TRAFFIC_BY_SERVICE] = { "service", { DIMENSION_SERVICE } },
    [TRAFFIC_BY_DOMAIN] = { "domain", { DIMENSION_DOMAIN } },
    [TRAFFIC_BY_CLIENT] = { "client", { DIMENSION_LOCAL_CLIENT, DIMENSION_REMOTE_CLIENT } },
    [TRAFFIC_BY_SERVER] = { "server", { DIMENSION_LOCAL_SERVER, DIMENSION_REMOTE_SERVER } },
    [TRAFFIC_BY_HOST] = { "host", { DIMENSION_LOCAL_CLIENT, DIMENSION_LOCAL_SERVER } },
};

typedef struct {
    db_t *db;
    const traffic_query_t *query;
    flow_filter_t conditions; /* The query's, without the time bounds. */
    totals_table_t *groups;
    const char *direction_names[CLASS_KEY_DIRECTION_MASK + 1];
    bool has_other;
} traffic_reader_t;

const char *traffic_get_grouping_name(traffic_grouping_t grouping)
{
    return groupings[grouping].name;
}

static void add_to_group(traffic_reader_t *reader, int kind, const char *name, int64_t time_s,
                         const totals_t *totals)
{
    int64_t interval_s = reader->query->interval_ns / NS_PER_S;
    totals_table_add(reader->groups, kind, interval_s ? period_get_start(time_s, interval_s) : 0, name,
                     strlen(name), totals);
}

static void add_to_name(traffic_reader_t *reader, const char *name, int64_t time_s, const totals_t *totals)
{
    add_to_group(reader, name && *name ? GROUP_NAMED : GROUP_UNNAMED, name ?: "", time_s, totals);
}

static void add_host(traffic_reader_t *reader, const flow_record_t *record, side_t side,
                     const minute_iterator_t *minute)
{
    char address[ADDR_TEXT_SIZE];
    addr_format(&record->flow.addr[side], address);
    totals_t totals = side == SIDE_CLIENT ? minute->totals : totals_swap_sides(&minute->totals);
    add_to_name(reader, address, minute->start_s, &totals);
}

static void add_minute(traffic_reader_t *reader, const flow_record_t *record, const minute_iterator_t *minute)
{
    traffic_grouping_t group_by = reader->query->group_by;
    totals_t totals = hourly_orient_totals(record, &minute->totals);
    switch (group_by) {
    case TRAFFIC_BY_CLASS:
        add_to_name(reader, record->predicted_class, minute->start_s, &totals);
        break;
    case TRAFFIC_BY_APPLICATION:
        add_to_name(reader, record->application, minute->start_s, &totals);
        break;
    case TRAFFIC_BY_DIRECTION:
        add_to_name(reader, reader->direction_names[record->direction], minute->start_s, &totals);
        break;
    case TRAFFIC_BY_SERVICE:
        add_to_name(reader, record->service, minute->start_s, &totals);
        break;
    case TRAFFIC_BY_DOMAIN:
        if (record->flow.server_name)
            add_to_name(reader, hourly_get_domain(record->flow.server_name), minute->start_s, &totals);
        break;
    case TRAFFIC_BY_HOST:
        for (side_t side = 0; side < SIDE_COUNT; side++)
            if (direction_is_local(record->direction, side))
                add_host(reader, record, side, minute);
        break;
    default:
        add_host(reader, record, group_by == TRAFFIC_BY_CLIENT ? SIDE_CLIENT : SIDE_SERVER, minute);
    }
}

/* Counts are stored by the minute, so shorter intervals divide them evenly over the flow's part of it. */
static void add_fractions_of_minute(traffic_reader_t *reader, const flow_record_t *record,
                                    const minute_iterator_t *minute)
{
    int64_t first_s =
        CLAMP(record->flow.first_ns / NS_PER_S, minute->start_s, minute->start_s + MINUTE_S - 1);
    int64_t last_s = CLAMP(record->flow.last_ns / NS_PER_S, first_s, minute->start_s + MINUTE_S - 1);
    totals_t remainder = minute->totals;
    for (int64_t time_s = first_s; time_s <= last_s; time_s++) {
        int64_t divisor = last_s - time_s + 1;
        totals_t part = { remainder.flows / divisor, remainder.packets / divisor,
                          remainder.sent_bytes / divisor, remainder.received_bytes / divisor };
        add_minute(reader, record, &(minute_iterator_t){ .start_s = time_s, .totals = part });
        totals_add(&remainder,
                   &(totals_t){ -part.flows, -part.packets, -part.sent_bytes, -part.received_bytes });
    }
}

static bool has_whole_minutes(const traffic_query_t *query)
{
    return query->interval_ns % (MINUTE_S * NS_PER_S) == 0;
}

static void add_cursor_rows(traffic_reader_t *reader, row_cursor_t *cursor, time_range_t range)
{
    for (const flow_record_t *record; (record = row_cursor_next(cursor));)
        for (minute_iterator_t minute = minute_iterator_make(record); minute_iterator_advance(&minute);)
            if (time_range_contains(range, minute.start_s))
                (has_whole_minutes(reader->query) ? add_minute : add_fractions_of_minute)(reader, record,
                                                                                          &minute);
}

static void add_flow_rows(traffic_reader_t *reader, time_range_t range)
{
    flow_filter_t filter = reader->conditions;
    time_range_apply(range, &filter);
    g_autoptr(row_cursor_t) cursor = row_cursor_new(reader->db, &filter, 0);
    add_cursor_rows(reader, cursor, range);
}

/** Adds the rows that a table of totals lacks: up to unsummarized_id, after summed_id, and the open ones. */
static void add_unaggregated_rows(traffic_reader_t *reader, time_range_t range, int64_t unsummarized_id)
{
    int64_t summed_id = sql_query_integer(reader->db, "SELECT summed_id FROM store_state", "");
    flow_filter_t filter = reader->conditions;
    g_autoptr(row_cursor_t) cursor = row_cursor_new(reader->db, &filter, 0);
    row_cursor_seek(cursor, 1, unsummarized_id);
    add_cursor_rows(reader, cursor, range);
    row_cursor_seek(cursor, summed_id + 1, INT64_MAX);
    add_cursor_rows(reader, cursor, range);
    filter.only_open = true;
    g_autoptr(row_cursor_t) open_cursor = row_cursor_new(reader->db, &filter, 0);
    row_cursor_seek(open_cursor, unsummarized_id + 1, summed_id);
    add_cursor_rows(reader, open_cursor, range);
}

static bool can_use_class_rollup(const traffic_reader_t *reader)
{
    return reader->query->group_by == TRAFFIC_BY_CLASS && reader->query->omits_sides &&
           has_whole_minutes(reader->query) && filter_count_conditions(&reader->conditions) == 0;
}

/** Adds the stored flows, at a resolution of one minute. */
static void add_minutes(traffic_reader_t *reader, time_range_t range)
{
    if (range.start_s >= range.end_s)
        return;
    if (!can_use_class_rollup(reader)) {
        add_flow_rows(reader, range);
        return;
    }
    g_autoptr(sqlite3_stmt) query = sql_prepare(
        reader->db,
        "SELECT period, key, flows, packets, bytes, 0 FROM label_sum WHERE period >= ? AND period < ?", "ii",
        range.start_s, range.end_s);
    while (sql_step(reader->db, query)) {
        totals_t totals = hourly_read_totals(query, 2);
        add_to_name(reader, db_get_symbol(reader->db, sqlite3_column_int64(query, 1)),
                    sqlite3_column_int64(query, 0), &totals);
    }
    add_unaggregated_rows(reader, range, 0);
}

static bool matches_name(const char *operand, const char *name)
{
    return !operand || (name && g_ascii_strcasecmp(operand, name) == 0);
}

static void add_class_key(traffic_reader_t *reader, int64_t key, int64_t time_s, const totals_t *totals)
{
    const char *names[] = {
        [TRAFFIC_BY_CLASS] = db_get_symbol(reader->db, key >> CLASS_KEY_CLASS_SHIFT),
        [TRAFFIC_BY_APPLICATION] =
            db_get_symbol(reader->db, key >> CLASS_KEY_APPLICATION_SHIFT & CLASS_KEY_APPLICATION_MASK),
        [TRAFFIC_BY_DIRECTION] = reader->direction_names[key & CLASS_KEY_DIRECTION_MASK],
    };
    if (matches_name(reader->conditions.predicted_class, names[TRAFFIC_BY_CLASS]) &&
        matches_name(reader->conditions.application, names[TRAFFIC_BY_APPLICATION]))
        add_to_name(reader, names[reader->query->group_by], time_s, totals);
}

static void add_period_row(traffic_reader_t *reader, dimension_t dimension, sqlite3_stmt *query)
{
    int64_t time_s = sqlite3_column_int64(query, 0);
    sqlite3_value *key = sqlite3_column_value(query, 1);
    totals_t totals = hourly_read_totals(query, 2);
    if (dimension == DIMENSION_CLASS) {
        add_class_key(reader, sqlite3_value_int64(key), time_s, &totals);
    } else if (sqlite3_value_type(key) != SQLITE_TEXT) {
        reader->has_other = true;
        if (!reader->conditions.service)
            add_to_group(reader, GROUP_OTHER, OTHER_KEY_NAME, time_s, &totals);
    } else {
        const char *name = (const char *)sqlite3_value_text(key);
        if (matches_name(reader->conditions.service, name))
            add_to_name(reader, name, time_s, &totals);
    }
}

static sqlite3_stmt *select_periods(db_t *db, dimension_t dimension, int64_t length_s, time_range_t range)
{
    return sql_prepare(db,
                       "SELECT period, key, flows, packets, sent_bytes, received_bytes FROM period_total"
                       " WHERE dimension = ? AND length = ? AND period >= ? AND period < ? ORDER BY period",
                       "iiii", (int64_t)dimension, length_s, range.start_s, range.end_s);
}

static void add_hours(traffic_reader_t *reader, dimension_t dimension, time_range_t range)
{
    if (range.start_s >= range.end_s)
        return;
    g_autoptr(sqlite3_stmt) hours = select_periods(reader->db, dimension, HOUR_S, range);
    while (sql_step(reader->db, hours))
        add_period_row(reader, dimension, hours);
}

static void add_days_and_hours(traffic_reader_t *reader, dimension_t dimension, time_range_t range)
{
    time_range_t whole_days = { period_round_up(range.start_s, DAY_S), period_get_start(range.end_s, DAY_S) };
    /* A day keeps fewer keys than its hours together, so they answer short periods and single services. */
    if (reader->query->interval_ns % (DAY_S * NS_PER_S) != 0 ||
        whole_days.end_s - whole_days.start_s <= DAY_S || reader->conditions.service)
        whole_days = (time_range_t){};
    g_autoptr(sqlite3_stmt) days = select_periods(reader->db, dimension, DAY_S, whole_days);
    while (sql_step(reader->db, days)) {
        int64_t day_s = sqlite3_column_int64(days, 0);
        add_hours(reader, dimension, (time_range_t){ range.start_s, day_s });
        range.start_s = MIN(day_s, TIME_RANGE_ALL.end_s) + DAY_S;
        add_period_row(reader, dimension, days);
    }
    add_hours(reader, dimension, range);
}

static bool can_use_hours(const traffic_reader_t *reader)
{
    const traffic_query_t *query = reader->query;
    flow_filter_t remaining = reader->conditions;
    if (groupings[query->group_by].dimensions[0] == DIMENSION_CLASS)
        remaining.predicted_class = remaining.application = nullptr;
    if (query->group_by == TRAFFIC_BY_SERVICE)
        remaining.service = nullptr;
    return !query->only_stored && query->interval_ns % (HOUR_S * NS_PER_S) == 0 &&
           filter_count_conditions(&remaining) == 0;
}

static bool has_deleted_flows(db_t *db, time_range_t range)
{
    return sql_query_integer(db, "SELECT 1 FROM pruned_hour WHERE period >= ? AND period < ?", "ii",
                             period_get_start(range.start_s, HOUR_S), range.end_s);
}

/** Stops counting above `limit`. */
static bool has_more_flows(db_t *db, time_range_t range, int64_t limit)
{
    return sql_query_integer(db,
                             "SELECT 1 FROM flow_row WHERE last_seen >= ? AND last_seen < ? LIMIT 1 OFFSET ?",
                             "iii", range.start_s, range.end_s, limit);
}

/** Whether the part of an hour in `edge` must be replaced with the whole hour. */
static bool must_widen_edge(const traffic_reader_t *reader, time_range_t range, time_range_t edge)
{
    if (edge.start_s >= edge.end_s)
        return false;
    return has_deleted_flows(reader->db, edge) ||
           (range.end_s - range.start_s >= LONG_PERIOD_S && has_more_flows(reader->db, edge, MAX_EDGE_FLOWS));
}

static time_range_t get_whole_hours(time_range_t range)
{
    return (time_range_t){ period_round_up(range.start_s, HOUR_S), period_get_start(range.end_s, HOUR_S) };
}

static time_range_t widen_range(const traffic_reader_t *reader, time_range_t range)
{
    time_range_t hours = get_whole_hours(range), widened = range;
    if (must_widen_edge(reader, range, (time_range_t){ range.start_s, hours.start_s }))
        widened.start_s = period_get_start(range.start_s, HOUR_S);
    if (must_widen_edge(reader, range, (time_range_t){ hours.end_s, range.end_s }))
        widened.end_s = period_round_up(range.end_s, HOUR_S);
    return widened;
}

static void add_from_totals(traffic_reader_t *reader, time_range_t range)
{
    time_range_t hours = get_whole_hours(range);
    if (hours.start_s >= hours.end_s) {
        add_minutes(reader, range);
        return;
    }
    add_minutes(reader, (time_range_t){ range.start_s, hours.start_s });
    add_minutes(reader, (time_range_t){ hours.end_s, range.end_s });
    const dimension_t *dimensions = groupings[reader->query->group_by].dimensions;
    for (size_t i = 0; i < G_N_ELEMENTS(groupings->dimensions) && dimensions[i]; i++)
        add_days_and_hours(reader, dimensions[i], hours);
    add_unaggregated_rows(reader, hours,
                          sql_query_integer(reader->db, "SELECT unsummarized_id FROM store_state", ""));
}

static void read_groups(traffic_reader_t *reader, traffic_result_t *result)
{
    time_range_t range = time_range_from_filter(&reader->query->filter);
    bool uses_hours = can_use_hours(reader);
    if (uses_hours)
        range = widen_range(reader, range);
    result->since_ns = range.start_s * NS_PER_S;
    result->until_ns = range.end_s * NS_PER_S;
    result->has_deleted_flows = has_deleted_flows(reader->db, range);
    result->lacks_deleted_flows =
        result->has_deleted_flows && (!uses_hours || reader->query->group_by == TRAFFIC_BY_DOMAIN);
    if (uses_hours) {
        add_from_totals(reader, range);
        if (!reader->has_other || reader->query->omits_small_keys || result->has_deleted_flows ||
            has_more_flows(reader->db, range, MAX_EXACT_FLOWS))
            return;
        totals_table_clear(reader->groups);
    }
    add_minutes(reader, range);
}

static int compare_rows(const void *a, const void *b)
{
    const traffic_row_t *x = a, *y = b;
    if (x->time_ns != y->time_ns)
        return x->time_ns < y->time_ns ? -1 : 1;
    if (x->is_other != y->is_other)
        return x->is_other - y->is_other;
    if (totals_get_bytes(&x->totals) != totals_get_bytes(&y->totals))
        return totals_get_bytes(&x->totals) < totals_get_bytes(&y->totals) ? 1 : -1;
    return g_strcmp0(x->name, y->name);
}

/* With a limit, rows that sort after the last of the best so far are skipped, which avoids a full sort. */
static void build_rows(traffic_result_t *result, size_t limit)
{
    size_t group_count = totals_table_count_entries(result->storage), count = 0;
    limit = limit ? MIN(limit, group_count) : group_count;
    traffic_row_t *rows = result->rows = g_new(traffic_row_t, MIN(2 * limit, group_count) + 1);
    bool has_cutoff = false;
    for (const totals_entry_t *group = nullptr; (group = totals_table_get_next(result->storage, group));) {
        totals_add(&result->sum, &group->totals);
        traffic_row_t row = { group->dimension == GROUP_UNNAMED ? nullptr : group->key,
                              group->dimension == GROUP_OTHER, group->period_s * NS_PER_S, group->totals };
        if (!has_cutoff || compare_rows(&row, &rows[limit - 1]) < 0)
            rows[count++] = row;
        if (count == 2 * limit) {
            qsort(rows, count, sizeof(*rows), compare_rows);
            count = limit;
            has_cutoff = true;
        }
    }
    qsort(rows, count, sizeof(*rows), compare_rows);
    result->row_count = MIN(count, limit);
}

int db_query_traffic(db_t *db, const traffic_query_t *query, traffic_result_t *out, ntc_error_t *err)
{
    traffic_result_clear(out);
    out->storage = totals_table_new();
    traffic_reader_t reader = { db, query, query->filter, out->storage };
    reader.conditions.has_since = reader.conditions.has_until = false;
    for (size_t i = 0; i < G_N_ELEMENTS(reader.direction_names); i++)
        reader.direction_names[i] = direction_get_name(i);
    sql_begin_read(db);
    read_groups(&reader, out);
    build_rows(out, query->limit);
    return sql_end_read(db, NTC_OK, err);
}

void traffic_result_clear(traffic_result_t *result)
{
    g_free(result->rows);
    g_clear_pointer(&result->storage, totals_table_free);
    *result = (traffic_result_t){};
}

int db_get_traffic_period(db_t *db, int64_t *first_ns, int64_t *last_ns, ntc_error_t *err)
{
    /* The rollup has the first minute of long flows; the rows that it lacks are few. */
    g_autoptr(sqlite3_stmt) query = sql_prepare(
        db,
        "SELECT min(first), max(last) FROM ("
        "SELECT (SELECT min(last_seen) FROM flow_row) AS first, (SELECT max(last_seen) FROM flow_row) AS last"
        " UNION ALL SELECT min(period), NULL FROM label_sum"
        " UNION ALL SELECT min(first_seen), NULL FROM flow_row WHERE id > (SELECT summed_id FROM store_state)"
        " UNION ALL SELECT min(first_seen), NULL FROM flow_row INDEXED BY flow_row_open WHERE end_reason IS "
        "NULL"
        " UNION ALL SELECT min(period), max(period) + ? - 1 FROM pruned_hour)",
        "i", (int64_t)HOUR_S);
    bool has_traffic = sql_step(db, query) && sqlite3_column_type(query, 0) != SQLITE_NULL;
    *first_ns = has_traffic ? column_decode_time(sqlite3_column_double(query, 0)) : 1;
    *last_ns = has_traffic ? column_decode_time(sqlite3_column_double(query, 1)) : 0;
    return sql_pop_error(db, err);
}
