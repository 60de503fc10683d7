#include "store/write/relabel.h"

#include "store/db/symbols.h"
#include "store/write/rollups.h"

sqlite3_stmt *relabel_prepare(db_t *db)
{
    return sql_prepare(db,
                       "UPDATE OR FAIL flow_row SET label = ?, label_source = nullif(?, 0), base_label = ?,"
                       " base_label_source = nullif(?, 0), model_label = ?, application = ?,"
                       " application_from_rule = nullif(?, 0) WHERE id = ?",
                       "");
}

void relabel_row(db_t *db, sqlite3_stmt *statement, const flow_record_t *stored, const flow_record_t *updated)
{
    if (stored->flow.end_reason != FLOW_OPEN) {
        rollups_add_flow(db->rollups, stored, -1);
        rollups_add_flow(db->rollups, updated, 1);
    }
    sql_rebind(db, statement, "iiiiiiii", db_intern_symbol(db, updated->predicted_class),
               (int64_t)updated->label_source, db_intern_symbol(db, updated->base_class),
               (int64_t)updated->base_source, db_intern_symbol(db, updated->model_class),
               db_intern_symbol(db, updated->application), (int64_t)updated->is_application_from_rule,
               updated->id);
    sql_step(db, statement);
}
