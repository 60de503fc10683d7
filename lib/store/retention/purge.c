#include "store/retention/purge.h"

#include "store/catalog/events.h"
#include "store/db/schema.h"
#include "store/read/cursor.h"
#include "store/write/row_index_writer.h"

enum {
    STEP_MIN_BYTES = 32 << 10,
    STEP_MAX_BYTES = 8 << 20,
    STEPS_PER_SIZE_LIMIT = 32,
    /* Headroom below max_bytes, in steps: for one transaction in the database file, and for the WAL, which
     * holds the pages written before its last checkpoint plus one transaction. Index pages add to both. */
    RESERVED_STEPS = 7,
    STEP_MAX_ROWS = 4096,
    STEP_MAX_PAGES = 256,
    FREELIST_DIVISOR = 8,    /* Up to page_count / FREELIST_DIVISOR free pages are retained for new rows. */
    FREELIST_MIN_PAGES = 64, /* Lower bound of that allowance. */
    MAX_CLOCK_SKEW_S = 86400,
};

/** State of one purge transaction. */
typedef struct {
    purge_state_t *purge;
    db_t *db;
    int64_t now_s;
    int64_t excess_bytes;      /* Used bytes above the allowed size. */
    int64_t reclaimable_pages; /* Free pages to return to the file system. */
    rollups_t *rollups;
    int64_t range_first_id, range_last_id; /* Consecutive rows pending deletion. */
} purge_step_t;

int64_t purge_get_step_bytes(store_limits_t limits)
{
    return limits.max_bytes ? CLAMP(limits.max_bytes / STEPS_PER_SIZE_LIMIT, STEP_MIN_BYTES, STEP_MAX_BYTES)
                            : STEP_MAX_BYTES;
}

int64_t purge_estimate_row_bytes(db_t *db)
{
    int64_t page_count =
        sql_query_integer(db, "PRAGMA page_count", "") - sql_query_integer(db, "PRAGMA freelist_count", "");
    int64_t model_bytes_total = sql_query_integer(db, "SELECT sum(length(zstd)) FROM model", "");
    int64_t hourly_bytes = sql_query_integer(db, "SELECT period_total_bytes FROM store_state", "");
    int64_t row_count = sql_query_integer(db, "SELECT flow_rows FROM store_state", "");
    int64_t bytes =
        (page_count * sql_query_integer(db, "PRAGMA page_size", "") - model_bytes_total - hourly_bytes) /
        MAX(row_count, 1);
    return CLAMP(bytes, 64, 64 << 10);
}

void purge_restart_scan(purge_state_t *purge)
{
    purge->last_scanned_id = purge->skipped_count = 0;
    purge->skipped_open_row = false;
}

static void measure_usage(purge_step_t *step)
{
    store_limits_t limits = step->purge->limits;
    int64_t page_bytes = sql_query_integer(step->db, "PRAGMA page_size", "");
    int64_t page_count = sql_query_integer(step->db, "PRAGMA page_count", "");
    int64_t free_pages = sql_query_integer(step->db, "PRAGMA freelist_count", "");
    int64_t used_bytes = (page_count - free_pages) * page_bytes;
    step->reclaimable_pages = 0;
    if (limits.max_bytes && page_bytes) {
        int64_t allowed_bytes = limits.max_bytes - RESERVED_STEPS * purge_get_step_bytes(limits);
        step->excess_bytes = used_bytes - allowed_bytes;
        /* Free pages within two steps of the allowed size will be reused soon, so they are not reclaimed. */
        step->reclaimable_pages =
            MIN(free_pages, page_count - (allowed_bytes + 2 * purge_get_step_bytes(limits)) / page_bytes);
    }
    int64_t retained_free_pages =
        step->purge->release_all_free_pages ? 0 : MAX(page_count / FREELIST_DIVISOR, FREELIST_MIN_PAGES);
    step->reclaimable_pages = MAX(step->reclaimable_pages, free_pages - retained_free_pages);
}

static bool is_expired(const purge_step_t *step, const flow_record_t *current)
{
    int64_t max_age_ns = step->purge->limits.max_age_ns;
    return max_age_ns && step->purge->now_s - current->stored_s > max_age_ns / NS_PER_S;
}

static bool meets_purge_condition(const purge_step_t *step, const flow_record_t *current)
{
    return step->excess_bytes > 0 || is_expired(step, current) ||
           current->flow.last_ns < step->purge->before_ns;
}

/** Given a row that does not meet the purge condition, returns true if later rows still might. */
static bool should_continue_scan(const purge_step_t *step, const flow_record_t *current)
{
    /* A row inserted while the system clock was far ahead must not stop the scan. */
    return step->purge->before_ns != INT64_MIN ||
           (step->purge->limits.max_age_ns && current->stored_s > step->now_s + MAX_CLOCK_SKEW_S);
}

