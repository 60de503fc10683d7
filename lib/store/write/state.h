/* Internal to lib/store: state shared by store.c (called from any thread) and writer.c (the writer
 * thread). */
#pragma once

#include <pthread.h>

#include "store/write/queue.h"
#include "store/write/relabeler.h"
#include "store/write/rollups.h"

typedef struct {
    store_command_fn *command; /* nullptr if prune_request is set. */
    store_prune_request_t *prune_request;
    store_completion_fn *on_complete; /* nullptr for store_run_command, which waits on `finished`. */
    void *arg;
    int64_t submitted_ns;
    bool finished;
    int ret;
    ntc_error_t err;
} writer_task_t;

struct store {
    record_sink_t sink;
    db_t *db; /* db, rollups and relabeler are owned by the writer thread while it runs. */
    rollups_t *rollups;
    relabeler_t *relabeler;
    bool live;
    int64_t last_id_at_open; /* Rows with higher ids were inserted by this run. */
    pthread_t thread;
    int completion_fd;

    pthread_mutex_t lock;          /* Protects the fields below. Never held during disk I/O. */
    pthread_cond_t work_available; /* Signals the writer thread. */
    pthread_cond_t progress_made;  /* Signals threads blocked on a full queue or on a task. */
    row_queue_t queue;
    rule_set_t *rules;             /* Applied to each row as it is queued. */
    size_t wakeup_threshold_bytes; /* With this many bytes pending, the writer wakes before its timeout. */
    int64_t last_id;
    GArray *dropped_final_ids; /* Ids of stored rows whose final update was dropped. */
    GQueue command_tasks, prune_tasks, completed_tasks;
    store_limits_t limits;
    store_stats_t stats;
    bool closing;
    int error_code; /* The writer's fatal error, or NTC_OK. */
    ntc_error_t error;
};

/** Entry point of the writer thread; `arg` is the store_t. */
void *writer_run_thread(void *arg);
/** Marks `task` finished and notifies its submitter. The caller must hold store->lock. */
void writer_complete_task(store_t *store, writer_task_t *task);
