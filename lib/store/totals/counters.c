#include "store/totals/counters.h"

#include "base/clock.h"
#include "store/db/sql.h"

enum {
    MAX_SERVICE_COUNTERS = 1000 /* At twice this number, the smallest are deleted. */
};

void traffic_counters_add(totals_table_t *pending, const flow_record_t *record, bool is_new)
{
    const flow_t *flow = &record->flow;
    totals_t totals = {
        flow->end_reason != FLOW_OPEN,
        (int64_t)(flow->packets[SIDE_CLIENT] + flow->packets[SIDE_SERVER] -
                  (is_new ? 0 : record->previous_packets)),
        (int64_t)(flow->bytes[SIDE_CLIENT] + flow->bytes[SIDE_SERVER] -
                  (is_new ? 0 : record->previous_bytes)),
    };
    totals_table_add(pending, TRAFFIC_COUNTER_CLASS, 0, record->predicted_class,
                     strlen(record->predicted_class), &totals);
    if (record->service)
        totals_table_add(pending, TRAFFIC_COUNTER_SERVICE, 0, record->service, strlen(record->service),
                         &totals);
}

void traffic_counters_write(db_t *db, totals_table_t *pending)
{
    if (totals_table_count_entries(pending) == 0)
        return;
    g_autoptr(GPtrArray) entries = totals_table_sort(pending);
    g_autoptr(sqlite3_stmt) upsert =
        sql_prepare(db,
                    "INSERT OR FAIL INTO traffic_counter VALUES(?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET"
                    " flows = flows + excluded.flows, packets = packets + excluded.packets,"
                    " bytes = bytes + excluded.bytes, updated = excluded.updated",
                    "");
    int64_t now_s = clock_get_realtime_ns() / NS_PER_S, service_count = 0;
    for (guint i = 0; i < entries->len && service_count < MAX_SERVICE_COUNTERS; i++) {
        const totals_entry_t *entry = entries->pdata[i];
        service_count += entry->dimension == TRAFFIC_COUNTER_SERVICE;
        sql_rebind(db, upsert, "itiiii", (int64_t)entry->dimension, entry->key, entry->totals.flows,
                   entry->totals.packets, totals_get_bytes(&entry->totals), now_s);
        sql_step(db, upsert);
    }
    if (service_count > 0 &&
        sql_query_integer(db, "SELECT count(*) FROM traffic_counter", "") > 2 * (int64_t)MAX_SERVICE_COUNTERS)
        sql_execute(db,
                    "DELETE FROM traffic_counter WHERE kind = ?1 AND key IN (SELECT key FROM traffic_counter"
                    " WHERE kind = ?1 ORDER BY bytes DESC LIMIT -1 OFFSET ?2)",
                    "ii", (int64_t)TRAFFIC_COUNTER_SERVICE, (int64_t)MAX_SERVICE_COUNTERS);
    totals_table_clear(pending);
}

void traffic_counters_delete_services(db_t *db, int64_t before_s)
{
    sql_execute(db, "DELETE FROM traffic_counter WHERE kind = ? AND updated < ?", "ii",
                (int64_t)TRAFFIC_COUNTER_SERVICE, before_s);
}

static void clear_counter(gpointer counter)
{
    g_free(((traffic_counter_t *)counter)->name);
}

int db_list_traffic_counters(db_t *db, traffic_counter_kind_t kind, int64_t limit, GArray **out,
                             ntc_error_t *err)
{
    GArray *counters = g_array_new(false, false, sizeof(traffic_counter_t));
    g_array_set_clear_func(counters, clear_counter);
    g_autoptr(sqlite3_stmt) query =
        sql_prepare(db,
                    "SELECT coalesce(key, ''), flows, packets, bytes FROM traffic_counter WHERE kind = ? "
                    "ORDER BY bytes DESC, key LIMIT ?",
                    "ii", (int64_t)kind, limit);
    while (sql_step(db, query)) {
        traffic_counter_t counter = { sql_dup_column(query, 0), sqlite3_column_int64(query, 1),
                                      sqlite3_column_int64(query, 2), sqlite3_column_int64(query, 3) };
        g_array_append_val(counters, counter);
    }
    return sql_return_array(db, counters, out, err);
}
