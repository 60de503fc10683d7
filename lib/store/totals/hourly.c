#include "store/totals/hourly.h"

#include "store/db/symbols.h"
#include "taxonomy/domain_name.h"

static const int64_t key_limits[DIMENSION_END] = {
    [DIMENSION_CLASS] = INT32_MAX,   [DIMENSION_SERVICE] = 1000,      [DIMENSION_DOMAIN] = 1000,
    [DIMENSION_LOCAL_CLIENT] = 2000, [DIMENSION_REMOTE_CLIENT] = 250, [DIMENSION_LOCAL_SERVER] = 1000,
    [DIMENSION_REMOTE_SERVER] = 500,
};

enum {
    /* A period may exceed its key limit by 1 / SLACK_DIVISOR, so that few writes have to sort it. */
    SLACK_DIVISOR = 4,
    ROW_BYTES = 42,            /* The mean size of a row on disk. */
    MIN_DAY_SOURCE_ROWS = 1000 /* A day with fewer hourly rows is read quickly without rows of its own. */
};

#define PERIOD_CONDITION "dimension = ?1 AND length = ?2 AND period = ?3"
#define ADD_EXCLUDED_SQL                                                                               \
    " ON CONFLICT DO UPDATE SET flows = flows + excluded.flows, packets = packets + excluded.packets," \
    " sent_bytes = sent_bytes + excluded.sent_bytes, received_bytes = received_bytes + "               \
    "excluded.received_bytes"

int64_t hourly_make_class_key(db_t *db, const flow_record_t *record)
{
    return db_intern_symbol(db, record->predicted_class) << CLASS_KEY_CLASS_SHIFT |
           db_intern_symbol(db, record->application) << CLASS_KEY_APPLICATION_SHIFT | record->direction;
}

/* The pending key is the whole server name, because finding its registrable domain is slow. */
void hourly_add_domain(totals_table_t *pending, const flow_record_t *record, int64_t time_s,
                       const totals_t *totals)
{
    const char *name = record->flow.server_name;
    if (!name)
        return;
    totals_t oriented = hourly_orient_totals(record, totals);
    totals_table_add(pending, DIMENSION_DOMAIN, period_get_start(time_s, HOUR_S), name, strlen(name),
                     &oriented);
}

void hourly_add(db_t *db, totals_table_t *pending, const flow_record_t *record, int64_t time_s,
                const totals_t *totals)
{
    int64_t hour_s = period_get_start(time_s, HOUR_S), class_key = hourly_make_class_key(db, record);
    totals_t oriented = hourly_orient_totals(record, totals), of_server = totals_swap_sides(totals);
    const char *service = record->service ?: "";
    totals_table_add(pending, DIMENSION_CLASS, hour_s, &class_key, sizeof(class_key), &oriented);
    totals_table_add(pending, DIMENSION_SERVICE, hour_s, service, strlen(service), &oriented);
    totals_table_add_address(pending,
                             direction_is_local(record->direction, SIDE_CLIENT) ? DIMENSION_LOCAL_CLIENT
                                                                                : DIMENSION_REMOTE_CLIENT,
                             hour_s, &record->flow.addr[SIDE_CLIENT], totals);
    totals_table_add_address(pending,
                             direction_is_local(record->direction, SIDE_SERVER) ? DIMENSION_LOCAL_SERVER
                                                                                : DIMENSION_REMOTE_SERVER,
                             hour_s, &record->flow.addr[SIDE_SERVER], &of_server);
    hourly_add_domain(pending, record, hour_s, totals);
}

void hourly_add_flow(db_t *db, totals_table_t *pending, const flow_record_t *record, time_range_t range)
{
    for (minute_iterator_t minute = minute_iterator_make(record); minute_iterator_advance(&minute);)
        if (time_range_contains(range, minute.start_s))
            hourly_add(db, pending, record, minute.start_s, &minute.totals);
}

