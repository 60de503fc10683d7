/* A worker process: ntc-train re-executed by the process pool, with a task socket and the sealed dataset. */
#pragma once

#include "daemon/trainer/pool/task_message.h"

/** The only command-line argument of a worker. */
#define WORKER_ARGUMENT "--as-worker"

enum {
    WORKER_SOCKET_FD = 3,
    WORKER_DATASET_FD = 4
};

/** Runs tasks until the pool closes the socket. */
int worker_serve_tasks(ntc_error_t *err);

/** Used by both the pool and the worker. They return false if the peer has closed the socket. */
bool worker_send_message(int socket, const task_message_header_t *header, const void *payload);
bool worker_receive_message(int socket, task_message_header_t *header, GString *payload);
