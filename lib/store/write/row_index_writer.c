#include "store/write/row_index_writer.h"

#include "store/db/row_index.h"
#include "store/read/cursor.h"

enum {
    RESIDENT_BLOCKS = 16
};

typedef struct {
    int row_count; /* Since the block was last cleared. */
    row_index_entry_t entries[ROW_INDEX_BLOCK_ROWS];
} resident_block_t;

struct row_index_writer {
    db_t *db;
    bool is_prepared;
    int64_t first_block; /* The number of blocks->pdata[0]. */
    GPtrArray *blocks;   /* Of resident_block_t, with consecutive numbers. */
};

row_index_writer_t *row_index_writer_new(db_t *db)
{
    row_index_writer_t writer = { db, .blocks = g_ptr_array_new_with_free_func(g_free) };
    return g_memdup2(&writer, sizeof(writer));
}

void row_index_writer_free(row_index_writer_t *writer)
{
    if (writer)
        g_ptr_array_unref(writer->blocks);
    g_free(writer);
}

void row_index_writer_prepare(row_index_writer_t *writer)
{
    if (writer->is_prepared)
        return;
    g_ptr_array_set_size(writer->blocks, 0);
    writer->first_block = sql_query_integer(
        writer->db,
        "SELECT max(last_id / ? - ?, coalesce((SELECT max(block) + 1 FROM row_index), 0)) FROM store_state",
        "ii", (int64_t)ROW_INDEX_BLOCK_ROWS, (int64_t)RESIDENT_BLOCKS);
    g_autoptr(row_cursor_t) cursor = row_cursor_new(
        writer->db, &(flow_filter_t){ .after_id = MAX(writer->first_block * ROW_INDEX_BLOCK_ROWS - 1, 0) },
        CURSOR_DETAILS);
    for (const flow_record_t *record; (record = row_cursor_next(cursor));)
        row_index_writer_add(writer, record, true);
    /* A damaged row stays without an entry; it must not block new rows. */
    if (writer->db->error_code == NTC_EINPUT && !sqlite3_get_autocommit(writer->db->handle))
        sql_pop_error(writer->db, &(ntc_error_t){ "" });
    writer->is_prepared = !writer->db->error_code;
}

void row_index_writer_add(row_index_writer_t *writer, const flow_record_t *record, bool is_new)
{
    int64_t position = record->id / ROW_INDEX_BLOCK_ROWS - writer->first_block;
    if (position < 0)
        return;
    while (position >= writer->blocks->len)
        g_ptr_array_add(writer->blocks, g_new0(resident_block_t, 1));
    resident_block_t *block = writer->blocks->pdata[position];
    block->row_count += is_new;
    block->entries[record->id % ROW_INDEX_BLOCK_ROWS] = row_index_make_entry(record);
}

/* If the transaction fails, the blocks are lost, which only makes queries read their rows. */
void row_index_writer_flush(row_index_writer_t *writer, bool flush_all)
{
    guint kept_count = flush_all ? 1 : RESIDENT_BLOCKS;
    if (writer->blocks->len <= kept_count)
        return;
    guint flushed_count = writer->blocks->len - kept_count;
    g_autoptr(sqlite3_stmt) insert =
        sql_prepare(writer->db, "INSERT OR REPLACE INTO row_index VALUES(?, ?)", "");
    for (guint i = 0; i < flushed_count; i++) {
        const resident_block_t *block = writer->blocks->pdata[i];
        if (block->row_count < ROW_INDEX_BLOCK_ROWS / 2) /* It is not worth its size. */
            continue;
        sql_rebind(writer->db, insert, "ib", writer->first_block + i, block->entries, sizeof(block->entries));
        sql_step(writer->db, insert);
    }
    g_ptr_array_remove_range(writer->blocks, 0, flushed_count);
    writer->first_block += flushed_count;
}

void row_index_writer_remove(row_index_writer_t *writer, int64_t first_id, int64_t last_id)
{
    int64_t first_block = first_id / ROW_INDEX_BLOCK_ROWS, last_block = last_id / ROW_INDEX_BLOCK_ROWS;
    sql_execute(writer->db, "DELETE FROM row_index WHERE block BETWEEN ? AND ?", "ii", first_block,
                last_block);
    for (guint i = 0; i < writer->blocks->len; i++)
        if (writer->first_block + i >= first_block && writer->first_block + i <= last_block)
            memset(writer->blocks->pdata[i], 0, sizeof(resident_block_t));
}
