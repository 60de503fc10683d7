#include "store/write/rollups.h"

#include "store/db/symbols.h"
#include "store/read/cursor.h"
#include "store/totals/counters.h"
#include "store/totals/hourly.h"

enum {
    BLOCK_SHIFT = 18,
    /* Flush thresholds. They bound the memory, and the number of unflushed rows that readers must aggregate.
     */
    MAX_PENDING_ENTRIES = 200000,
    MAX_LIVE_PENDING_ROWS = 100000,
    FLUSH_INTERVAL_S = 5
};

/** Changes that are not in the database yet. In the two rollups, the dimension is the block. */
typedef struct {
    totals_table_t *classes, *clients, *hourly;
} pending_totals_t;

struct rollups {
    db_t *db;
    bool is_live;
    pending_totals_t corrections, inserts; /* For ids <= and > last_aggregated_id. */
    totals_table_t *counters;
    totals_table_t *deleted_hours; /* The hours of the rows that this transaction deletes. */
    int64_t deletion_time_s;
    int64_t last_aggregated_id, pending_row_count, last_flush_ns;
    int64_t unsummarized_id;
    bool loaded; /* False initially and after a rollback. */
};

static pending_totals_t pending_new(void)
{
    return (pending_totals_t){ totals_table_new(), totals_table_new(), totals_table_new() };
}

static void pending_apply(pending_totals_t *pending, void (*function)(totals_table_t *table))
{
    function(pending->classes);
    function(pending->clients);
    function(pending->hourly);
}

rollups_t *rollups_new(db_t *db, bool is_live)
{
    rollups_t rollups = { db,
                          is_live,
                          pending_new(),
                          pending_new(),
                          totals_table_new(),
                          totals_table_new(),
                          .last_flush_ns = clock_get_monotonic_ns() };
    return g_memdup2(&rollups, sizeof(rollups));
}

void rollups_free(rollups_t *rollups)
{
    if (!rollups)
        return;
    pending_apply(&rollups->corrections, totals_table_free);
    pending_apply(&rollups->inserts, totals_table_free);
    totals_table_free(rollups->counters);
    totals_table_free(rollups->deleted_hours);
    g_free(rollups);
}

void rollups_begin_write(rollups_t *rollups)
{
    sql_begin_write(rollups->db);
    rollups->unsummarized_id = sql_query_integer(rollups->db, "SELECT unsummarized_id FROM store_state", "");
    if (rollups->loaded || rollups->db->error_code)
        return;
    pending_apply(&rollups->corrections, totals_table_clear);
    pending_apply(&rollups->inserts, totals_table_clear);
    totals_table_clear(rollups->deleted_hours);
    if (rollups->is_live) /* The rows of a failed transaction are written again. */
        totals_table_clear(rollups->counters);
    rollups->last_aggregated_id = sql_query_integer(rollups->db, "SELECT summed_id FROM store_state", "");
    g_autoptr(row_cursor_t) cursor =
        row_cursor_new(rollups->db, &(flow_filter_t){ .after_id = rollups->last_aggregated_id }, 0);
    for (const flow_record_t *current; (current = row_cursor_next(cursor));)
        if (current->flow.end_reason != FLOW_OPEN)
            rollups_add_flow(rollups, current, 1);
}

void rollups_count_record(rollups_t *rollups, const flow_record_t *record, bool is_new)
{
    traffic_counters_add(rollups->counters, record, is_new);
}

static totals_t apply_sign(const totals_t *totals, int sign)
{
    return (totals_t){ .flows = sign * totals->flows,
                       .packets = sign * totals->packets,
                       .sent_bytes = sign * totals->sent_bytes,
                       .received_bytes = sign * totals->received_bytes };
}

static void add_to_rollups(db_t *db, pending_totals_t *pending, const flow_record_t *record, int64_t minute_s,
                           const totals_t *totals)
{
    int64_t class_id = db_intern_symbol(db, record->predicted_class);
    uint32_t block = (uint32_t)(record->id >> BLOCK_SHIFT);
    totals_table_add(pending->classes, block, minute_s, &class_id, sizeof(class_id), totals);
    totals_table_add_address(pending->clients, block, period_get_start(minute_s, ROLLUP_CLIENT_PERIOD_S),
                             &record->flow.addr[SIDE_CLIENT], totals);
}

void rollups_add_flow(rollups_t *rollups, const flow_record_t *record, int sign)
{
    bool is_insert = record->id > rollups->last_aggregated_id;
    pending_totals_t *pending = is_insert ? &rollups->inserts : &rollups->corrections;
    rollups->pending_row_count += is_insert;
    for (minute_iterator_t minute = minute_iterator_make(record); minute_iterator_advance(&minute);) {
        totals_t totals = apply_sign(&minute.totals, sign);
        add_to_rollups(rollups->db, pending, record, minute.start_s, &totals);
        if (record->id > rollups->unsummarized_id)
            hourly_add(rollups->db, pending->hourly, record, minute.start_s, &totals);
    }
}

