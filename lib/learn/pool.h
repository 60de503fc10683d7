/* The worker pool interface that training uses, and the workers' entry point. The dataset, requests and
 * replies are pointer-free byte buffers, valid between machines with the same byte order and build. */
#pragma once

#include <glib.h>

#include "base/error.h"

/** Handles the reply to requests[index]. `reply` is valid only during the call. An error code aborts the
 * run. */
typedef int worker_pool_reply_fn(void *user_data, size_t index, const void *reply, size_t size,
                                 ntc_error_t *err);

/** learn_train_model calls allocate_dataset once, seal_dataset once, then run_tasks repeatedly, all from the
 * calling thread. The next allocate_dataset or the pool's owner releases the block. */
typedef struct {
    void *context;
    /** Allocates `size` writable, zeroed bytes for the dataset, aligned to 8 bytes. */
    int (*allocate_dataset)(void *context, size_t size, void **block, ntc_error_t *err);
    /** Publishes the completed dataset to the workers, and sets *block to its read-only address. */
    int (*seal_dataset)(void *context, const void **block, ntc_error_t *err);
    /** Runs task_run on each request. Calls `on_reply` for each reply in the calling thread, in any order. */
    int (*run_tasks)(void *context, GBytes *const *requests, size_t count, worker_pool_reply_fn *on_reply,
                     void *user_data, ntc_error_t *err);
} worker_pool_t;

/** Computes one Fisher score, candidate score or tree. The reply depends only on `dataset` and `request`.
 * Requests and replies need no alignment. */
int task_run(const void *dataset, size_t dataset_size, const void *request, size_t request_size,
             GBytes **reply, ntc_error_t *err);