static int64_t count_rows(db_t *db, dimension_t dimension, int64_t length_s, time_range_t range)
{
    return sql_query_integer(
        db,
        "SELECT count(*) FROM period_total WHERE dimension = ? AND length = ? AND period >= ? AND period < ?",
        "iiii", (int64_t)dimension, length_s, range.start_s, range.end_s);
}

static int64_t count_keys(db_t *db, dimension_t dimension, int64_t length_s, int64_t period_s)
{
    return count_rows(db, dimension, length_s, (time_range_t){ period_s, period_s + 1 });
}

/* Triggers would be simpler, but they slow every insert. */
static void update_size(db_t *db, int64_t added_row_count)
{
    if (added_row_count != 0)
        sql_execute(db, "UPDATE store_state SET period_total_bytes = period_total_bytes + ?", "i",
                    added_row_count * ROW_BYTES);
}

void hourly_delete_period(db_t *db, dimension_t dimension, int64_t length_s, int64_t period_s)
{
    update_size(db, -sql_execute(db, "DELETE FROM period_total WHERE " PERIOD_CONDITION, "iii",
                                 (int64_t)dimension, length_s, period_s));
}

static void add_to_other(db_t *db, dimension_t dimension, int64_t length_s, int64_t period_s,
                         const totals_t *totals)
{
    if (dimension != DIMENSION_DOMAIN && !totals_are_zero(totals))
        sql_execute(db, "INSERT OR FAIL INTO period_total VALUES(?, ?, ?, ?, ?, ?, ?, ?)" ADD_EXCLUDED_SQL,
                    "iiiiiiii", (int64_t)dimension, length_s, period_s, (int64_t)KEY_OTHER, totals->flows,
                    totals->packets, totals->sent_bytes, totals->received_bytes);
}

void hourly_limit_keys(db_t *db, dimension_t dimension, int64_t length_s, int64_t period_s, int64_t key_limit)
{
    int64_t previous_count = count_keys(db, dimension, length_s, period_s);
    g_autoptr(sqlite3_stmt) delete_smallest =
        sql_prepare(db,
                    "DELETE FROM period_total WHERE " PERIOD_CONDITION
                    " AND key IN (SELECT key FROM period_total WHERE " PERIOD_CONDITION
                    " AND key > '' ORDER BY sent_bytes + received_bytes DESC LIMIT -1 OFFSET ?4)"
                    " RETURNING flows, packets, sent_bytes, received_bytes",
                    "iiii", (int64_t)dimension, length_s, period_s, key_limit);
    totals_t other = {};
    while (sql_step(db, delete_smallest)) {
        totals_t deleted = hourly_read_totals(delete_smallest, 0);
        totals_add(&other, &deleted);
    }
    add_to_other(db, dimension, length_s, period_s, &other);
    update_size(db, count_keys(db, dimension, length_s, period_s) - previous_count);
}

void hourly_invalidate_day(db_t *db, dimension_t dimension, int64_t time_s)
{
    int64_t day_s = period_get_start(time_s, DAY_S);
    hourly_delete_period(db, dimension, DAY_S, day_s);
    sql_execute(db, "REPLACE INTO stale_day VALUES(?, ?, ?)", "iii", (int64_t)dimension, day_s,
                clock_get_realtime_ns() / NS_PER_S);
}

void hourly_build_day(db_t *db, dimension_t dimension, int64_t day_s)
{
    sql_execute(db, "DELETE FROM stale_day WHERE dimension = ? AND period = ?", "ii", (int64_t)dimension,
                day_s);
    if (count_rows(db, dimension, HOUR_S, (time_range_t){ day_s, day_s + DAY_S }) < MIN_DAY_SOURCE_ROWS ||
        sql_query_integer(
            db,
            "SELECT count(DISTINCT period) FROM period_total WHERE dimension = ?1 AND length = ?2"
            " AND period >= ?3 AND period < ?3 + ?4",
            "iiii", (int64_t)dimension, (int64_t)HOUR_S, day_s, (int64_t)DAY_S) == 1)
        return;
    sql_execute(db,
                "REPLACE INTO period_total SELECT ?1, ?2, ?3, key, sum(flows), sum(packets), sum(sent_bytes),"
                " sum(received_bytes) FROM period_total WHERE dimension = ?1 AND length = ?4"
                " AND period >= ?3 AND period < ?3 + ?2 GROUP BY key",
                "iiii", (int64_t)dimension, (int64_t)DAY_S, day_s, (int64_t)HOUR_S);
    update_size(db, count_keys(db, dimension, DAY_S, day_s));
    hourly_limit_keys(db, dimension, DAY_S, day_s, key_limits[dimension]);
}

