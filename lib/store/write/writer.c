/* The writer thread. Each iteration commits queued rows, relabels some stored rows, runs commands and runs
 * one time slice of retention. Rows remain queued until they are committed, so a write error drops no rows
 * until the queue is full. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/time_slice.h"
#include "store/db/db_writer.h"
#include "store/retention/retention.h"
#include "store/write/row_index_writer.h"
#include "store/write/rows.h"
#include "store/write/state.h"

enum {
    LIVE_INTERVAL_MS = 200,
    OFFLINE_INTERVAL_MS = 1000,
    RETRY_INTERVAL_MS = 250,
    BUSY_TIMEOUT_MS = 100,
    LOCK_LOG_THRESHOLD_MS = 2000, /* Shorter lock contention is not logged. */
    COMMAND_TIMEOUT_MS = 2500,
    CLOSE_TIMEOUT_MS = 3000,
    OFFLINE_LOCK_TIMEOUT_MS = 120000,
    OVERFLOW_CLEAR_MS = 2000, /* An overflow ends after this long without a drop. */
    LIVE_CACHE_KIB = 32768,   /* Large enough to still hold open rows when they are updated. */
    OFFLINE_CACHE_KIB = 4096,
    HEARTBEAT_INSTRUCTIONS = 1000000,
};

typedef struct {
    store_t *store;
    db_t *db;
    retention_t *retention;
    bool has_pending_work;                      /* Start the next iteration without waiting. */
    int64_t closing_since_ns, failing_since_ns; /* 0 if not closing or not failing. */
    bool error_logged;
    size_t stale_bytes; /* The start of the queue that was labelled before the rules last changed. */
    uint64_t last_drop_count, drops_before_overflow;
    int64_t last_drop_ns; /* 0 unless the queue is overflowing. */
} store_writer_t;

/** The work of one iteration, copied or dequeued under store->lock. */
typedef struct {
    GQueue commands;
    GArray *dropped_final_ids;
    writer_task_t *prune_task;
} writer_iteration_t;

static int64_t get_elapsed_ms(int64_t start_ns)
{
    return (clock_get_monotonic_ns() - start_ns) / NS_PER_MS;
}

static bool should_wait(const store_writer_t *writer)
{
    const store_t *store = writer->store;
    if (writer->failing_since_ns)
        return true;
    return !writer->has_pending_work && !store->closing && !store->command_tasks.length &&
           !store->prune_tasks.length &&
           (store->error_code || store->queue.pending_bytes < store->wakeup_threshold_bytes);
}

static void wait_for_work(store_writer_t *writer)
{
    store_t *store = writer->store;
    int64_t timeout_ms = writer->failing_since_ns ? RETRY_INTERVAL_MS
                         : store->live            ? LIVE_INTERVAL_MS
                                                  : OFFLINE_INTERVAL_MS;
    int64_t deadline_ns = clock_get_monotonic_ns() + timeout_ms * NS_PER_MS;
    struct timespec deadline = { deadline_ns / NS_PER_S, deadline_ns % NS_PER_S };
    while (should_wait(writer) &&
           pthread_cond_timedwait(&store->work_available, &store->lock, &deadline) == 0)
        continue;
}

static writer_iteration_t begin_iteration(store_writer_t *writer)
{
    store_t *store = writer->store;
    pthread_mutex_lock(&store->lock);
    wait_for_work(writer);
    store_limits_t limits = store->limits;
    pthread_mutex_unlock(&store->lock);
    retention_set_limits(writer->retention, limits);

    pthread_mutex_lock(&store->lock);
    if (store->closing && !writer->closing_since_ns)
        writer->closing_since_ns = clock_get_monotonic_ns();
    writer_iteration_t iteration = { store->command_tasks, nullptr, g_queue_peek_head(&store->prune_tasks) };
    g_queue_init(&store->command_tasks);
    /* After a write error the in-flight chunks are retried and no more are dequeued, so the last pending
     * chunk continues to fill. */
    if (!store->queue.in_flight_bytes && !store->error_code) {
        /* The other half of the queue fills during the commit. */
        size_t commit_bytes =
            MIN(retention_get_commit_bytes(writer->retention), store->stats.queue_limit / 2);
        row_queue_acquire_chunks(&store->queue,
                                 iteration.commands.length || iteration.prune_task ? SIZE_MAX : commit_bytes);
    }
    /* Deferred while rows are pending, because the rows with these ids may be among them. */
    if (store->dropped_final_ids->len && !store->queue.pending_bytes)
        iteration.dropped_final_ids = g_array_copy(store->dropped_final_ids);
    pthread_mutex_unlock(&store->lock);
    return iteration;
}

