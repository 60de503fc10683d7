#include "store/retention/retention.h"

#include <inttypes.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/log.h"
#include "store/db/checkpointer.h"
#include "store/db/db_writer.h"
#include "store/retention/hourly_retention.h"
#include "store/retention/quota.h"
#include "store/retention/retention_clock.h"

enum {
    TIME_SLICE_MS = 100,
    CLOCK_STORE_INTERVAL_S = 600,
    WAL_ERASE_INTERVAL_S = 600,
    RESCAN_INTERVAL_S = 86400,
    RESCAN_DELAY_PER_ROW_NS = 50000, /* Per skipped row; bounds the fraction of time spent on rescans. */
    RULE_QUOTA_DIVISOR = 2,          /* Rule-labelled rows may use max_bytes / RULE_QUOTA_DIVISOR. */
    MAX_WAL_STEPS = 4,               /* A WAL above this many step_bytes is pinned by a reader. */
};

struct retention {
    db_t *db;
    rollups_t *rollups;
    bool live;
    int64_t last_id_at_open;
    quota_t *quota;
    checkpointer_t *checkpointer;
    retention_clock_t clock;
    purge_state_t purge, manual_purge;
    int64_t step_bytes;
    bool configured, pruning;
    int64_t last_rescan_ns;
    int64_t next_wal_erase_ns;
    uint64_t erased_count;                         /* purge.deleted_count when the WAL was last erased. */
    int64_t last_label_sequence, last_label_count; /* Values at the previous check. */
    bool logged_deletion, logged_over_limit, logged_error;
};

retention_t *retention_new(db_t *db, rollups_t *rollups, bool live, int64_t last_id_at_open)
{
    retention_t *retention = g_new(retention_t, 1);
    *retention =
        (retention_t){ db, rollups, live, last_id_at_open, quota_new(db), .purge.before_ns = INT64_MIN };
    return retention;
}

static void build_remaining_days(retention_t *retention)
{
    ntc_error_t err;
    rollups_begin_write(retention->rollups);
    int ret = rollups_end_write(retention->rollups, true, &err);
    while (ret >= 0 && hourly_retention_run_step(&retention->purge, retention->db, true, &err) > 0)
        continue;
}

void retention_free(retention_t *retention)
{
    const purge_state_t *purge = &retention->purge;
    if (!retention->live && purge->deleted_count)
        log_warning("%s: retention removed the oldest %" PRIu64 " stored flows%s; increase %s to retain more",
                    retention->db->path, purge->deleted_count,
                    purge->last_deleted_id > retention->last_id_at_open ? ", including flows from this run"
                                                                        : "",
                    purge->limits.max_age_ns ? "store.max_size or store.max_age" : "store.max_size");
    if (!retention->live) /* A daemon builds them later, so that it stops quickly. */
        build_remaining_days(retention);
    retention_clock_store(&retention->clock, retention->db, NS_PER_S);
    checkpointer_free(retention->checkpointer);
    quota_free(retention->quota);
    g_free(retention);
}

void retention_set_limits(retention_t *retention, store_limits_t limits)
{
    purge_state_t *purge = &retention->purge;
    if (retention->configured && memcmp(&limits, &purge->limits, sizeof(limits)) == 0)
        return;
    retention->configured = true;
    purge->limits = limits;
    purge_restart_scan(purge);
    struct statvfs fs_stats;
    if (statvfs(retention->db->path, &fs_stats) == 0 && fs_stats.f_blocks)
        limits.max_bytes = MIN(limits.max_bytes ? limits.max_bytes : INT64_MAX,
                               (int64_t)(fs_stats.f_blocks * fs_stats.f_frsize));
    int64_t step_bytes = retention->step_bytes = purge_get_step_bytes(limits);
    int64_t page_bytes = sql_query_integer(retention->db, "PRAGMA page_size", "");
    int64_t step_pages = MAX(step_bytes / MAX(page_bytes, 1), 1);
    g_clear_pointer(&retention->checkpointer, checkpointer_free);
    /* A size limit reserves no space for the larger WAL of a checkpointer. */
    bool has_checkpointer = !retention->live && !purge->limits.max_bytes;
    int64_t wal_steps = has_checkpointer ? MAX_WAL_STEPS - 1 : 1;
    sql_execute_script(retention->db, "PRAGMA wal_autocheckpoint = %lld; PRAGMA journal_size_limit = %lld",
                       (long long)step_pages, (long long)step_bytes * (wal_steps + 1));
    if (has_checkpointer)
        retention->checkpointer = checkpointer_new(retention->db, (int)(step_pages * wal_steps));
}

