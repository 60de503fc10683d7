#include "store/read/query.h"

#include <inttypes.h>

#include "store/db/columns.h"
#include "store/db/db_writer.h"
#include "store/read/cursor.h"

enum {
    ALL_COLUMNS = CURSOR_DETAILS | CURSOR_GROUND_TRUTH,
    PAGE_ROWS = 256
};

/** Returns the lowest id among the last `count` rows that match `filter`. */
static int64_t find_tail_start_id(db_t *db, const flow_filter_t *filter, uint64_t count)
{
    g_autoptr(row_cursor_t) cursor = row_cursor_new(db, filter, CURSOR_DESCENDING);
    int64_t first_id, last_id;
    row_cursor_get_id_range(cursor, &first_id, &last_id);
    for (const flow_record_t *current; count > 0 && (current = row_cursor_next(cursor)); count--)
        last_id = current->id - 1;
    return last_id + 1;
}

/** `texts` takes ownership of the copy's strings. */
static void copy_row(const flow_record_t *row, flow_record_t *copy, GPtrArray *texts)
{
    *copy = *row;
    g_ptr_array_add(texts, record_copy_text(copy, g_malloc(record_get_text_size(row))));
}

/* Each page is read completely before it is visited. A visitor that blocks (on a pipe to a pager, for
 * example) then holds no read snapshot, which would block the writer's checkpoints. */
static int visit_pages(row_cursor_t *cursor, int64_t first_id, int64_t last_id, size_t page_rows,
                       flow_visit_fn *visit, void *arg, ntc_error_t *err)
{
    g_autofree flow_record_t *page = g_new(flow_record_t, page_rows);
    row_cursor_seek(cursor, first_id, last_id);
    for (;;) {
        size_t count = 0;
        g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
        for (const flow_record_t *current; count < page_rows && (current = row_cursor_next(cursor)); count++)
            copy_row(current, &page[count], texts);
        row_cursor_seek(cursor, count ? page[count - 1].id + 1 : first_id, last_id);
        int ret = NTC_OK;
        for (size_t i = 0; i < count && ret == NTC_OK; i++)
            ret = visit(&page[i], arg, err);
        if (ret != NTC_OK || count < page_rows)
            return ret;
    }
}

int db_iterate_flows(db_t *db, const flow_query_t *query, flow_visit_fn *visit, void *arg, ntc_error_t *err)
{
    sql_begin_read(db);
    g_autoptr(row_cursor_t) cursor = row_cursor_new(
        db, &query->filter, ALL_COLUMNS | (query->with_packet_summaries ? CURSOR_PACKET_SUMMARIES : 0));
    int64_t first_id, last_id;
    row_cursor_get_id_range(cursor, &first_id, &last_id);
    if (query->tail_count)
        first_id = find_tail_start_id(db, &query->filter, query->tail_count);
    int ret = sql_end_read(db, NTC_OK, err);
    if (ret == NTC_OK)
        ret = visit_pages(cursor, first_id, last_id, query->with_packet_summaries ? 1 : PAGE_ROWS, visit, arg,
                          err);
    return db->error_code ? sql_pop_error(db, err) : ret;
}

int db_visit_flow(db_t *db, int64_t id, flow_visit_fn *visit, void *arg, ntc_error_t *err)
{
    g_autoptr(row_cursor_t) cursor =
        row_cursor_new(db, &(flow_filter_t){}, ALL_COLUMNS | CURSOR_PACKET_SUMMARIES);
    row_cursor_seek(cursor, id, id);
    const flow_record_t *current = row_cursor_next(cursor);
    if (current)
        return visit(current, arg, err);
    sql_set_error(db, NTC_ENOTFOUND, "no stored flow has the id %" PRId64, id);
    return sql_pop_error(db, err);
}

int db_iterate_flows_by_id(db_t *db, const int64_t *ids, size_t count, flow_visit_fn *visit, void *arg,
                           ntc_error_t *err)
{
    g_autoptr(row_cursor_t) cursor = row_cursor_new(db, &(flow_filter_t){}, ALL_COLUMNS);
    int ret = NTC_OK;
    g_autofree flow_record_t *page = g_new(flow_record_t, MIN(count, PAGE_ROWS));
    for (size_t first = 0; first < count && ret == NTC_OK; first += PAGE_ROWS) {
        size_t page_rows = MIN(count - first, PAGE_ROWS);
        g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
        sql_begin_read(db);
        for (size_t i = 0; i < page_rows; i++) {
            row_cursor_seek(cursor, ids[first + i], ids[first + i]);
            copy_row(row_cursor_next(cursor) ?: &(flow_record_t){ .id = ids[first + i] }, &page[i], texts);
        }
        row_cursor_seek(cursor, 0, 0); /* Resets the statement, which would keep the snapshot. */
        ret = sql_end_read(db, NTC_OK, err);
        for (size_t i = 0; i < page_rows && ret == NTC_OK; i++)
            ret = visit(&page[i], arg, err);
    }
    return db->error_code ? sql_pop_error(db, err) : ret;
}

