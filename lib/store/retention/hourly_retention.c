#include "store/retention/hourly_retention.h"

#include "store/read/cursor.h"
#include "store/totals/counters.h"
#include "store/totals/hourly.h"

enum {
    SIZE_SHARE_DIVISOR = 4,  /* The hourly totals may use max_bytes / SIZE_SHARE_DIVISOR. */
    REDUCED_KEY_LIMIT = 10,  /* Above that size, the oldest hours keep this many keys in each dimension. */
    DAY_BUILD_DELAY_S = 600, /* A day that changed more recently will probably change again. */
    BACKFILL_STEP_IDS = 8192,
    MAX_PENDING_ENTRIES = 200000
};

/** Runs a query with one parameter. Returns false if it has no row. */
static bool find_period(db_t *db, const char *sql, int64_t parameter, int64_t *period_s)
{
    g_autoptr(sqlite3_stmt) query = sql_prepare(db, sql, "i", parameter);
    bool is_found = sql_step(db, query);
    *period_s = is_found ? sqlite3_column_int64(query, 0) : 0;
    return is_found;
}

static int end_step(db_t *db, ntc_error_t *err)
{
    int ret = rollups_end_write(db->rollups, false, err);
    return ret == NTC_OK ? 1 : ret;
}

static void add_rows(db_t *db, row_cursor_t *cursor, time_range_t range)
{
    g_autoptr(totals_table_t) pending = totals_table_new();
    for (const flow_record_t *record; (record = row_cursor_next(cursor));) {
        if (record->flow.end_reason != FLOW_OPEN)
            hourly_add_flow(db, pending, record, range);
        if (totals_table_count_entries(pending) > MAX_PENDING_ENTRIES)
            hourly_write(db, pending);
    }
    hourly_write(db, pending);
}

static int64_t get_unsummarized_id(db_t *db)
{
    return sql_query_integer(db, "SELECT unsummarized_id FROM store_state", "");
}

static int backfill_rows(db_t *db, ntc_error_t *err)
{
    rollups_begin_write(db->rollups);
    int64_t last_id =
        sql_query_integer(db, "SELECT max(id) FROM flow_row WHERE id <= ?", "i", get_unsummarized_id(db));
    int64_t remaining_id = MAX(last_id - BACKFILL_STEP_IDS, 0);
    g_autoptr(row_cursor_t) cursor = row_cursor_new(db, &(flow_filter_t){}, 0);
    row_cursor_seek(cursor, remaining_id + 1, last_id);
    add_rows(db, cursor, TIME_RANGE_ALL);
    sql_execute(db, "UPDATE store_state SET unsummarized_id = ?", "i", remaining_id);
    return end_step(db, err);
}

/* The hour is rebuilt from the flows that are still stored, such as labelled ones, so that relabelling them
 * stays exact. */
static int erase_hour(db_t *db, int64_t hour_s, int64_t counters_before_s, ntc_error_t *err)
{
    rollups_begin_write(db->rollups);
    rollups_flush(db->rollups);
    for (dimension_t dimension = DIMENSION_CLASS; dimension < DIMENSION_END; dimension++) {
        hourly_delete_period(db, dimension, HOUR_S, hour_s);
        hourly_invalidate_day(db, dimension, hour_s);
    }
    time_range_t hour = { hour_s, hour_s + HOUR_S };
    flow_filter_t filter = { .after_id = get_unsummarized_id(db) };
    time_range_apply(hour, &filter);
    g_autoptr(row_cursor_t) cursor = row_cursor_new(db, &filter, 0);
    add_rows(db, cursor, hour);
    sql_execute(db, "DELETE FROM pruned_hour WHERE period = ?", "i", hour_s);
    traffic_counters_delete_services(db, counters_before_s);
    return end_step(db, err);
}