typedef struct {
    db_t *db;
    sqlite3_stmt *upsert, *delete_if_empty;
} hourly_writer_t;

static void bind_key(sqlite3_stmt *statement, const totals_entry_t *entry)
{
    constexpr int KEY_PARAMETER = 8;
    char address[ADDR_TEXT_SIZE];
    if (entry->dimension == DIMENSION_CLASS)
        sqlite3_bind_int64(statement, KEY_PARAMETER, *(const int64_t *)entry->key);
    else if (entry->dimension < DIMENSION_LOCAL_CLIENT)
        sqlite3_bind_text(statement, KEY_PARAMETER, entry->key, (int)entry->key_size, SQLITE_STATIC);
    else
        sqlite3_bind_text(statement, KEY_PARAMETER, address,
                          (int)addr_format((const addr_t *)entry->key, address), SQLITE_TRANSIENT);
}

static void execute_for_entry(db_t *db, sqlite3_stmt *statement, const totals_entry_t *entry)
{
    const totals_t *totals = &entry->totals;
    sql_rebind(db, statement, "iiiiiii", (int64_t)entry->dimension, (int64_t)HOUR_S, entry->period_s,
               totals->flows, totals->packets, totals->sent_bytes, totals->received_bytes);
    if (!db->error_code)
        bind_key(statement, entry);
    sql_step(db, statement);
}

/** `entries` are those of one dimension and hour, by descending bytes. */
static void write_hour(const hourly_writer_t *writer, const totals_entry_t *const *entries, size_t count)
{
    db_t *db = writer->db;
    dimension_t dimension = entries[0]->dimension;
    int64_t hour_s = entries[0]->period_s, key_limit = key_limits[dimension];
    int64_t previous_count = count_keys(db, dimension, HOUR_S, hour_s);
    totals_t other = {};
    for (size_t i = 0; i < count; i++) {
        const totals_t *totals = &entries[i]->totals;
        bool is_subtraction = totals->flows < 0 || totals->packets < 0;
        if ((int64_t)i >= key_limit && !is_subtraction && entries[i]->key_size > 0) {
            totals_add(&other, totals);
            continue;
        }
        execute_for_entry(db, writer->upsert, entries[i]);
        if (is_subtraction)
            execute_for_entry(db, writer->delete_if_empty, entries[i]);
    }
    add_to_other(db, dimension, HOUR_S, hour_s, &other);
    int64_t key_count = count_keys(db, dimension, HOUR_S, hour_s);
    update_size(db, key_count - previous_count);
    if (key_count > key_limit + key_limit / SLACK_DIVISOR)
        hourly_limit_keys(db, dimension, HOUR_S, hour_s, key_limit);
}

static void write_entries(const hourly_writer_t *writer, totals_table_t *table, bool is_domain_table)
{
    g_autoptr(GPtrArray) sorted = totals_table_sort(table);
    const totals_entry_t *const *entries = (const totals_entry_t *const *)sorted->pdata;
    for (size_t start = 0, end = 0; start < sorted->len; start = end) {
        const totals_entry_t *first = entries[start];
        while (end < sorted->len && entries[end]->dimension == first->dimension &&
               entries[end]->period_s == first->period_s)
            end++;
        if (first->dimension == DIMENSION_DOMAIN && !is_domain_table)
            continue;
        write_hour(writer, entries + start, end - start);
        if (end == sorted->len || entries[end]->dimension != first->dimension ||
            period_get_start(entries[end]->period_s, DAY_S) != period_get_start(first->period_s, DAY_S))
            hourly_invalidate_day(writer->db, first->dimension, first->period_s);
    }
}