static int commit_rows(store_writer_t *writer, const writer_iteration_t *iteration, ntc_error_t *err)
{
    store_t *store = writer->store;
    db_t *db = writer->db;
    if (store->error_code || (!store->queue.in_flight.length && !iteration->dropped_final_ids))
        return NTC_OK;
    int ret = retention_check_free_space(writer->retention, err);
    if (ret != NTC_OK)
        return ret;

    rollups_begin_write(store->rollups);
    uint64_t inserted_count = rows_write(db, store->rollups, &store->queue.in_flight);
    if (iteration->dropped_final_ids)
        rows_end_open(db, store->rollups, iteration->dropped_final_ids, FLOW_END_LOST);
    if ((ret = rollups_end_write(store->rollups, false, err)) != NTC_OK)
        return ret;

    pthread_mutex_lock(&store->lock);
    writer->stale_bytes -= MIN(writer->stale_bytes, store->queue.in_flight_bytes);
    row_queue_release_chunks(&store->queue);
    if (iteration->dropped_final_ids)
        g_array_remove_range(store->dropped_final_ids, 0, iteration->dropped_final_ids->len);
    store->stats.row_count += inserted_count;
    store->stats.written_rows += inserted_count;
    pthread_cond_broadcast(&store->progress_made);
    pthread_mutex_unlock(&store->lock);
    return NTC_OK;
}

static int relabel_rows(store_writer_t *writer, ntc_error_t *err)
{
    store_t *store = writer->store;
    if (store->error_code || !relabeler_has_work(store->relabeler) ||
        (store->live && writer->closing_since_ns))
        return NTC_OK;
    if (writer->stale_bytes == 0)
        relabeler_mark_flushed(store->relabeler);
    int ret = retention_check_free_space(writer->retention, err);
    return ret == NTC_OK ? relabeler_run_step(store->relabeler, err) : ret;
}

/** Applies changed rules to the rows that are queued from now on. Returns true if stored rows need
 * relabelling. */
static bool update_rules(store_writer_t *writer)
{
    store_t *store = writer->store;
    rule_set_t *rules = rule_set_ref(relabeler_update_rules(store->relabeler));
    pthread_mutex_lock(&store->lock);
    rule_set_t *previous_rules = store->rules;
    store->rules = rules;
    if (rules != previous_rules)
        writer->stale_bytes = row_queue_get_bytes(&store->queue);
    pthread_mutex_unlock(&store->lock);
    rule_set_unref(previous_rules);
    return !store->error_code && relabeler_has_work(store->relabeler);
}

/** Offline, every error is fatal except lock contention shorter than OFFLINE_LOCK_TIMEOUT_MS. Live, an error
 * is fatal only CLOSE_TIMEOUT_MS after store_close was called. */
static bool is_fatal(const store_writer_t *writer, int ret)
{
    if (!writer->store->live)
        return ret != NTC_EBUSY || get_elapsed_ms(writer->failing_since_ns) > OFFLINE_LOCK_TIMEOUT_MS;
    return writer->closing_since_ns && get_elapsed_ms(writer->closing_since_ns) > CLOSE_TIMEOUT_MS;
}

