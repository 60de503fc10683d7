/* Internal to lib/store: changes the label of stored rows, and corrects the rollups that count them. */
#pragma once

#include "record/record.h"
#include "store/db/sql.h"

/** Prepares the statement for relabel_row. Use both on the writer's connection, in a store command. */
sqlite3_stmt *relabel_prepare(db_t *db);
/** Replaces `stored`, which a cursor with CURSOR_DETAILS has read, with `updated`, a copy that was changed by
 * the record_ functions of record/record.h. */
void relabel_row(db_t *db, sqlite3_stmt *statement, const flow_record_t *stored,
                 const flow_record_t *updated);