void rollups_remove_flow(rollups_t *rollups, const flow_record_t *record, int64_t now_s)
{
    /* After a crash, pending inserts are recovered from their rows, so those must not be deleted first. */
    if (record->id > rollups->last_aggregated_id)
        rollups_flush(rollups);
    pending_totals_t *pending = &rollups->corrections;
    if (record->id <= rollups->unsummarized_id)
        hourly_add_flow(rollups->db, pending->hourly, record, TIME_RANGE_ALL);
    rollups->deletion_time_s = now_s;
    for (minute_iterator_t minute = minute_iterator_make(record); minute_iterator_advance(&minute);) {
        totals_t totals = apply_sign(&minute.totals, -1);
        add_to_rollups(rollups->db, pending, record, minute.start_s, &totals);
        hourly_add_domain(pending->hourly, record, minute.start_s, &totals);
        totals_table_add(rollups->deleted_hours, 0, period_get_start(minute.start_s, HOUR_S), "", 0, &totals);
    }
}

/** Executes `statement` with the six columns of a rollup row as parameters. */
static void execute_for_entry(db_t *db, sqlite3_stmt *statement, const totals_entry_t *entry)
{
    const totals_t *totals = &entry->totals;
    if (entry->key_size == sizeof(addr_t)) {
        char client[ADDR_TEXT_SIZE];
        addr_format((const addr_t *)entry->key, client);
        sql_rebind(db, statement, "iitiii", entry->period_s, (int64_t)entry->dimension, client, totals->flows,
                   totals->packets, totals_get_bytes(totals));
        sql_step(db, statement);
        return;
    }
    sql_rebind(db, statement, "iiiiii", entry->period_s, (int64_t)entry->dimension,
               *(const int64_t *)entry->key, totals->flows, totals->packets, totals_get_bytes(totals));
    sql_step(db, statement);
}

#define UPSERT_SQL(table)                                                               \
    "INSERT OR FAIL INTO " table " VALUES(?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET " \
    "flows = flows + excluded.flows, packets = packets + excluded.packets, bytes = bytes + excluded.bytes"
#define DELETE_SQL(table)                                                      \
    "DELETE FROM " table " WHERE period = ?1 AND block = ?2 AND key = ?3 AND " \
    "flows + ?4 = 0 AND packets + ?5 = 0 AND bytes + ?6 = 0"

static void write_rollup(db_t *db, totals_table_t *table, const char *upsert_sql, const char *delete_sql)
{
    if (totals_table_count_entries(table) == 0)
        return;
    g_autoptr(sqlite3_stmt) upsert = sql_prepare(db, upsert_sql, "");
    g_autoptr(sqlite3_stmt) delete_if_cancelled = sql_prepare(db, delete_sql, "");
    for (const totals_entry_t *entry = nullptr; (entry = totals_table_get_next(table, entry));) {
        bool is_subtraction = entry->totals.flows < 0 || entry->totals.packets < 0;
        if (is_subtraction)
            execute_for_entry(db, delete_if_cancelled, entry);
        if (!totals_are_zero(&entry->totals) && !(is_subtraction && sqlite3_changes(db->handle) > 0))
            execute_for_entry(db, upsert, entry);
    }
    totals_table_clear(table);
}

static void write_pending(db_t *db, pending_totals_t *pending)
{
    write_rollup(db, pending->classes, UPSERT_SQL("label_sum"), DELETE_SQL("label_sum"));
    write_rollup(db, pending->clients, UPSERT_SQL("client_sum"), DELETE_SQL("client_sum"));
    hourly_write(db, pending->hourly);
}

static void write_corrections(rollups_t *rollups)
{
    write_pending(rollups->db, &rollups->corrections);
    for (const totals_entry_t *hour = nullptr; (hour = totals_table_get_next(rollups->deleted_hours, hour));)
        sql_execute(rollups->db, "REPLACE INTO pruned_hour VALUES(?, ?, false)", "ii", hour->period_s,
                    rollups->deletion_time_s);
    totals_table_clear(rollups->deleted_hours);
}

void rollups_flush(rollups_t *rollups)
{
    db_t *db = rollups->db;
    write_corrections(rollups);
    write_pending(db, &rollups->inserts);
    traffic_counters_write(db, rollups->counters);
    sql_execute(db, "UPDATE store_state SET summed_id = last_id WHERE summed_id < last_id", "");
    rollups->last_aggregated_id = sql_query_integer(db, "SELECT summed_id FROM store_state", "");
    rollups->pending_row_count = 0;
    rollups->last_flush_ns = clock_get_monotonic_ns();
}

static bool is_flush_due(rollups_t *rollups)
{
    return (rollups->is_live && rollups->pending_row_count > MAX_LIVE_PENDING_ROWS) ||
           totals_table_count_entries(rollups->inserts.clients) +
                   totals_table_count_entries(rollups->inserts.hourly) >
               MAX_PENDING_ENTRIES ||
           clock_get_monotonic_ns() - rollups->last_flush_ns > FLUSH_INTERVAL_S * NS_PER_S;
}

int rollups_end_write(rollups_t *rollups, bool flush_all, ntc_error_t *err)
{
    if (!rollups->db->error_code) {
        write_corrections(rollups);
        if (rollups->is_live)
            traffic_counters_write(rollups->db, rollups->counters);
        if (flush_all || is_flush_due(rollups))
            rollups_flush(rollups);
    }
    int ret = sql_end_write(rollups->db, NTC_OK, err);
    rollups->loaded = ret == NTC_OK;
    return ret;
}