static void record_commit_result(store_writer_t *writer, int ret, const ntc_error_t *err)
{
    store_t *store = writer->store;
    if (ret == NTC_OK && writer->error_logged && !store->error_code)
        log_info("%s: writes resumed after %" PRId64 " s", writer->db->path,
                 get_elapsed_ms(writer->failing_since_ns) / 1000);
    if (ret == NTC_OK)
        writer->failing_since_ns = writer->error_logged = 0;
    else if (!writer->failing_since_ns)
        writer->failing_since_ns = clock_get_monotonic_ns();

    bool fatal = ret != NTC_OK && is_fatal(writer, ret);
    if (ret != NTC_OK && !fatal && !writer->error_logged &&
        (ret != NTC_EBUSY || get_elapsed_ms(writer->failing_since_ns) >= LOCK_LOG_THRESHOLD_MS)) {
        log_warning("%s; queuing flows in memory until writes succeed", err->text);
        writer->error_logged = true;
    }
    /* A checkpoint may recover disk space: WAL pages need no more space in the database file, and the WAL
     * can then be reused. */
    if (ret != NTC_OK && ret != NTC_EBUSY)
        sqlite3_wal_checkpoint(writer->db->handle, nullptr);

    pthread_mutex_lock(&store->lock);
    g_strlcpy(store->stats.write_error, writer->error_logged ? err->text : "",
              sizeof(store->stats.write_error));
    if (fatal) {
        store->error_code =
            ntc_fail(&store->error, ret,
                     "%s; %" PRIu64 " flows were stored before the error, and the rest were dropped",
                     err->text, store->stats.written_rows);
        pthread_cond_broadcast(&store->progress_made);
    }
    pthread_mutex_unlock(&store->lock);
}

static void run_commands(store_writer_t *writer, GQueue *commands)
{
    store_t *store = writer->store;
    for (writer_task_t *task; (task = g_queue_peek_head(commands));) {
        rollups_begin_write(store->rollups);
        task->ret = writer->db->error_code ? NTC_OK : task->command(writer->db, task->arg, &task->err);
        bool locked = writer->db->error_code == NTC_EBUSY;
        if (task->ret != NTC_OK)
            sql_set_error(writer->db, task->ret, "%s", task->err.text);
        task->ret = rollups_end_write(store->rollups, false, &task->err);
        if (locked && get_elapsed_ms(task->submitted_ns) < COMMAND_TIMEOUT_MS)
            break;
        pthread_mutex_lock(&store->lock);
        writer_complete_task(store, g_queue_pop_head(commands));
        pthread_mutex_unlock(&store->lock);
    }
    pthread_mutex_lock(&store->lock);
    while (commands->length)
        g_queue_push_head(&store->command_tasks, g_queue_pop_tail(commands));
    pthread_mutex_unlock(&store->lock);
}

static void run_prune(store_writer_t *writer, writer_task_t *task)
{
    store_t *store = writer->store;
    task->ret = retention_run_prune(writer->retention, task->prune_request,
                                    writer->closing_since_ns && store->live, &task->err);
    if (task->ret > 0)
        return;
    pthread_mutex_lock(&store->lock);
    store->stats.row_count -= task->prune_request->deleted_rows;
    store->stats.pruned_rows += task->prune_request->deleted_rows;
    writer_complete_task(store, g_queue_pop_head(&store->prune_tasks));
    pthread_mutex_unlock(&store->lock);
}

static void log_overflow(store_writer_t *writer, uint64_t drop_count, bool is_finished)
{
    if (drop_count > writer->last_drop_count && !writer->last_drop_ns) {
        log_warning("%s: the write queue is full; dropping and counting further flows", writer->db->path);
        writer->drops_before_overflow = writer->last_drop_count;
    }
    if (drop_count > writer->last_drop_count)
        writer->last_drop_ns = clock_get_monotonic_ns();
    writer->last_drop_count = drop_count;
    if (writer->last_drop_ns && (is_finished || (!writer->failing_since_ns &&
                                                 get_elapsed_ms(writer->last_drop_ns) > OVERFLOW_CLEAR_MS))) {
        log_info("%s: %" PRIu64 " flows were dropped while the write queue was full", writer->db->path,
                 drop_count - writer->drops_before_overflow);
        writer->last_drop_ns = 0;
    }
}

