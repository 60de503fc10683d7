#include "store/db/checkpointer.h"

#include <stdatomic.h>
#include <unistd.h>

#include "base/worker_queue.h"

enum {
    CHECKPOINTS_PER_WAL = 6
};

struct checkpointer {
    db_t *db;
    int max_wal_pages;
    int requested_pages;   /* The size of the WAL at the last request. */
    worker_queue_t *queue; /* nullptr until the first request. Each buffer is a request, without data. */
    atomic_bool is_busy;
    sqlite3 *connection; /* Of the worker thread. */
};

/* As with the automatic checkpoint, an error only leaves the pages in the WAL. */
static int run_checkpoint(void *context, void *)
{
    checkpointer_t *checkpointer = context;
    /* A connection opens the WAL when it first reads. */
    if (!checkpointer->connection &&
        sqlite3_open_v2(checkpointer->db->absolute_path, &checkpointer->connection, SQLITE_OPEN_READWRITE,
                        nullptr) == SQLITE_OK)
        sqlite3_exec(checkpointer->connection, "PRAGMA synchronous = NORMAL; PRAGMA user_version", nullptr,
                     nullptr, nullptr);
    sqlite3_wal_checkpoint(checkpointer->connection, nullptr);
    /* SQLite syncs the database only after a complete checkpoint, which is usually the writer's. */
    fdatasync(checkpointer->db->lock_fd);
    checkpointer->is_busy = false;
    return NTC_OK;
}

static void request_checkpoint(checkpointer_t *checkpointer)
{
    worker_queue_options_t options = { "ntcd-checkpoint", .buffer_count = 2, .buffer_size = 1, run_checkpoint,
                                       .context = checkpointer };
    if (!checkpointer->queue &&
        worker_queue_new(&options, &checkpointer->queue, &(ntc_error_t){ "" }) != NTC_OK)
        return;
    checkpointer->is_busy = true;
    worker_queue_submit(checkpointer->queue);
}

static int on_commit(void *context, sqlite3 *handle, const char *, int wal_pages)
{
    checkpointer_t *checkpointer = context;
    if (wal_pages < checkpointer->requested_pages) /* The WAL has started again. */
        checkpointer->requested_pages = 0;
    if (wal_pages >= checkpointer->max_wal_pages) {
        if (checkpointer->queue)
            worker_queue_drain(checkpointer->queue);
        sqlite3_wal_checkpoint(handle, nullptr);
    } else if (wal_pages - checkpointer->requested_pages >
                   checkpointer->max_wal_pages / CHECKPOINTS_PER_WAL &&
               !checkpointer->is_busy) {
        checkpointer->requested_pages = wal_pages;
        request_checkpoint(checkpointer);
    }
    return SQLITE_OK;
}

checkpointer_t *checkpointer_new(db_t *db, int max_wal_pages)
{
    checkpointer_t *checkpointer = g_new(checkpointer_t, 1);
    *checkpointer = (checkpointer_t){ db, max_wal_pages };
    sqlite3_wal_hook(db->handle, on_commit, checkpointer);
    return checkpointer;
}

void checkpointer_free(checkpointer_t *checkpointer)
{
    if (!checkpointer)
        return;
    sqlite3_wal_hook(checkpointer->db->handle, nullptr, nullptr);
    worker_queue_free(checkpointer->queue);
    sqlite3_close(checkpointer->connection);
    g_free(checkpointer);
}
