/* Rows reach SQLite through queued(), a table-valued function over the queue's chunks, so that one statement
 * stores all of them. That avoids binding each value and running a statement for each row. */
#include "store/write/rows.h"

#include "store/db/columns.h"
#include "store/read/cursor.h"
#include "store/write/row_index_writer.h"

/** The argument of queued(), and the totals that scanning it accumulates. */
typedef struct {
    db_t *db;
    const GQueue *chunks;
    rollups_t *rollups;
    uint64_t inserted_count;
    int64_t max_id, max_duration_ns;
} row_batch_argument_t;

typedef struct {
    sqlite3_vtab_cursor base;
    row_batch_argument_t *batch;
    row_queue_iterator_t iterator;
    const queued_row_t *row;
    const record_field_t *fields[RECORD_MAX_FIELDS]; /* By column index; nullptr for the packet summaries. */
    ipv6_text_cache_t ipv6_cache;
} queue_scan_t;

/** Appends each stored column that has none of `excluded_flags`, and a comma. */
static void append_columns(GString *sql, unsigned excluded_flags, bool as_assignments)
{
    for (const record_field_t *field = record_fields; field < record_fields + record_field_count; field++)
        if (field->column && !(field->flags & excluded_flags))
            g_string_append_printf(sql, as_assignments ? "%1$s = excluded.%1$s, " : "%1$s, ", field->column);
}

static int connect_table(sqlite3 *handle, void *, int, const char *const *, sqlite3_vtab **out, char **)
{
    g_autoptr(GString) sql = g_string_new("CREATE TABLE x(");
    append_columns(sql, 0, false);
    int code = sqlite3_declare_vtab(handle, g_string_append(sql, "digests, batch HIDDEN)")->str);
    if (code == SQLITE_OK)
        *out = g_new0(sqlite3_vtab, 1);
    return code;
}

static int disconnect_table(sqlite3_vtab *table)
{
    g_free(table);
    return SQLITE_OK;
}

static int plan_query(sqlite3_vtab *, sqlite3_index_info *plan)
{
    if (plan->nConstraint != 1)
        return SQLITE_CONSTRAINT;
    plan->aConstraintUsage[0] = (struct sqlite3_index_constraint_usage){ .argvIndex = 1, .omit = true };
    return SQLITE_OK;
}

static int open_scan(sqlite3_vtab *, sqlite3_vtab_cursor **out)
{
    queue_scan_t *scan = g_new0(queue_scan_t, 1);
    for (size_t i = 0, column = 0; i < record_field_count; i++)
        if (record_fields[i].column)
            scan->fields[column++] = &record_fields[i];
    *out = &scan->base;
    return SQLITE_OK;
}

static int close_scan(sqlite3_vtab_cursor *scan)
{
    g_free(scan);
    return SQLITE_OK;
}

/* Also accumulates the totals, while the row is in the processor cache. */
static int advance_scan(sqlite3_vtab_cursor *base)
{
    queue_scan_t *scan = (queue_scan_t *)base;
    if (!(scan->row = row_queue_iterator_next(&scan->iterator)))
        return SQLITE_OK;
    const flow_record_t *record = &scan->row->record;
    row_batch_argument_t *batch = scan->batch;
    batch->inserted_count += scan->row->is_new;
    row_index_writer_add(batch->db->row_index, record, scan->row->is_new);
    batch->max_id = MAX(batch->max_id, record->id);
    batch->max_duration_ns = MAX(batch->max_duration_ns, record->flow.last_ns - record->flow.first_ns);
    rollups_count_record(batch->rollups, record, scan->row->is_new);
    if (record->flow.end_reason != FLOW_OPEN)
        rollups_add_flow(batch->rollups, record, 1);
    return SQLITE_OK;
}

static int start_scan(sqlite3_vtab_cursor *base, int, const char *, int, sqlite3_value **argv)
{
    queue_scan_t *scan = (queue_scan_t *)base;
    scan->batch = sqlite3_value_pointer(argv[0], "batch");
    scan->iterator = (row_queue_iterator_t){ scan->batch ? scan->batch->chunks->head : nullptr };
    return advance_scan(base);
}

static int is_scan_finished(sqlite3_vtab_cursor *scan)
{
    return !((queue_scan_t *)scan)->row;
}

