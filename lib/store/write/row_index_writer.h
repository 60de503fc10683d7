/* Internal to lib/store: maintains the row index (see db/row_index.h). The newest blocks stay in memory, so
 * that most of their open rows end before they are stored. Use it in the writer's transactions. */
#pragma once

#include "record/record.h"
#include "store/db/sql.h"

typedef struct row_index_writer row_index_writer_t;

row_index_writer_t *row_index_writer_new(db_t *db);
void row_index_writer_free(row_index_writer_t *writer); /* Accepts nullptr. */

/** Call before rows are written. The first call reads the recent rows that have no stored block yet. */
void row_index_writer_prepare(row_index_writer_t *writer);
/** Call for each row that is inserted (is_new) or updated. */
void row_index_writer_add(row_index_writer_t *writer, const flow_record_t *record, bool is_new);
/** Stores the blocks that are old enough, or with flush_all every complete block. */
void row_index_writer_flush(row_index_writer_t *writer, bool flush_all);
/** Call when rows with ids in this range are deleted. It discards their blocks, which hold their addresses.
 */
void row_index_writer_remove(row_index_writer_t *writer, int64_t first_id, int64_t last_id);
