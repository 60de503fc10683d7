#include "store/read/sampling.h"

#include <xxhash.h>

#include "base/rng.h"
#include "store/read/cursor.h"

enum {
    TRAINING_CURSOR_OPTIONS = CURSOR_TRAINABLE | CURSOR_GROUND_TRUTH | CURSOR_PACKET_SUMMARIES,
    RECENT_ROW_COUNT = 500000,
    MAX_PROBE_DISTANCE = 64, /* Ids searched in each direction for a matching row. */
};

/** Reservoir sample of the row ids of one class. */
typedef struct {
    GArray *ids;
    uint64_t seen_count;
} id_reservoir_t;

static void free_reservoir(gpointer data)
{
    g_array_unref(((id_reservoir_t *)data)->ids);
    g_free(data);
}

static void add_to_reservoir(GHashTable *reservoirs, const flow_record_t *row, size_t max_per_class)
{
    id_reservoir_t *reservoir = g_hash_table_lookup(reservoirs, row->ground_truth);
    if (!reservoir) {
        reservoir = g_new0(id_reservoir_t, 1);
        reservoir->ids = g_array_new(false, false, sizeof(int64_t));
        g_hash_table_insert(reservoirs, g_strdup(row->ground_truth), reservoir);
    }
    uint64_t slot = rng_next(&(rng_t){ (uint64_t)row->id }) % ++reservoir->seen_count;
    if (reservoir->ids->len < max_per_class)
        g_array_append_val(reservoir->ids, row->id);
    else if (slot < max_per_class)
        g_array_index(reservoir->ids, int64_t, slot) = row->id;
}

static void fill_reservoirs(db_t *db, GHashTable *reservoirs, size_t max_per_class)
{
    g_autoptr(row_cursor_t) cursor =
        row_cursor_new(db, &(flow_filter_t){}, CURSOR_TRAINABLE | CURSOR_GROUND_TRUTH);
    /* Any row may match a rule. Without rules, only the rows in flow_label are read. */
    bool has_rules = sql_query_integer(db, "SELECT 1 FROM label WHERE origin = ?", "i", (int64_t)LABEL_RULE);
    g_autoptr(sqlite3_stmt) id_ranges = sql_prepare(
        db,
        has_rules ? "SELECT 0, last_id FROM store_state" : "SELECT DISTINCT flow_id, flow_id FROM flow_label",
        "");
    while (sql_step(db, id_ranges)) {
        row_cursor_seek(cursor, sqlite3_column_int64(id_ranges, 0), sqlite3_column_int64(id_ranges, 1));
        for (const flow_record_t *current; (current = row_cursor_next(cursor));)
            if (current->ground_truth)
                add_to_reservoir(reservoirs, current, max_per_class);
    }
}

static int compare_ids(gconstpointer a, gconstpointer b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

static int visit_reservoirs(db_t *db, GHashTable *reservoirs, flow_visit_fn *visit, void *arg,
                            ntc_error_t *err)
{
    g_autoptr(GArray) ids = g_array_new(false, false, sizeof(int64_t));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, reservoirs);
    for (gpointer value; g_hash_table_iter_next(&iterator, nullptr, &value);)
        g_array_append_vals(ids, ((id_reservoir_t *)value)->ids->data, ((id_reservoir_t *)value)->ids->len);
    g_array_sort(ids, compare_ids);

    g_autoptr(row_cursor_t) cursor = row_cursor_new(db, &(flow_filter_t){}, TRAINING_CURSOR_OPTIONS);
    int ret = NTC_OK;
    for (guint i = 0; i < ids->len && ret == NTC_OK; i++)
        ret = row_cursor_visit(cursor, g_array_index(ids, int64_t, i), visit, arg, err);
    return ret;
}

int db_sample_labelled_flows(db_t *db, size_t max_per_class, flow_visit_fn *visit, void *arg,
                             ntc_error_t *err)
{
    g_autoptr(GHashTable) reservoirs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_reservoir);
    sql_begin_read(db);
    fill_reservoirs(db, reservoirs, max_per_class);
    return sql_end_read(db, visit_reservoirs(db, reservoirs, visit, arg, err), err);
}

