#include "store/retention/quota.h"

#include <inttypes.h>

#include "base/log.h"
#include "store/catalog/label_resolver.h"
#include "store/read/cursor.h"

enum {
    STEP_ROWS = 8192
};

struct quota {
    db_t *db;
    int64_t rule_count, newest_rule_id; /* Identify the rule set for which the counts are valid. */
    int64_t last_counted_id, total_count;
    GHashTable *flow_counts; /* Rule id -> number of flows that it labels. */
};

quota_t *quota_new(db_t *db)
{
    return g_memdup2(&(quota_t){ db, .flow_counts = g_hash_table_new(nullptr, nullptr) }, sizeof(quota_t));
}

void quota_free(quota_t *quota)
{
    g_hash_table_unref(quota->flow_counts);
    g_free(quota);
}

static int64_t get_flow_count(const quota_t *quota, int64_t rule_id)
{
    return (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(quota->flow_counts, GSIZE_TO_POINTER(rule_id)));
}

/** Resets the counts if the rule set has changed. */
static void sync_rules(quota_t *quota, const GArray *rules)
{
    int64_t newest_id = rules->len ? g_array_index(rules, label_t, rules->len - 1).id : 0;
    if (rules->len != quota->rule_count || newest_id != quota->newest_rule_id) {
        g_hash_table_remove_all(quota->flow_counts);
        *quota = (quota_t){ quota->db, rules->len, newest_id, .flow_counts = quota->flow_counts };
    }
}

/** Counts up to STEP_ROWS rows. Returns true if it reached the last row. */
static bool count_rows(quota_t *quota)
{
    g_autoptr(row_cursor_t) cursor = row_cursor_new(
        quota->db, &(flow_filter_t){ .after_id = quota->last_counted_id }, CURSOR_GROUND_TRUTH);
    for (int remaining = STEP_ROWS; remaining > 0; remaining--) {
        const flow_record_t *current = row_cursor_next(cursor);
        if (!current)
            return true;
        quota->last_counted_id = current->id;
        if (current->ground_truth_origin != LABEL_RULE)
            continue;
        g_hash_table_insert(quota->flow_counts, GSIZE_TO_POINTER(current->ground_truth_label_id),
                            GSIZE_TO_POINTER(get_flow_count(quota, current->ground_truth_label_id) + 1));
        quota->total_count++;
    }
    return false;
}

static void close_rule_if_over_quota(const quota_t *quota, const label_t *rule, int64_t capacity_rows)
{
    int64_t flow_count = get_flow_count(quota, rule->id);
    if (rule->last_id || flow_count < MAX(capacity_rows - quota->total_count, QUOTA_MIN_FLOWS))
        return;
    if (sql_execute(quota->db, "UPDATE label SET last_id = ? WHERE id = ?", "ii", quota->last_counted_id,
                    rule->id))
        log_warning("label %" PRId64 " (%s) reached its quota of store.max_size: its %" PRId64
                    " flows are retained, and new flows are not labelled",
                    rule->id, rule->name, flow_count);
}

/** Removes the imported labels of up to STEP_ROWS of the oldest flows. Returns true if it removed any. */
static bool expire_imported_labels(const quota_t *quota, int64_t capacity_rows)
{
    db_t *db = quota->db;
    int64_t allowed_count = MAX(capacity_rows + capacity_rows / 4 - quota->total_count, QUOTA_MIN_FLOWS);
    int64_t excess_count =
        sql_query_integer(db, "SELECT sum(flows) FROM label WHERE origin = ?", "i", (int64_t)LABEL_IMPORT) -
        allowed_count;
    if (excess_count <= 0)
        return false;
    g_autofree char *is_import =
        g_strdup_printf("label_id IN (SELECT id FROM label WHERE origin = %d)", LABEL_IMPORT);
    g_autofree char *find_sql = g_strdup_printf(
        "SELECT max(flow_id) FROM (SELECT flow_id FROM flow_label WHERE %s ORDER BY flow_id LIMIT ?)",
        is_import);
    long long last_flow_id = sql_query_integer(db, find_sql, "i", MIN(excess_count, STEP_ROWS));
    if (!last_flow_id)
        return false;
    sql_execute_script(
        db,
        "SAVEPOINT expire_labels;"
        "UPDATE label SET flows = flows - expired FROM (SELECT label_id, count(*) AS expired FROM flow_label"
        " WHERE flow_id <= %lld AND %s GROUP BY label_id) WHERE id = label_id;"
        "DELETE FROM flow_label WHERE flow_id <= %lld AND %s;"
        "DELETE FROM label WHERE origin = %d AND flows = 0;"
        "RELEASE expire_labels",
        last_flow_id, is_import, last_flow_id, is_import, LABEL_IMPORT);
    if (db->error_code)
        sqlite3_exec(db->handle, "ROLLBACK TO expire_labels; RELEASE expire_labels", nullptr, nullptr,
                     nullptr);
    else if (excess_count <= STEP_ROWS)
        log_warning("imported labels exceeded their quota of store.max_size, so those of flows up to id %lld "
                    "were removed",
                    last_flow_id);
    return !db->error_code;
}

int quota_run_step(quota_t *quota, int64_t capacity_rows, ntc_error_t *err)
{
    db_t *db = quota->db;
    /* Below capacity_rows / 2 rows no rule can reach its quota, so a small database is never scanned. */
    if (!sql_query_integer(db, "SELECT flow_rows >= ? FROM store_state", "i", capacity_rows / 2))
        return sql_pop_error(db, err);
    g_autoptr(GArray) rules = label_resolver_load_labels(db, true);
    if (db->error_code)
        return sql_pop_error(db, err);
    sync_rules(quota, rules);
    if (expire_imported_labels(quota, capacity_rows))
        return 1;
    if (rules->len == 0)
        return sql_pop_error(db, err);
    /* last_id may be set only at the last row; otherwise flows that are already labelled would lose their
     * label. */
    if (!count_rows(quota))
        return 1;
    for (guint i = 0; i < rules->len; i++)
        close_rule_if_over_quota(quota, &g_array_index(rules, label_t, i), capacity_rows);
    return sql_pop_error(db, err);
}
