#include "store/write/relabeler.h"

#include "base/log.h"
#include "store/catalog/label_resolver.h"
#include "store/read/cursor.h"
#include "store/write/relabel.h"
#include "store/write/rollups.h"

enum {
    STEP_MS = 50,
    WINDOW_IDS = 1024, /* The clock is read after each window. */
    MAX_SCANS = 8      /* One scan of all rows replaces more than this many. */
};

/** A pass over the rows that match a filter, newest first. */
typedef struct {
    flow_filter_t filter;
    int64_t base_generation; /* The generation to which all rows are up to date once the earlier scans end. */
    bool is_ready;           /* No queued row has a label from earlier rules. */
    int64_t next_id;         /* Rows with higher ids are done. */
} relabel_scan_t;

struct relabeler {
    db_t *db;
    rule_set_t *rules;
    int64_t generation, relabelled_generation;
    GArray *scans;        /* Of relabel_scan_t, oldest first. */
    row_cursor_t *cursor; /* For the first scan, or nullptr. Creating one may scan the index on last_seen. */
};

static void add_scan(relabeler_t *relabeler, const flow_filter_t *filter, int64_t base_generation)
{
    relabel_scan_t scan = { *filter, base_generation, .next_id = INT64_MAX };
    if (relabeler->scans->len == MAX_SCANS) {
        scan = (relabel_scan_t){ {}, relabeler->relabelled_generation, .next_id = INT64_MAX };
        g_array_set_size(relabeler->scans, 0);
        g_clear_pointer(&relabeler->cursor, row_cursor_free);
    }
    /* The rows that continue a connection follow its first row. */
    scan.filter.after_id = MAX(scan.filter.connection_id - 1, 0);
    g_array_append_val(relabeler->scans, scan);
}

relabeler_t *relabeler_new(db_t *db)
{
    relabeler_t *relabeler = g_new(relabeler_t, 1);
    *relabeler = (relabeler_t){ db, label_resolver_get_rules(db),
                                .scans = g_array_new(false, false, sizeof(relabel_scan_t)) };
    relabeler->generation = db->rule_set_generation;
    relabeler->relabelled_generation =
        sql_query_integer(db, "SELECT relabelled_generation FROM store_state", "");
    if (relabeler_has_work(relabeler))
        add_scan(relabeler, &(flow_filter_t){}, relabeler->relabelled_generation);
    return relabeler;
}

void relabeler_free(relabeler_t *relabeler)
{
    if (!relabeler)
        return;
    rule_set_unref(relabeler->rules);
    g_clear_pointer(&relabeler->cursor, row_cursor_free);
    g_array_unref(relabeler->scans);
    g_free(relabeler);
}

/* A rule's conditions never change, and its id is never reused. */
static void add_scans_for_changes(relabeler_t *relabeler, const rule_set_t *new_set)
{
    size_t old_count, new_count;
    const rule_t *old_rules = rule_set_list(relabeler->rules, &old_count);
    const rule_t *new_rules = rule_set_list(new_set, &new_count);
    for (size_t i = 0, j = 0; i < old_count || j < new_count;) {
        int64_t old_id = i < old_count ? old_rules[i].id : INT64_MAX;
        int64_t new_id = j < new_count ? new_rules[j].id : INT64_MAX;
        if (old_id != new_id || old_rules[i].class_name != new_rules[j].class_name)
            add_scan(relabeler, old_id < new_id ? &old_rules[i].match : &new_rules[j].match,
                     relabeler->generation);
        i += old_id <= new_id;
        j += new_id <= old_id;
    }
}

rule_set_t *relabeler_update_rules(relabeler_t *relabeler)
{
    rule_set_t *rules = label_resolver_get_rules(relabeler->db);
    /* After a read error the current rules stay, and the next call tries again. */
    if (sql_pop_error(relabeler->db, &(ntc_error_t){ "" }) == NTC_OK && rules != relabeler->rules) {
        add_scans_for_changes(relabeler, rules);
        relabeler->generation = relabeler->db->rule_set_generation;
        rule_set_unref(relabeler->rules);
        relabeler->rules = rule_set_ref(rules);
    }
    rule_set_unref(rules);
    return relabeler->rules;
}