/** Returns a matching row near a pseudo-random id in [first_id, last_id], or nullptr. */
static const flow_record_t *probe_range(row_cursor_t *cursor, int64_t first_id, int64_t last_id)
{
    int64_t start_id =
        first_id + (int64_t)(rng_next(&(rng_t){ (uint64_t)first_id }) % (uint64_t)(last_id - first_id + 1));
    row_cursor_seek(cursor, start_id, MIN(last_id, start_id + MAX_PROBE_DISTANCE));
    const flow_record_t *current = row_cursor_next(cursor);
    if (current)
        return current;
    row_cursor_seek(cursor, MAX(first_id, start_id - MAX_PROBE_DISTANCE), start_id - 1);
    return row_cursor_next(cursor);
}

static int visit_sample(db_t *db, const flow_filter_t *filter, size_t limit, flow_visit_fn *visit, void *arg,
                        ntc_error_t *err)
{
    g_autoptr(row_cursor_t) cursor = row_cursor_new(db, filter, TRAINING_CURSOR_OPTIONS);
    g_autoptr(sqlite3_stmt) next_id = sql_prepare(db, "SELECT min(id) FROM flow_row WHERE id >= ?", "");
    int64_t first_id, last_id;
    row_cursor_get_id_range(cursor, &first_id, &last_id);
    int ret = NTC_OK;
    /* stratum_size is recomputed from the remaining ids in each iteration, so the large id gaps that
     * retention leaves between labelled rows do not consume samples. */
    for (size_t remaining = limit; remaining > 0 && first_id <= last_id && ret == NTC_OK; remaining--) {
        sql_rebind(db, next_id, "i", first_id);
        if (sql_step(db, next_id))
            first_id = MAX(first_id, sqlite3_column_int64(next_id, 0));
        int64_t stratum_size = (int64_t)MAX((uint64_t)MAX(last_id - first_id + 1, 0) / remaining, 1);
        const flow_record_t *current = probe_range(cursor, first_id, first_id + stratum_size - 1);
        ret = current ? visit(current, arg, err) : NTC_OK;
        first_id += stratum_size;
    }
    return ret;
}

int db_sample_flows(db_t *db, const flow_filter_t *filter, size_t limit, flow_visit_fn *visit, void *arg,
                    ntc_error_t *err)
{
    sql_begin_read(db);
    return sql_end_read(db, visit_sample(db, filter, limit, visit, arg, err), err);
}

static int visit_named_flows(db_t *db, const flow_filter_t *filter, size_t limit, flow_visit_fn *visit,
                             void *arg, ntc_error_t *err)
{
    g_autoptr(row_cursor_t) cursor =
        row_cursor_new(db, filter, CURSOR_NAMED | CURSOR_TRAINABLE | CURSOR_DETAILS | CURSOR_DESCENDING);
    int ret = NTC_OK;
    for (const flow_record_t *current; ret == NTC_OK && limit > 0 && (current = row_cursor_next(cursor));
         limit--)
        ret = current->service && current->flow.server_name ? visit(current, arg, err) : NTC_OK;
    return ret;
}

int db_visit_named_flows(db_t *db, const flow_filter_t *filter, size_t limit, flow_visit_fn *visit, void *arg,
                         ntc_error_t *err)
{
    sql_begin_read(db);
    return sql_end_read(db, visit_named_flows(db, filter, limit, visit, arg, err), err);
}

bool db_has_recent_named_flow(db_t *db)
{
    return sql_query_integer(db,
                             "SELECT 1 FROM flow_row WHERE id > (SELECT max(id) FROM flow_row) - ?"
                             " AND message_sizes IS NOT NULL AND server_name IS NOT NULL LIMIT 1",
                             "i", (int64_t)RECENT_ROW_COUNT);
}