typedef struct {
    uint64_t bytes;
    int64_t id;
} flow_size_t;

static int compare_bytes_descending(gconstpointer a, gconstpointer b)
{
    const flow_size_t *x = a, *y = b;
    if (x->bytes != y->bytes)
        return x->bytes < y->bytes ? 1 : -1;
    return (x->id > y->id) - (x->id < y->id);
}

static void truncate_to_largest(GArray *largest, size_t limit)
{
    g_array_sort(largest, compare_bytes_descending);
    g_array_set_size(largest, MIN(largest->len, limit));
}

int db_iterate_largest_flows(db_t *db, const flow_filter_t *filter, size_t limit, flow_visit_fn *visit,
                             void *arg, ntc_error_t *err)
{
    g_autoptr(GArray) largest = g_array_new(false, false, sizeof(flow_size_t));
    g_autoptr(row_cursor_t) scan_cursor = row_cursor_new(db, filter, 0);
    uint64_t min_bytes = 0; /* Smallest byte count that can still enter the top `limit`. */
    for (const flow_record_t *current; limit > 0 && (current = row_cursor_next(scan_cursor));) {
        flow_size_t row = { current->flow.bytes[SIDE_CLIENT] + current->flow.bytes[SIDE_SERVER],
                            current->id };
        if (row.bytes >= min_bytes && g_array_append_val(largest, row)->len / 2 > limit) {
            truncate_to_largest(largest, limit);
            min_bytes = g_array_index(largest, flow_size_t, limit - 1).bytes + 1;
        }
    }
    truncate_to_largest(largest, limit);

    g_autoptr(row_cursor_t) cursor = row_cursor_new(db, &(flow_filter_t){}, ALL_COLUMNS);
    int ret = NTC_OK;
    for (guint i = 0; i < largest->len && ret == NTC_OK; i++)
        ret = row_cursor_visit(cursor, g_array_index(largest, flow_size_t, i).id, visit, arg, err);
    return db->error_code ? sql_pop_error(db, err) : ret;
}

int db_record_run(db_t *db, const counters_t *counters, ntc_error_t *err)
{
    sql_execute(db,
                "UPDATE store_state SET run_packets = ?, run_duplicates = ?, run_non_ip = ?, "
                "run_non_ip_ethertype = ?",
                "iiii", (int64_t)counters->packets, (int64_t)counters->duplicates, (int64_t)counters->non_ip,
                (int64_t)counters->non_ip_ethertype);
    return sql_pop_error(db, err);
}

int db_get_stats(db_t *db, db_stats_t *out, ntc_error_t *err)
{
    g_autoptr(sqlite3_stmt) query =
        sql_prepare(db,
                    "SELECT flow_rows, last_id, (SELECT min(last_seen) FROM "
                    "flow_row), (SELECT max(last_seen) FROM flow_row)"
                    ", run_packets, run_duplicates, label_generation,"
                    " relabelled_generation, run_non_ip, run_non_ip_ethertype FROM store_state",
                    "");
    *out = (db_stats_t){ .file_bytes = db_get_disk_usage(db) };
    if (sql_step(db, query)) {
        out->row_count = sqlite3_column_int64(query, 0);
        out->last_id = sqlite3_column_int64(query, 1);
        out->first_ns = column_decode_time(sqlite3_column_double(query, 2));
        out->last_ns = column_decode_time(sqlite3_column_double(query, 3));
        out->run_packets = sqlite3_column_int64(query, 4);
        out->run_duplicates = sqlite3_column_int64(query, 5);
        out->label_generation = sqlite3_column_int64(query, 6);
        out->relabelled_generation = sqlite3_column_int64(query, 7);
        out->run_non_ip = sqlite3_column_int64(query, 8);
        out->run_non_ip_ethertype = sqlite3_column_int(query, 9);
    }
    return sql_pop_error(db, err);
}