static int get_column(sqlite3_vtab_cursor *base, sqlite3_context *result, int column)
{
    queue_scan_t *scan = (queue_scan_t *)base;
    const queued_row_t *row = scan->row;
    if (scan->fields[column])
        column_encode(scan->batch->db, &row->record, scan->fields[column], &scan->ipv6_cache, result);
    else if (row->encoded_size)
        sqlite3_result_blob(result, row->encoded_summaries, (int)row->encoded_size, SQLITE_STATIC);
    return SQLITE_OK;
}

void rows_register(db_t *db)
{
    static const sqlite3_module module = {
        .xConnect = connect_table,
        .xDisconnect = disconnect_table,
        .xBestIndex = plan_query,
        .xOpen = open_scan,
        .xClose = close_scan,
        .xFilter = start_scan,
        .xNext = advance_scan,
        .xEof = is_scan_finished,
        .xColumn = get_column,
    };
    sql_check_result(db, sqlite3_create_module(db->handle, "queued", &module, nullptr));
}

/** Returns `column`, or a constant if its field is not among `set_fields`. */
static const char *get_value_sql(const char *column, record_field_mask_t set_fields)
{
    for (size_t i = 0; i < record_field_count; i++)
        if (!(set_fields >> i & 1) && g_strcmp0(record_fields[i].column, column) == 0)
            return column_get_unset_sql(&record_fields[i]);
    return column;
}

static sqlite3_stmt *acquire_upsert(db_t *db, record_field_mask_t set_fields)
{
    /* A failure rolls back the whole transaction, so OR FAIL is safe; with it SQLite keeps no statement
     * journal. The values are in the table's order, because SQLite copies each one otherwise. */
    g_autoptr(GString) sql = g_string_new("INSERT OR FAIL INTO flow_row SELECT ");
    sqlite3_stmt *columns = sql_acquire(db, "SELECT * FROM flow_row");
    for (int i = 0; i < sqlite3_column_count(columns); i++)
        g_string_append_printf(sql, "%s%s", i ? ", " : "",
                               get_value_sql(sqlite3_column_name(columns, i), set_fields));
    sql_release(db, columns);
    g_string_append(sql, " FROM queued(?) WHERE true ON CONFLICT DO UPDATE SET ");
    append_columns(sql, FIELD_INSERT_ONLY, true);
    g_string_append(sql, "digests = coalesce(excluded.digests, digests)");
    return sql_acquire(db, sql->str);
}

uint64_t rows_write(db_t *db, rollups_t *rollups, const GQueue *chunks)
{
    row_batch_argument_t batch = { db, chunks, rollups };
    row_index_writer_prepare(db->row_index);
    record_field_mask_t set_fields = 0;
    for (const GList *link = chunks->head; link; link = link->next)
        set_fields |= ((const row_chunk_t *)link->data)->set_fields;
    sqlite3_stmt *upsert = acquire_upsert(db, set_fields);
    if (upsert)
        sqlite3_bind_pointer(upsert, 1, &batch, "batch", nullptr);
    sql_step(db, upsert);
    sql_release(db, upsert);
    row_index_writer_flush(db->row_index, false);
    sql_execute(db,
                "UPDATE store_state SET flow_rows = flow_rows + ?, last_id = max(last_id, ?),"
                " longest_flow = max(longest_flow, ?)",
                "iid", (int64_t)batch.inserted_count, batch.max_id,
                clock_ns_to_seconds(batch.max_duration_ns));
    return batch.inserted_count;
}

uint64_t rows_end_open(db_t *db, rollups_t *rollups, const GArray *ids, flow_end_reason_t reason)
{
    g_autoptr(row_cursor_t) cursor = row_cursor_new(db, &(flow_filter_t){ .only_open = true }, 0);
    g_autoptr(sqlite3_stmt) update =
        sql_prepare(db,
                    "UPDATE flow_row INDEXED BY flow_row_open SET end_reason = ? "
                    "WHERE end_reason IS NULL AND id BETWEEN ? AND ?",
                    "");
    uint64_t ended_count = 0;
    for (guint i = 0; i < (ids ? ids->len : 1); i++) {
        int64_t first_id = ids ? g_array_index(ids, int64_t, i) : 0, last_id = ids ? first_id : INT64_MAX;
        row_cursor_seek(cursor, first_id, last_id);
        for (const flow_record_t *record; (record = row_cursor_next(cursor)); ended_count++)
            rollups_add_flow(rollups, record, 1);
        sql_rebind(db, update, "iii", (int64_t)reason, first_id, last_id);
        sql_step(db, update);
    }
    return ended_count;
}
