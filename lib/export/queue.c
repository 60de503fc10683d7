#include "export/queue.h"

#include <pthread.h>
#include <signal.h>

#include "base/log.h"
#include "record/fields.h"

enum {
    CHUNK_BYTES = 64 << 10,
    MAX_LINE_BYTES = 1 << 20
};

/* Producers and export_queue_close wait this long for an output that fails, or that accepts no data. */
static constexpr int64_t ERROR_TIMEOUT_NS = 2 * NS_PER_S;
static constexpr int64_t BLOCKED_TIMEOUT_NS = 30 * NS_PER_S;
static constexpr int64_t SHUTDOWN_TIMEOUT_NS = 20 * NS_PER_S;
static constexpr int64_t MIN_REPORTED_FAULT_NS = NS_PER_S;
static constexpr int64_t LOG_INTERVAL_NS = 60 * NS_PER_S;

/* Records fill the CHUNK_BYTES at `records` from the start, and their strings from the end. */
typedef struct {
    size_t count, text_offset;
    flow_record_t records[];
} record_chunk_t;

struct export_queue {
    record_sink_t sink;
    export_queue_options_t options;
    export_output_t *output;
    pthread_t thread;

    pthread_mutex_t lock; /* Guards the members below. */
    pthread_cond_t work_available, progress_made;
    GQueue chunks;
    GString *lines;
    uint64_t accepted_count, overflow_count;
    uint64_t written_count, rejected_count; /* Copies of the output's counters. */
    bool needs_reopen, is_closing;
    int64_t shutdown_deadline_ns; /* 0 until export_queue_begin_shutdown. */

    int flush_result;
    ntc_error_t last_error;
    int64_t fault_start_ns; /* Valid while flush_result is an error. */

    bool is_fault_logged;
    int64_t next_fault_log_ns, next_drop_log_ns;
    uint64_t logged_drop_count;
};

static uint64_t get_dropped_count(const export_queue_t *queue)
{
    return queue->overflow_count + queue->rejected_count;
}

static bool has_fault_lasted(const export_queue_t *queue, int64_t duration_ns)
{
    return queue->flush_result != NTC_OK && clock_get_monotonic_ns() - queue->fault_start_ns >= duration_ns;
}

static bool has_timed_out(const export_queue_t *queue)
{
    if (queue->shutdown_deadline_ns && clock_get_monotonic_ns() >= queue->shutdown_deadline_ns)
        return true;
    bool is_blocked = queue->flush_result == -EAGAIN && !queue->options.is_live;
    return has_fault_lasted(queue, is_blocked ? BLOCKED_TIMEOUT_NS : ERROR_TIMEOUT_NS);
}

static bool has_capacity(const record_chunk_t *chunk, size_t text_size)
{
    return chunk && (chunk->count + 1) * sizeof(flow_record_t) + text_size <= chunk->text_offset;
}

/* Returns a chunk with capacity for one record and text_size bytes, or nullptr if the queue is full. */
static record_chunk_t *reserve_chunk(export_queue_t *queue, size_t text_size)
{
    while (!has_capacity(g_queue_peek_tail(&queue->chunks), text_size)) {
        if ((size_t)queue->chunks.length * CHUNK_BYTES < queue->options.max_bytes) {
            record_chunk_t *chunk = g_malloc(sizeof(*chunk) + CHUNK_BYTES);
            *chunk = (record_chunk_t){ .text_offset = CHUNK_BYTES };
            g_queue_push_tail(&queue->chunks, chunk);
            pthread_cond_signal(&queue->work_available);
        } else if ((queue->options.is_live && !queue->shutdown_deadline_ns) || has_timed_out(queue)) {
            return nullptr;
        } else {
            pthread_cond_wait(&queue->progress_made, &queue->lock);
        }
    }
    return g_queue_peek_tail(&queue->chunks);
}