/** Updates the statistics. Returns true if the store is closing and no work remains. */
static bool end_iteration(store_writer_t *writer, uint64_t deleted_count)
{
    store_t *store = writer->store;
    uint64_t file_bytes = db_get_disk_usage(writer->db);
    pthread_mutex_lock(&store->lock);
    store->stats.heartbeat++;
    store->stats.file_bytes = file_bytes;
    store->stats.row_count -= deleted_count;
    store->stats.pruned_rows += deleted_count;
    bool has_pending_rows =
        !store->error_code && (row_queue_get_bytes(&store->queue) || store->dropped_final_ids->len);
    bool is_finished = writer->closing_since_ns && !has_pending_rows && !store->command_tasks.length &&
                       !store->prune_tasks.length;
    uint64_t drop_count = store->stats.dropped_flows;
    pthread_mutex_unlock(&store->lock);
    log_overflow(writer, drop_count, is_finished);
    return is_finished;
}

static bool run_iteration(store_writer_t *writer)
{
    store_t *store = writer->store;
    writer_iteration_t iteration = begin_iteration(writer);

    ntc_error_t err;
    int ret = commit_rows(writer, &iteration, &err);
    if (ret == NTC_OK)
        ret = relabel_rows(writer, &err);
    record_commit_result(writer, ret, &err);
    if (iteration.dropped_final_ids)
        g_array_unref(iteration.dropped_final_ids);

    run_commands(writer, &iteration.commands);
    bool is_relabelling = update_rules(writer);
    uint64_t deleted_count = 0;
    if (iteration.prune_task)
        run_prune(writer, iteration.prune_task);
    /* Offline mode has no latency limit, so retention runs to completion and the database never stays above
     * its size limit. */
    if (!store->live || !writer->closing_since_ns)
        writer->has_pending_work = retention_run(writer->retention, !store->live, &deleted_count);
    writer->has_pending_work = writer->has_pending_work || is_relabelling;
    /* A daemon leaves the rest of the relabelling to its next start. */
    return end_iteration(writer, deleted_count) && (store->live || !is_relabelling);
}

/** SQLite progress handler: advances the watchdog heartbeat during a long command, such as a large import. */
static int update_heartbeat(void *arg)
{
    store_t *store = arg;
    pthread_mutex_lock(&store->lock);
    store->stats.heartbeat++;
    pthread_mutex_unlock(&store->lock);
    return 0;
}

void *writer_run_thread(void *arg)
{
    store_t *store = arg;
    pthread_setname_np(pthread_self(), "ntcd-store");
    if (!store->live)
        time_slice_lengthen();
    store_writer_t writer = { store, store->db,
                              retention_new(store->db, store->rollups, store->live, store->last_id_at_open),
                              .has_pending_work = relabeler_has_work(store->relabeler) };
    /* Live mode syncs every commit. A capture file can be reprocessed, so offline mode syncs only the
     * last. */
    sql_execute_script(store->db, "PRAGMA synchronous = %s; PRAGMA cache_size = -%d",
                       store->live ? "FULL" : "NORMAL", store->live ? LIVE_CACHE_KIB : OFFLINE_CACHE_KIB);
    sqlite3_busy_timeout(store->db->handle, BUSY_TIMEOUT_MS);
    sqlite3_progress_handler(store->db->handle, HEARTBEAT_INSTRUCTIONS, update_heartbeat, store);
    while (!run_iteration(&writer))
        continue;
    retention_free(writer.retention);
    /* If this flush fails, the views still aggregate the affected rows, and the next start writes the
     * rollups. */
    sql_execute_script(store->db, "PRAGMA synchronous = FULL");
    rollups_begin_write(store->rollups);
    if (!store->error_code) /* Otherwise it may have entries of rows that were not stored. */
        row_index_writer_flush(store->db->row_index, true);
    rollups_end_write(store->rollups, true, &(ntc_error_t){ "" });
    db_leave_wal_mode(store->db);
    return nullptr;
}