static int reduce_hour(db_t *db, int64_t hour_s, ntc_error_t *err)
{
    rollups_begin_write(db->rollups);
    for (dimension_t dimension = DIMENSION_SERVICE; dimension < DIMENSION_END; dimension++) {
        hourly_limit_keys(db, dimension, HOUR_S, hour_s, REDUCED_KEY_LIMIT);
        hourly_invalidate_day(db, dimension, hour_s);
    }
    sql_execute(db, "UPDATE pruned_hour SET is_reduced = true WHERE period = ?", "i", hour_s);
    return end_step(db, err);
}

bool hourly_retention_is_over_size(const purge_state_t *purge, db_t *db)
{
    int64_t max_bytes = purge->limits.max_bytes / SIZE_SHARE_DIVISOR;
    return max_bytes && sql_query_integer(db, "SELECT period_total_bytes FROM store_state", "") > max_bytes;
}

/* Detail goes first: an hour is erased only once every hour with deleted flows has been reduced. */
static int enforce_size_limit(const purge_state_t *purge, db_t *db, ntc_error_t *err)
{
    int64_t hour_s;
    if (!hourly_retention_is_over_size(purge, db))
        return 0;
    if (find_period(db, "SELECT period FROM pruned_hour WHERE is_reduced = ? ORDER BY period LIMIT 1", false,
                    &hour_s))
        return reduce_hour(db, hour_s, err);
    /* The hour from which flows were deleted last is spared: it may have many stored flows to add again. */
    if (find_period(db,
                    "SELECT period FROM pruned_hour WHERE period < (SELECT period FROM pruned_hour"
                    " ORDER BY deleted DESC, period DESC LIMIT 1) ORDER BY period LIMIT ?",
                    1, &hour_s))
        return erase_hour(db, hour_s, 0, err);
    return 0;
}

static int build_stale_day(db_t *db, int64_t changed_before_s, ntc_error_t *err)
{
    int64_t day_s;
    if (!find_period(db, "SELECT period FROM stale_day WHERE changed < ? LIMIT 1", changed_before_s, &day_s))
        return 0;
    rollups_begin_write(db->rollups);
    for (dimension_t dimension = DIMENSION_CLASS; dimension < DIMENSION_END; dimension++)
        if (sql_query_integer(db, "SELECT changed < ? FROM stale_day WHERE dimension = ? AND period = ?",
                              "iii", changed_before_s, (int64_t)dimension, day_s))
            hourly_build_day(db, dimension, day_s);
    /* Also removes a row with an invalid dimension, which would be found again for ever. */
    sql_execute(db, "DELETE FROM stale_day WHERE period = ? AND changed < ?", "ii", day_s, changed_before_s);
    return end_step(db, err);
}

int hourly_retention_run_step(const purge_state_t *purge, db_t *db, bool is_closing, ntc_error_t *err)
{
    int64_t age_ns = purge->limits.summary_age_ns, expiry_s = purge->now_s - age_ns / NS_PER_S, hour_s;
    if (age_ns &&
        find_period(db, "SELECT period FROM pruned_hour WHERE deleted < ? LIMIT 1", expiry_s, &hour_s))
        return erase_hour(db, hour_s, expiry_s, err);
    int ret = enforce_size_limit(purge, db, err);
    if (ret == 0 && get_unsummarized_id(db) > 0)
        ret = backfill_rows(db, err);
    if (ret == 0)
        ret = build_stale_day(
            db, is_closing ? INT64_MAX : clock_get_realtime_ns() / NS_PER_S - DAY_BUILD_DELAY_S, err);
    return ret ?: sql_pop_error(db, err);
}

int hourly_retention_erase_step(db_t *db, int64_t before_ns, ntc_error_t *err)
{
    int64_t hour_s;
    if (find_period(db, "SELECT period FROM pruned_hour WHERE period <= ? ORDER BY period LIMIT 1",
                    (before_ns - 1) / NS_PER_S, &hour_s))
        return erase_hour(db, hour_s, INT64_MAX, err);
    return sql_pop_error(db, err);
}