static void push_record(export_queue_t *queue, const flow_record_t *record)
{
    size_t text_size = record_get_text_size(record);
    record_chunk_t *chunk = reserve_chunk(queue, text_size);
    if (!chunk) {
        queue->overflow_count++;
        return;
    }
    flow_record_t *copy = &chunk->records[chunk->count++];
    *copy = *record;
    copy->flow.packet_summaries = nullptr;
    copy->flow.summary_count = 0;
    chunk->text_offset -= text_size;
    record_copy_text(copy, (char *)chunk->records + chunk->text_offset);
    queue->accepted_count++;
}

static int write_batch(record_sink_t *sink, flow_record_t *records, size_t count)
{
    export_queue_t *queue = (export_queue_t *)sink;
    pthread_mutex_lock(&queue->lock);
    for (const flow_record_t *record = records; record < records + count; record++)
        if (record->flow.end_reason != FLOW_OPEN)
            push_record(queue, record);
    pthread_mutex_unlock(&queue->lock);
    return NTC_OK;
}

static bool is_flush_due(const export_queue_t *queue)
{
    if (queue->flush_result != NTC_OK)
        return queue->flush_result == -EAGAIN; /* The output itself waits for its destination. */
    return queue->chunks.length > 1 || queue->needs_reopen || queue->is_closing;
}

static void wait_until_flush_is_due(export_queue_t *queue)
{
    int64_t deadline_ns = clock_get_monotonic_ns() + EXPORT_FLUSH_INTERVAL_NS;
    const struct timespec deadline = { deadline_ns / NS_PER_S, deadline_ns % NS_PER_S };
    int code = 0;
    while (code == 0 && !is_flush_due(queue))
        code = pthread_cond_clockwait(&queue->work_available, &queue->lock, CLOCK_MONOTONIC, &deadline);
}

/* Passes the oldest chunk to the output, unless the output still holds unwritten data, and flushes it. The
 * lock is released meanwhile. */
static void flush_output(export_queue_t *queue)
{
    export_output_t *output = queue->output;
    bool was_flushed = queue->flush_result == NTC_OK, needs_reopen = queue->needs_reopen;
    g_autofree record_chunk_t *chunk = was_flushed ? g_queue_pop_head(&queue->chunks) : nullptr;
    g_autofree char *lines = was_flushed && queue->lines->len > 0 ? g_strdup(queue->lines->str) : nullptr;
    if (lines)
        g_string_truncate(queue->lines, 0);
    queue->needs_reopen = false;
    pthread_mutex_unlock(&queue->lock);

    if (needs_reopen && output->reopen)
        output->reopen(output);
    if (lines)
        output->add_lines(output, lines);
    for (size_t i = 0; chunk && i < chunk->count; i++)
        output->add_record(output, &chunk->records[i]);
    ntc_error_t err;
    int ret = output->flush(output, &err);

    pthread_mutex_lock(&queue->lock);
    if (was_flushed || output->written_count > queue->written_count)
        queue->fault_start_ns = clock_get_monotonic_ns();
    if (ret != NTC_OK)
        queue->last_error = err;
    queue->flush_result = ret;
    queue->written_count = output->written_count;
    queue->rejected_count = output->rejected_count;
    pthread_cond_broadcast(&queue->progress_made);
}

static void log_changes(export_queue_t *queue)
{
    const char *name = queue->options.name;
    int64_t now_ns = clock_get_monotonic_ns();
    if (queue->is_fault_logged && queue->flush_result == NTC_OK) {
        log_info("%s: exporting again", name);
        queue->is_fault_logged = false;
    } else if (!queue->is_fault_logged && has_fault_lasted(queue, MIN_REPORTED_FAULT_NS) &&
               now_ns >= queue->next_fault_log_ns) {
        log_warning("%s: %s; retrying", name, queue->last_error.text);
        queue->is_fault_logged = true;
        queue->next_fault_log_ns = now_ns + LOG_INTERVAL_NS;
    }
    uint64_t drop_count = get_dropped_count(queue) - queue->logged_drop_count;
    if (queue->options.is_live && drop_count > 0 && now_ns >= queue->next_drop_log_ns) {
        log_warning("%s: dropped %s because the destination is unavailable or too slow", name,
                    format_quantity(drop_count, "flow").text);
        queue->logged_drop_count += drop_count;
        queue->next_drop_log_ns = now_ns + LOG_INTERVAL_NS;
    }
}

