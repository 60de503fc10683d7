#include "store/write/store.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "store/catalog/label_resolver.h"
#include "store/catalog/models.h"
#include "store/db/db_writer.h"
#include "store/write/row_index_writer.h"
#include "store/write/rows.h"
#include "store/write/state.h"

enum {
    LIVE_QUEUE_BYTES = 64 << 20,
    OFFLINE_QUEUE_BYTES = 8 << 20,
    BULK_PAGE_BYTES = 16384, /* Faster for large transactions, but small ones would write twice as much. */
    WAKEUP_THRESHOLD_BYTES = 2 << 20,
    BACKLOG_DIVISOR = 8 /* The writer has a backlog if 1 / this of the queue is full. */
};

static int recover_state(store_t *store, ntc_error_t *err)
{
    db_t *db = store->db;
    rows_register(db);
    store->rollups = db->rollups = rollups_new(db, store->live);
    db->row_index = row_index_writer_new(db);
    rollups_begin_write(store->rollups);
    store->last_id_at_open = store->last_id = sql_query_integer(db, "SELECT last_id FROM store_state", "");
    store->stats.row_count = sql_query_integer(db, "SELECT flow_rows FROM store_state", "");
    store->stats.file_bytes = db_get_disk_usage(db);
    store->relabeler = relabeler_new(db);
    store->rules = label_resolver_get_rules(db);
    uint64_t closed_count = rows_end_open(db, store->rollups, nullptr, FLOW_END_CRASH);
    int ret = rollups_end_write(store->rollups, true, err);
    if (ret == NTC_OK)
        ret = db_interrupt_jobs(db, err);
    if (ret == NTC_OK && closed_count)
        log_warning("%s: the previous run did not shut down cleanly; closed %" G_GUINT64_FORMAT
                    " open flows with end_reason 'crash'",
                    db->path, closed_count);
    return ret;
}

