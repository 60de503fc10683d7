/* A bounded single-producer FIFO queue of buffers with one worker thread. The producer blocks when all
 * buffers are in use. */
#pragma once

#include <stddef.h>

#include "base/error.h"

typedef struct worker_queue worker_queue_t;

typedef struct {
    const char *thread_name;
    size_t buffer_count, buffer_size;
    int (*process_buffer)(void *context, void *buffer); /* An error is recorded; processing continues. */
    void (*release_buffer)(void *buffer); /* Optional: called on each buffer by worker_queue_free. */
    void *context;
    bool has_long_time_slice; /* See time_slice.h. */
} worker_queue_options_t;

int worker_queue_new(const worker_queue_options_t *options, worker_queue_t **out, ntc_error_t *err);
void worker_queue_free(worker_queue_t *queue); /* Processes pending buffers first. Accepts nullptr. */

/** Returns the buffer to fill: zeroed on first use, and afterwards as process_buffer left it. */
void *worker_queue_get_buffer(const worker_queue_t *queue);
/** Enqueues the current buffer, blocks until the next one is free, and returns it. */
void *worker_queue_submit(worker_queue_t *queue);
/** Blocks until all submitted buffers have been processed. */
void worker_queue_drain(worker_queue_t *queue);
/** Returns the first error code from process_buffer, or NTC_OK. Thread-safe. */
int worker_queue_get_error(worker_queue_t *queue);