static bool is_finished(const export_queue_t *queue)
{
    return queue->is_closing && (queue->written_count == queue->accepted_count || has_timed_out(queue));
}

static void *run_worker(void *arg)
{
    export_queue_t *queue = arg;
    pthread_mutex_lock(&queue->lock);
    do {
        flush_output(queue);
        log_changes(queue);
        wait_until_flush_is_due(queue);
    } while (!is_finished(queue));
    pthread_mutex_unlock(&queue->lock);
    return nullptr;
}

static void free_queue(export_queue_t *queue)
{
    queue->output->destroy(queue->output);
    g_queue_clear_full(&queue->chunks, g_free);
    g_string_free(queue->lines, true);
    g_free(queue);
}

int export_queue_new(const export_queue_options_t *options, export_output_t *output, export_queue_t **out,
                     ntc_error_t *err)
{
    export_queue_t *queue = g_new(export_queue_t, 1);
    *queue = (export_queue_t){ .sink = { write_batch },
                               .options = *options,
                               .output = output,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .work_available = PTHREAD_COND_INITIALIZER,
                               .progress_made = PTHREAD_COND_INITIALIZER,
                               .lines = g_string_new(nullptr) };

    /* With SIGPIPE and SIGXFSZ blocked too, a failed write returns an error instead of ending the process. */
    sigset_t all_signals, saved_mask;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &saved_mask);
    int code = pthread_create(&queue->thread, nullptr, run_worker, queue);
    pthread_sigmask(SIG_SETMASK, &saved_mask, nullptr);
    if (code != 0) {
        free_queue(queue);
        return ntc_fail(err, NTC_EFAILED, "cannot start thread %s: %s", options->thread_name,
                        g_strerror(code));
    }
    pthread_setname_np(queue->thread, options->thread_name);
    *out = queue;
    return NTC_OK;
}

int export_queue_close(export_queue_t *queue, ntc_error_t *err)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_closing = true;
    pthread_cond_signal(&queue->work_available);
    pthread_mutex_unlock(&queue->lock);
    pthread_join(queue->thread, nullptr);

    uint64_t dropped_count = get_dropped_count(queue) + queue->accepted_count - queue->written_count;
    int ret = NTC_OK;
    if (dropped_count > 0)
        ret = ntc_fail(err, NTC_EFAILED, "%s: %s not exported: %s", queue->options.name,
                       format_quantity(dropped_count, "flow").text,
                       *queue->last_error.text ? queue->last_error.text : "the output was too slow");
    free_queue(queue);
    return ret;
}

record_sink_t *export_queue_get_sink(export_queue_t *queue)
{
    return &queue->sink;
}

void export_queue_push_line(export_queue_t *queue, const char *line)
{
    pthread_mutex_lock(&queue->lock);
    if (queue->lines->len < MAX_LINE_BYTES) {
        g_string_append(queue->lines, line);
        queue->accepted_count++;
    } else {
        queue->overflow_count++;
    }
    pthread_mutex_unlock(&queue->lock);
}

void export_queue_request_reopen(export_queue_t *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->needs_reopen = true;
    pthread_cond_signal(&queue->work_available);
    pthread_mutex_unlock(&queue->lock);
}

void export_queue_begin_shutdown(export_queue_t *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->shutdown_deadline_ns = clock_get_monotonic_ns() + SHUTDOWN_TIMEOUT_NS;
    pthread_mutex_unlock(&queue->lock);
}

void export_queue_get_stats(export_queue_t *queue, export_stats_t *out)
{
    pthread_mutex_lock(&queue->lock);
    *out = (export_stats_t){ queue->written_count, get_dropped_count(queue) };
    if (has_fault_lasted(queue, MIN_REPORTED_FAULT_NS))
        g_strlcpy(out->error, queue->last_error.text, sizeof(out->error));
    pthread_mutex_unlock(&queue->lock);
}
