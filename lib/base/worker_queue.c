#include "base/worker_queue.h"

#include <glib.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>

#include "base/pages.h"
#include "base/time_slice.h"

struct worker_queue {
    worker_queue_options_t options;
    char *buffers;
    pthread_t thread;

    pthread_mutex_t lock; /* Guards the fields below; the producer may read submitted_count unlocked. */
    pthread_cond_t state_changed;
    uint64_t submitted_count, completed_count;
    bool stopping;
    int first_error;
};

static void *get_buffer(const worker_queue_t *queue, uint64_t sequence)
{
    return queue->buffers + sequence % queue->options.buffer_count * queue->options.buffer_size;
}

static void *run_worker(void *arg)
{
    worker_queue_t *queue = arg;
    if (queue->options.has_long_time_slice)
        time_slice_lengthen();
    pthread_mutex_lock(&queue->lock);
    while (!queue->stopping || queue->completed_count < queue->submitted_count) {
        if (queue->completed_count == queue->submitted_count) {
            pthread_cond_wait(&queue->state_changed, &queue->lock);
            continue;
        }
        void *buffer = get_buffer(queue, queue->completed_count);
        pthread_mutex_unlock(&queue->lock);
        int ret = queue->options.process_buffer(queue->options.context, buffer);
        pthread_mutex_lock(&queue->lock);

        if (queue->first_error == NTC_OK)
            queue->first_error = ret;
        /* Wake the producer only at half and zero occupancy, to limit context switches. */
        uint64_t pending_count = queue->submitted_count - ++queue->completed_count;
        if (pending_count == 0 || pending_count == queue->options.buffer_count / 2)
            pthread_cond_broadcast(&queue->state_changed);
    }
    pthread_mutex_unlock(&queue->lock);
    return nullptr;
}

int worker_queue_new(const worker_queue_options_t *options, worker_queue_t **out, ntc_error_t *err)
{
    worker_queue_t *queue = g_new(worker_queue_t, 1);
    *queue = (worker_queue_t){ *options, pages_allocate(options->buffer_count * options->buffer_size),
                               .lock = PTHREAD_MUTEX_INITIALIZER, .state_changed = PTHREAD_COND_INITIALIZER };

    sigset_t all_signals, saved_mask; /* The worker thread inherits a mask that blocks all signals. */
    sigfillset(&all_signals);
    /* A failed write raises these in the writing thread. Blocking them would disable their default action. */
    sigdelset(&all_signals, SIGPIPE);
    sigdelset(&all_signals, SIGXFSZ);
    pthread_sigmask(SIG_SETMASK, &all_signals, &saved_mask);
    int code = pthread_create(&queue->thread, nullptr, run_worker, queue);
    pthread_sigmask(SIG_SETMASK, &saved_mask, nullptr);
    if (code != 0) {
        pages_free(queue->buffers, options->buffer_count * options->buffer_size);
        g_free(queue);
        return ntc_fail(err, NTC_EFAILED, "cannot start thread %s: %s", options->thread_name,
                        g_strerror(code));
    }
    pthread_setname_np(queue->thread, options->thread_name);
    *out = queue;
    return NTC_OK;
}

void worker_queue_free(worker_queue_t *queue)
{
    if (!queue)
        return;
    pthread_mutex_lock(&queue->lock);
    queue->stopping = true;
    pthread_cond_broadcast(&queue->state_changed);
    pthread_mutex_unlock(&queue->lock);
    pthread_join(queue->thread, nullptr);

    for (size_t i = 0; queue->options.release_buffer && i < queue->options.buffer_count; i++)
        queue->options.release_buffer(get_buffer(queue, i));
    pages_free(queue->buffers, queue->options.buffer_count * queue->options.buffer_size);
    g_free(queue);
}

void *worker_queue_get_buffer(const worker_queue_t *queue)
{
    return get_buffer(queue, queue->submitted_count);
}

static void wait_until_pending_below(worker_queue_t *queue, size_t limit)
{
    pthread_mutex_lock(&queue->lock);
    while (queue->submitted_count - queue->completed_count >= limit)
        pthread_cond_wait(&queue->state_changed, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
}

void *worker_queue_submit(worker_queue_t *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->submitted_count++;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_broadcast(&queue->state_changed);
    wait_until_pending_below(queue, queue->options.buffer_count);
    return worker_queue_get_buffer(queue);
}

void worker_queue_drain(worker_queue_t *queue)
{
    wait_until_pending_below(queue, 1);
}

int worker_queue_get_error(worker_queue_t *queue)
{
    pthread_mutex_lock(&queue->lock);
    int first_error = queue->first_error;
    pthread_mutex_unlock(&queue->lock);
    return first_error;
}
