/* The wire format of task requests and replies in both pools: a header, followed by `size` payload bytes. */
#pragma once

#include <stdint.h>

#include "learn/pool.h"

typedef struct {
    int64_t code; /* Replies only. If not NTC_OK, the payload is the error message. */
    uint64_t size;
} task_message_header_t;

/** Runs the task in `request`, fills `header`, and returns the reply payload. */
GBytes *task_message_run_request(const void *dataset, size_t dataset_size, const void *request,
                                 size_t request_size, task_message_header_t *header);

/** The callback for the replies of one batch of tasks. */
typedef struct {
    worker_pool_reply_fn *on_reply;
    void *context;
} task_reply_handler_t;

/** Passes the reply for task `index` to `handler`, or returns the task's error if header->code is not
 * NTC_OK. */
int task_message_deliver_reply(const task_reply_handler_t *handler, size_t index,
                               const task_message_header_t *header, const void *payload, ntc_error_t *err);