void hourly_write(db_t *db, totals_table_t *pending)
{
    if (totals_table_count_entries(pending) == 0)
        return;
    g_autoptr(totals_table_t) domains = totals_table_new();
    for (const totals_entry_t *entry = nullptr; (entry = totals_table_get_next(pending, entry));) {
        if (entry->dimension != DIMENSION_DOMAIN || totals_are_zero(&entry->totals))
            continue;
        const char *domain = hourly_get_domain(entry->key);
        totals_table_add(domains, DIMENSION_DOMAIN, entry->period_s, domain, strlen(domain), &entry->totals);
    }
    g_autoptr(sqlite3_stmt) upsert = sql_prepare(
        db, "INSERT OR FAIL INTO period_total VALUES(?1, ?2, ?3, ?8, ?4, ?5, ?6, ?7)" ADD_EXCLUDED_SQL, "");
    /* A domain that was once beyond the key limit has less than its flows subtract. */
    g_autoptr(sqlite3_stmt) delete_if_empty =
        sql_prepare(db,
                    "DELETE FROM period_total WHERE " PERIOD_CONDITION " AND key = ?8 AND (packets <= 0 AND"
                    " flows <= 0 OR min(flows, packets, sent_bytes, received_bytes) < 0)",
                    "");
    hourly_writer_t writer = { db, upsert, delete_if_empty };
    write_entries(&writer, pending, false);
    write_entries(&writer, domains, true);
    totals_table_clear(pending);
}

const char *hourly_get_domain(const char *server_name)
{
    return domain_name_get_registrable(server_name) ?: server_name;
}

static void append_view_part(GString *sql, const char *name, const char *key, const char *dimensions)
{
    g_string_append_printf(sql,
                           "SELECT period AS time, '%s' AS dimension, %s AS key, flows, packets,"
                           " sent_bytes + received_bytes AS bytes, sent_bytes, received_bytes\n"
                           " FROM period_total WHERE period_total.dimension IN (%s) AND length = %d",
                           name, key, dimensions, HOUR_S);
}

void hourly_define_view(GString *sql)
{
    g_autofree char *class_name =
        g_strdup_printf("(SELECT text FROM name WHERE id = key >> %d)", CLASS_KEY_CLASS_SHIFT);
    g_autofree char *application = g_strdup_printf("(SELECT text FROM name WHERE id = key >> %d & %d)",
                                                   CLASS_KEY_APPLICATION_SHIFT, CLASS_KEY_APPLICATION_MASK);
    g_autoptr(GString) direction = g_string_new(nullptr);
    g_string_printf(direction, "CASE key & %d", CLASS_KEY_DIRECTION_MASK);
    for (flow_direction_t i = DIRECTION_INBOUND; i <= DIRECTION_EXTERNAL; i++)
        g_string_append_printf(direction, " WHEN %d THEN '%s'", i, direction_get_name(i));
    g_string_append(direction, " END");
    const char *text = "iif(typeof(key) = 'text', nullif(key, ''), '" OTHER_KEY_NAME "')";
    const struct {
        const char *name, *key;
        dimension_t first, second;
    } parts[] = {
        { "class", class_name, DIMENSION_CLASS },
        { "application", application, DIMENSION_CLASS },
        { "direction", direction->str, DIMENSION_CLASS },
        { "service", text, DIMENSION_SERVICE },
        { "client", text, DIMENSION_LOCAL_CLIENT, DIMENSION_REMOTE_CLIENT },
        { "server", text, DIMENSION_LOCAL_SERVER, DIMENSION_REMOTE_SERVER },
        { "host", text, DIMENSION_LOCAL_CLIENT, DIMENSION_LOCAL_SERVER },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        g_autofree char *dimensions = g_strdup_printf("%d, %d", parts[i].first, parts[i].second);
        g_string_append(sql, i ? "\n UNION ALL " : "");
        append_view_part(sql, parts[i].name, parts[i].key, dimensions);
    }
}