size_t retention_get_commit_bytes(const retention_t *retention)
{
    return retention->step_bytes;
}

/* Disables the busy timeout: waiting for a reader in every iteration would slow the writer. */
static bool try_truncate_wal(db_t *db)
{
    int64_t busy_timeout_ms = sql_query_integer(db, "PRAGMA busy_timeout", "");
    sqlite3_busy_timeout(db->handle, 0);
    bool truncated = db_truncate_wal(db);
    sqlite3_busy_timeout(db->handle, (int)busy_timeout_ms);
    return truncated;
}

static bool is_wal_pinned(retention_t *retention)
{
    uint64_t max_wal_bytes = MAX_WAL_STEPS * retention->step_bytes;
    return db_get_file_size(retention->db, "-wal") > max_wal_bytes && !try_truncate_wal(retention->db);
}

/* On a quiet link, deleted rows would stay indefinitely in old WAL frames and in the pages that await a
 * checkpoint. */
static void erase_deleted_rows(retention_t *retention)
{
    int64_t now_ns = clock_get_monotonic_ns();
    if (retention->erased_count == retention->purge.deleted_count || now_ns < retention->next_wal_erase_ns ||
        !try_truncate_wal(retention->db))
        return;
    retention->erased_count = retention->purge.deleted_count;
    retention->next_wal_erase_ns = now_ns + WAL_ERASE_INTERVAL_S * NS_PER_S;
}

int retention_check_free_space(retention_t *retention, ntc_error_t *err)
{
    /* Deleting rows needs WAL space, so a database on a completely full disk could not be pruned. */
    struct statvfs fs_stats;
    if (retention->live && statvfs(retention->db->path, &fs_stats) == 0 && fs_stats.f_blocks &&
        fs_stats.f_bavail * fs_stats.f_frsize < (uint64_t)(MAX_WAL_STEPS * retention->step_bytes))
        return ntc_fail(err, -ENOSPC, "%s: the disk is full", retention->db->path);

    uint64_t limit = retention->purge.limits.max_bytes;
    /* The WAL of a full database may reach limit / 4, so that a backup or a long query causes no drops. */
    if (!is_wal_pinned(retention) || !limit || db_get_disk_usage(retention->db) <= limit ||
        db_get_file_size(retention->db, "-wal") <= limit / 4)
        return NTC_OK;
    return ntc_fail(err, NTC_EBUSY,
                    "%s: a reader has an open transaction, and the WAL has grown beyond store.max_size",
                    retention->db->path);
}

/** Restarts the purge scan when skipped rows may have become deletable: the labels have changed, or the rows
 * were open. */
static void restart_scan_if_stale(retention_t *retention)
{
    db_t *db = retention->db;
    if (!retention->purge.last_scanned_id)
        return;
    int64_t label_sequence =
        sql_query_integer(db, "SELECT seq FROM sqlite_sequence WHERE name = 'label'", "");
    int64_t label_count = sql_query_integer(db, "SELECT count(*) + coalesce(sum(flows), 0) FROM label", "");
    int64_t rescan_delay_ns = retention->purge.skipped_open_row
                                  ? NS_PER_S + retention->purge.skipped_count * RESCAN_DELAY_PER_ROW_NS
                                  : RESCAN_INTERVAL_S * NS_PER_S;
    if (label_sequence != retention->last_label_sequence || label_count != retention->last_label_count ||
        clock_get_monotonic_ns() - retention->last_rescan_ns > rescan_delay_ns) {
        purge_restart_scan(&retention->purge);
        retention->last_rescan_ns = clock_get_monotonic_ns();
    }
    retention->last_label_sequence = label_sequence;
    retention->last_label_count = label_count;
}

/* The hourly totals go first, so that flows are not deleted for space that the totals must give up. */
static int run_step(retention_t *retention, purge_state_t *purge, ntc_error_t *err)
{
    db_t *db = retention->db;
    int hourly_ret = hourly_retention_run_step(purge, db, false, err);
    if (hourly_ret != 0 && hourly_ret != NTC_EINPUT && hourly_retention_is_over_size(purge, db))
        return hourly_ret;
    bool has_limit = purge->limits.max_age_ns || purge->limits.max_bytes || purge == &retention->manual_purge;
    int ret = has_limit ? purge_run_step(purge, db, retention->rollups, err) : 0;
    if (ret == 0 && purge->erase_totals_before_ns)
        ret = hourly_retention_erase_step(db, purge->erase_totals_before_ns, err);
    return ret ?: hourly_ret;
}