static int start_writer(store_t *store, ntc_error_t *err)
{
    if ((store->completion_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return ntc_fail_errno(err, "cannot start the database writer thread");
    /* Blocks all signals in the writer thread. Exceeding RLIMIT_FSIZE then gives EFBIG instead of
     * terminating the process with SIGXFSZ. */
    sigset_t all_signals, saved_mask;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_BLOCK, &all_signals, &saved_mask);
    errno = pthread_create(&store->thread, nullptr, writer_run_thread, store);
    int ret = errno ? ntc_fail_errno(err, "cannot start the database writer thread") : NTC_OK;
    pthread_sigmask(SIG_SETMASK, &saved_mask, nullptr);
    return ret;
}

static void store_free(store_t *store)
{
    rule_set_unref(store->rules);
    relabeler_free(store->relabeler);
    rollups_free(store->rollups);
    if (store->db)
        row_index_writer_free(store->db->row_index);
    db_close(store->db);
    if (store->completion_fd >= 0)
        close(store->completion_fd);
    row_queue_acquire_chunks(&store->queue, SIZE_MAX);
    row_queue_release_chunks(&store->queue);
    g_array_unref(store->dropped_final_ids);
    pthread_cond_destroy(&store->progress_made);
    pthread_cond_destroy(&store->work_available);
    pthread_mutex_destroy(&store->lock);
    g_free(store);
}

static int write_batch(record_sink_t *sink, flow_record_t *records, size_t count)
{
    return store_write_records((store_t *)sink, records, count);
}

int store_open(const store_options_t *options, store_t **out, ntc_error_t *err)
{
    store_t *store = g_new0(store_t, 1);
    store->sink.write_batch = write_batch;
    store->live = options->live;
    store->limits = options->limits;
    store->completion_fd = -1;
    store->stats.queue_limit = options->queue_bytes ? options->queue_bytes
                               : options->live      ? LIVE_QUEUE_BYTES
                                                    : OFFLINE_QUEUE_BYTES;
    store->wakeup_threshold_bytes = MIN(WAKEUP_THRESHOLD_BYTES, store->stats.queue_limit / 4 + 1);
    store->dropped_final_ids = g_array_new(false, false, sizeof(int64_t));
    pthread_mutex_init(&store->lock, nullptr);
    pthread_cond_init(&store->progress_made, nullptr);
    pthread_condattr_t monotonic_attr;
    pthread_condattr_init(&monotonic_attr);
    pthread_condattr_setclock(&monotonic_attr, CLOCK_MONOTONIC);
    pthread_cond_init(&store->work_available, &monotonic_attr);
    pthread_condattr_destroy(&monotonic_attr);

    if (options->live)
        db_restore_group_access(options->path);
    int page_bytes = options->live || options->limits.max_bytes ? DB_PAGE_BYTES : BULK_PAGE_BYTES;
    int ret = db_open_writer(options->path, schema_get_current(), page_bytes, &store->db, err);
    if (ret == NTC_OK)
        ret = recover_state(store, err);
    if (ret == NTC_OK)
        ret = start_writer(store, err);
    if (ret == NTC_OK)
        *out = store;
    else
        store_free(store);
    return ret;
}

int store_close(store_t *store, ntc_error_t *err)
{
    if (!store)
        return NTC_OK;
    pthread_mutex_lock(&store->lock);
    store->closing = true;
    pthread_cond_signal(&store->work_available);
    pthread_mutex_unlock(&store->lock);
    pthread_join(store->thread, nullptr);
    /* A completion callback may submit further commands, which fail immediately. */
    while (store->completed_tasks.length)
        store_dispatch_completions(store);
    int ret = store->error_code;
    if (ret != NTC_OK)
        *err = store->error;
    store_free(store);
    return ret;
}

void store_set_limits(store_t *store, store_limits_t limits)
{
    pthread_mutex_lock(&store->lock);
    store->limits = limits;
    pthread_mutex_unlock(&store->lock);
}

static bool is_queue_full(const store_t *store)
{
    return row_queue_get_bytes(&store->queue) >= store->stats.queue_limit;
}

/** A writer with a backlog stores each new flow once, when it ends, which takes less than half of the time.
 */
static bool must_wait_for_end(const store_t *store, const flow_record_t *row)
{
    return store->live && row->flow.end_reason == FLOW_OPEN && row->id == 0 &&
           row_queue_get_bytes(&store->queue) >= store->stats.queue_limit / BACKLOG_DIVISOR;
}

/** An open flow is enqueued again when it ends, so only ended flows count as dropped. */
static void drop_row(store_t *store, const flow_record_t *row)
{
    if (row->flow.end_reason == FLOW_OPEN)
        return;
    store->stats.dropped_flows++;
    if (row->id)
        g_array_append_val(store->dropped_final_ids, row->id);
}

int store_write_records(store_t *store, flow_record_t *records, size_t count)
{
    pthread_mutex_lock(&store->lock);
    int64_t now_s = clock_get_realtime_ns() / NS_PER_S;
    for (flow_record_t *row = records; row < records + count; row++) {
        while (!store->live && !store->error_code && is_queue_full(store)) {
            pthread_cond_signal(&store->work_available);
            pthread_cond_wait(&store->progress_made, &store->lock);
        }
        row->stored_s = now_s;
        rule_set_apply(store->rules, row); /* Under the lock, so that the relabeler misses no row. */
        row->is_dropped = is_queue_full(store) || must_wait_for_end(store, row);
        if (row->is_dropped) {
            drop_row(store, row);
            continue;
        }
        bool is_new = row->id == 0;
        if (is_new)
            row->id = ++store->last_id;
        row_queue_push(&store->queue, row, is_new);
    }
    if (store->queue.pending_bytes >= store->wakeup_threshold_bytes && store->queue.in_flight_bytes == 0)
        pthread_cond_signal(&store->work_available);
    int ret = store->live ? NTC_OK : store->error_code;
    pthread_mutex_unlock(&store->lock);
    return ret;
}

record_sink_t *store_get_sink(store_t *store)
{
    return &store->sink;
}

void store_get_stats(store_t *store, store_stats_t *out)
{
    pthread_mutex_lock(&store->lock);
    *out = store->stats;
    out->queued_bytes = row_queue_get_bytes(&store->queue);
    pthread_mutex_unlock(&store->lock);
}

void writer_complete_task(store_t *store, writer_task_t *task)
{
    task->finished = true;
    pthread_cond_broadcast(&store->progress_made);
    if (task->on_complete) {
        g_queue_push_tail(&store->completed_tasks, task);
        eventfd_write(store->completion_fd, 1);
    }
}

/** The caller must hold store->lock. */
static writer_task_t *enqueue_task(store_t *store, const writer_task_t *initial_task)
{
    writer_task_t *task = g_memdup2(initial_task, sizeof(*task));
    task->submitted_ns = clock_get_monotonic_ns();
    if (store->closing) {
        task->ret = ntc_fail(&task->err, NTC_EFAILED, "ntcd is stopping");
        writer_complete_task(store, task);
    } else {
        g_queue_push_tail(task->prune_request ? &store->prune_tasks : &store->command_tasks, task);
        pthread_cond_signal(&store->work_available);
    }
    return task;
}

void store_submit_command(store_t *store, store_command_fn *command, store_completion_fn *on_complete,
                          void *arg)
{
    pthread_mutex_lock(&store->lock);
    enqueue_task(store, &(writer_task_t){ .command = command, .on_complete = on_complete, .arg = arg });
    pthread_mutex_unlock(&store->lock);
}

void store_submit_prune(store_t *store, store_prune_request_t *request, store_completion_fn *on_complete,
                        void *arg)
{
    pthread_mutex_lock(&store->lock);
    enqueue_task(store, &(writer_task_t){ .prune_request = request, .on_complete = on_complete, .arg = arg });
    pthread_mutex_unlock(&store->lock);
}

int store_run_command(store_t *store, store_command_fn *command, void *arg, ntc_error_t *err)
{
    pthread_mutex_lock(&store->lock);
    g_autofree writer_task_t *task = enqueue_task(store, &(writer_task_t){ .command = command, .arg = arg });
    while (!task->finished)
        pthread_cond_wait(&store->progress_made, &store->lock);
    pthread_mutex_unlock(&store->lock);
    if (task->ret != NTC_OK)
        *err = task->err;
    return task->ret;
}

int store_get_completion_fd(const store_t *store)
{
    return store->completion_fd;
}

void store_dispatch_completions(store_t *store)
{
    pthread_mutex_lock(&store->lock);
    eventfd_read(store->completion_fd, &(eventfd_t){});
    GQueue completed_tasks = store->completed_tasks;
    g_queue_init(&store->completed_tasks);
    pthread_mutex_unlock(&store->lock);
    for (writer_task_t *task; (task = g_queue_pop_head(&completed_tasks)); g_free(task))
        task->on_complete(task->arg, task->ret, &task->err);
}