void relabeler_mark_flushed(relabeler_t *relabeler)
{
    for (guint i = 0; i < relabeler->scans->len; i++)
        g_array_index(relabeler->scans, relabel_scan_t, i).is_ready = true;
}

bool relabeler_has_work(const relabeler_t *relabeler)
{
    return relabeler->relabelled_generation != relabeler->generation;
}

static void relabel_window(relabeler_t *relabeler, int64_t last_id, sqlite3_stmt *update)
{
    row_cursor_seek(relabeler->cursor, last_id - WINDOW_IDS + 1, last_id);
    for (const flow_record_t *stored; (stored = row_cursor_next(relabeler->cursor));) {
        flow_record_t updated = *stored;
        rule_set_apply(relabeler->rules, &updated);
        if (updated.predicted_class != stored->predicted_class ||
            updated.label_source != stored->label_source)
            relabel_row(relabeler->db, update, stored, &updated);
    }
    row_cursor_seek(relabeler->cursor, 0, 0); /* After an error, the statement is still active. */

    /* One damaged row must not block the scan for ever. */
    ntc_error_t err;
    if (relabeler->db->error_code == NTC_EINPUT && !sqlite3_get_autocommit(relabeler->db->handle) &&
        sql_pop_error(relabeler->db, &err) != NTC_OK)
        log_warning("%s; up to %d flows keep their previous labels", err.text, WINDOW_IDS);
}

/** Returns the scan's new next_id, which is 0 at its end. */
static int64_t advance_scan(relabeler_t *relabeler, const relabel_scan_t *scan)
{
    db_t *db = relabeler->db;
    int64_t deadline_ns = clock_get_monotonic_ns() + STEP_MS * NS_PER_MS;
    if (!relabeler->cursor)
        relabeler->cursor = row_cursor_new(db, &scan->filter, CURSOR_DETAILS);
    int64_t first_id, last_id;
    row_cursor_get_id_range(relabeler->cursor, &first_id, &last_id);
    g_autoptr(sqlite3_stmt) update = relabel_prepare(db);
    g_autoptr(sqlite3_stmt) find_next = sql_prepare(db, "SELECT max(id) FROM flow_row WHERE id <= ?", "");
    int64_t next_id = MIN(scan->next_id, last_id);
    do {
        sql_rebind(db, find_next, "i", next_id);
        next_id = sql_step(db, find_next) ? sqlite3_column_int64(find_next, 0) : 0;
        sqlite3_reset(find_next);
        if (next_id < first_id)
            return 0;
        relabel_window(relabeler, next_id, update);
        next_id = MAX(next_id - WINDOW_IDS, 0);
    } while (clock_get_monotonic_ns() < deadline_ns);
    return next_id;
}

int relabeler_run_step(relabeler_t *relabeler, ntc_error_t *err)
{
    db_t *db = relabeler->db;
    GArray *scans = relabeler->scans;
    relabel_scan_t *scan = scans->len ? &g_array_index(scans, relabel_scan_t, 0) : nullptr;
    if (!relabeler_has_work(relabeler) || (scan && !scan->is_ready))
        return NTC_OK;

    rollups_begin_write(db->rollups);
    int64_t next_id = scan ? advance_scan(relabeler, scan) : 0;
    int64_t generation = scan && scans->len > 1 ? scan[1].base_generation : relabeler->generation;
    if (next_id == 0)
        sql_execute(db, "UPDATE store_state SET relabelled_generation = ?", "i", generation);
    int ret = rollups_end_write(db->rollups, false, err);
    if (ret != NTC_OK || next_id == 0)
        g_clear_pointer(&relabeler->cursor, row_cursor_free);
    if (ret != NTC_OK)
        return ret;
    if (next_id > 0) {
        scan->next_id = next_id;
    } else {
        relabeler->relabelled_generation = generation;
        g_array_remove_range(scans, 0, MIN(scans->len, 1));
    }
    return NTC_OK;
}