static int run_purge_slice(retention_t *retention, purge_state_t *purge, bool run_to_completion,
                           ntc_error_t *err)
{
    int64_t deadline_ns = clock_get_monotonic_ns() + TIME_SLICE_MS * NS_PER_MS;
    int ret;
    do
        ret = run_step(retention, purge, err);
    while (ret > 0 && (run_to_completion || clock_get_monotonic_ns() < deadline_ns));
    return ret;
}

static int enforce_rule_quota(retention_t *retention, bool run_to_completion, ntc_error_t *err)
{
    int64_t capacity_bytes = retention->purge.limits.max_bytes / RULE_QUOTA_DIVISOR;
    if (!capacity_bytes)
        return NTC_OK;
    int64_t capacity_rows = capacity_bytes / purge_estimate_row_bytes(retention->db);
    int64_t deadline_ns = clock_get_monotonic_ns() + TIME_SLICE_MS * NS_PER_MS;
    int ret;
    do
        ret = quota_run_step(retention->quota, capacity_rows, err);
    while (ret > 0 && (run_to_completion || clock_get_monotonic_ns() < deadline_ns));
    return ret;
}

/** Returns true if `condition` is true and *previous is false. Stores `condition` in *previous. */
static bool is_rising_edge(bool *previous, bool condition)
{
    bool rising = condition && !*previous;
    *previous = condition;
    return rising;
}

static void log_state_changes(retention_t *retention, int ret, const ntc_error_t *err)
{
    const purge_state_t *purge = &retention->purge;
    const char *path = retention->db->path;
    if (is_rising_edge(&retention->logged_deletion, retention->live && purge->deleted_count))
        log_info("%s: store.max_age or store.max_size reached; removing the oldest stored flows", path);
    if (is_rising_edge(&retention->logged_over_limit, purge->over_limit || retention->logged_over_limit))
        log_warning(
            "%s: labelled flows, open flows and models exceed store.max_size; increase it, or remove labels",
            path);
    /* Errors that block all writes are logged in writer.c. */
    if (is_rising_edge(&retention->logged_error, ret == NTC_EINPUT))
        log_warning("%s; retention is blocked", err->text);
}

bool retention_run(retention_t *retention, bool run_to_completion, uint64_t *deleted_count)
{
    purge_state_t *purge = &retention->purge;
    *deleted_count = 0;
    purge->now_s =
        retention_clock_update(&retention->clock, retention->db, purge->limits.max_age_ns, !retention->live);
    retention_clock_store(&retention->clock, retention->db, CLOCK_STORE_INTERVAL_S * NS_PER_S);
    /* While a reader pins the WAL, deleting rows only enlarges it. */
    if (is_wal_pinned(retention))
        return false;
    restart_scan_if_stale(retention);
    uint64_t previous_deleted_count = purge->deleted_count;
    ntc_error_t err;
    bool quota_pending = enforce_rule_quota(retention, run_to_completion, &err) > 0;
    int ret = run_purge_slice(retention, purge, run_to_completion, &err);
    *deleted_count = purge->deleted_count - previous_deleted_count;
    log_state_changes(retention, ret, &err);
    if (ret == 0)
        erase_deleted_rows(retention);
    return quota_pending || ret > 0;
}

int retention_run_prune(retention_t *retention, store_prune_request_t *request, bool cancel, ntc_error_t *err)
{
    purge_state_t *purge = &retention->manual_purge;
    if (!retention->pruning)
        *purge = (purge_state_t){ request->before_ns, request->limits, retention->purge.now_s,
                                  .release_all_free_pages = true };
    if (request->erases_totals)
        purge->erase_totals_before_ns = request->before_ns == INT64_MIN ? INT64_MAX : request->before_ns;
    int ret = cancel ? ntc_fail(err, NTC_EFAILED, "ntcd stopped before the prune completed")
                     : run_purge_slice(retention, purge, false, err);
    if ((retention->pruning = ret > 0))
        return ret;
    db_truncate_wal(retention->db);
    request->deleted_rows = purge->deleted_count;
    request->retained_labelled_rows = purge->skipped_labelled_count;
    request->file_bytes = db_get_disk_usage(retention->db);
    return ret;
}