static void delete_range(purge_step_t *step, sqlite3_stmt *delete_statement)
{
    if (!step->range_first_id)
        return;
    sql_rebind(step->db, delete_statement, "ii", step->range_first_id, step->range_last_id);
    sql_step(step->db, delete_statement);
    step->range_first_id = 0;
}

static void delete_rows(purge_step_t *step)
{
    purge_state_t *purge = step->purge;
    g_autoptr(row_cursor_t) cursor =
        row_cursor_new(step->db, &(flow_filter_t){ .after_id = purge->last_scanned_id },
                       CURSOR_DETAILS | CURSOR_GROUND_TRUTH);
    g_autoptr(sqlite3_stmt) delete_statement =
        sql_prepare(step->db, "DELETE FROM flow_row WHERE id BETWEEN ? AND ?", "");
    int64_t row_bytes = purge_estimate_row_bytes(step->db);
    int64_t remaining = CLAMP(purge_get_step_bytes(purge->limits) / row_bytes, 64, STEP_MAX_ROWS);
    for (const flow_record_t *current; remaining > 0 && (current = row_cursor_next(cursor)); remaining--) {
        bool is_purgeable = meets_purge_condition(step, current);
        if (!is_purgeable && !should_continue_scan(step, current))
            break;
        purge->last_scanned_id = current->id;
        bool is_labelled = is_purgeable && current->ground_truth;
        purge->skipped_labelled_count += is_labelled;
        if (!is_purgeable || is_labelled || current->flow.end_reason == FLOW_OPEN) {
            purge->skipped_count++;
            purge->skipped_open_row |= is_purgeable && !is_labelled;
            delete_range(step, delete_statement);
            continue;
        }
        step->range_first_id = step->range_first_id ? step->range_first_id : current->id;
        step->range_last_id = purge->last_deleted_id = current->id;
        step->excess_bytes -= row_bytes;
        rollups_remove_flow(step->rollups, current, purge->now_s);
        purge->deleted_count++;
    }
    delete_range(step, delete_statement);
}

/** Checks without the write lock, so that an idle store never takes it. */
static bool has_rows_to_scan(const purge_step_t *step)
{
    const purge_state_t *purge = step->purge;
    g_autoptr(sqlite3_stmt) next_row =
        sql_prepare(step->db, "SELECT stored FROM flow_row WHERE id > ? ORDER BY id LIMIT 1", "i",
                    purge->last_scanned_id);
    if (!sql_step(step->db, next_row))
        return false;
    flow_record_t current = { .stored_s = sqlite3_column_int64(next_row, 0), .flow.last_ns = INT64_MAX };
    return meets_purge_condition(step, &current) || should_continue_scan(step, &current);
}

int purge_run_step(purge_state_t *purge, db_t *db, rollups_t *rollups, ntc_error_t *err)
{
    purge_step_t step = { purge, db, clock_get_realtime_ns() / NS_PER_S, .rollups = rollups };
    measure_usage(&step);
    bool has_rows = has_rows_to_scan(&step);
    if (!has_rows && step.reclaimable_pages <= 0) {
        purge->over_limit = step.excess_bytes > 0;
        return sql_pop_error(db, err);
    }

    purge_state_t saved_state = *purge;
    rollups_begin_write(rollups);
    if (has_rows) {
        /* Overwriting the freed pages doubles the writes. At the size limit new rows reuse them at once
         * instead. */
        sql_execute_script(db, "PRAGMA secure_delete = %s", step.excess_bytes > 0 ? "FAST" : "ON");
        delete_rows(&step);
        if (purge->deleted_count > saved_state.deleted_count)
            row_index_writer_remove(db->row_index, saved_state.last_scanned_id + 1, purge->last_deleted_id);
        events_delete_expired(db, purge->last_deleted_id);
        sql_execute(db, "UPDATE store_state SET flow_rows = flow_rows - ?", "i",
                    (int64_t)(purge->deleted_count - saved_state.deleted_count));
    } else {
        int64_t page_count =
            MIN(step.reclaimable_pages, CLAMP(purge_get_step_bytes(purge->limits) >> 15, 4, STEP_MAX_PAGES));
        sql_execute_script(db, "PRAGMA incremental_vacuum(%d)", (int)page_count);
    }
    /* Measures again to detect progress: if auto_vacuum was disabled externally, no pages are reclaimed. */
    int64_t previous_reclaimable_pages = step.reclaimable_pages;
    measure_usage(&step);
    sql_execute_script(db, "PRAGMA secure_delete = FAST");
    int ret = rollups_end_write(rollups, false, err);
    if (ret == NTC_OK)
        return has_rows ? purge->last_scanned_id > saved_state.last_scanned_id
                        : step.reclaimable_pages < previous_reclaimable_pages;
    *purge = saved_state;
    return ret;
}
