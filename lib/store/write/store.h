/* The single writer of a flow database: one thread that consumes a bounded queue. All functions are
 * thread-safe between store_open and store_close. Unlike other libraries, the writer thread logs: it reports
 * the start and the end of persistent write errors. */
#pragma once

#include <stddef.h>

#include "record/sink.h"
#include "store/db/db.h"

typedef struct store store_t;

/** Retention limits; 0 means unlimited. A row's age is measured from its insertion time, not its packet time,
 * so flows from an old capture file do not expire immediately. */
typedef struct {
    int64_t max_age_ns, max_bytes;
    int64_t summary_age_ns; /* Of an hour's totals, measured from the last deletion of one of its flows. */
} store_limits_t;

typedef struct {
    const char *path;
    /* Live: store_write_records never blocks, rows are committed within 250 ms, and failed writes are
     * retried. Otherwise it blocks while the queue is full, transactions are large, and a write error is
     * fatal. */
    bool live;
    store_limits_t limits;
    size_t queue_bytes; /* Queue capacity; 0 selects the default. */
} store_options_t;

/** Creates or migrates the database, and finalizes the rows and jobs left open by a crash. The parent
 * directory must exist. Returns NTC_EBUSY if another writer holds the database lock. */
int store_open(const store_options_t *options, store_t **out, ntc_error_t *err);
/** Commits the queued rows, runs the completion callback of every command, and frees the store. Fails if any
 * rows could not be written. Accepts nullptr. */
int store_close(store_t *store, ntc_error_t *err);
void store_set_limits(store_t *store, store_limits_t limits);

/** Queues records for the writer, and sets stored_s and, unless the record is dropped, id. A record with an
 * id updates that open row; if it has no packet summaries, the stored ones are kept. Live, records that do
 * not fit in the queue are counted and the call succeeds. Otherwise it fails once the writer has failed, and
 * store_close returns the cause. */
int store_write_records(store_t *store, flow_record_t *records, size_t count);
/** Returns the sink that calls store_write_records. It is valid until store_close. */
record_sink_t *store_get_sink(store_t *store);

typedef struct {
    uint64_t row_count;     /* Rows currently in the database. */
    uint64_t written_rows;  /* New rows committed since store_open. */
    uint64_t dropped_flows; /* Ended flows dropped because the queue was full. */
    uint64_t pruned_rows;   /* Rows deleted since store_open. */
    uint64_t heartbeat;     /* Incremented at least once a second unless the writer hangs, even on errors. */
    uint64_t queued_bytes, queue_limit;
    uint64_t file_bytes;   /* Size of the database and its WAL. */
    char write_error[256]; /* The error that currently blocks writes, or "". */
} store_stats_t;

void store_get_stats(store_t *store, store_stats_t *out);

/** Runs on the writer thread, after the rows enqueued before it, in a transaction that is rolled back on
 * failure. */
typedef int store_command_fn(db_t *db, void *arg, ntc_error_t *err);
/** Called from store_dispatch_completions or store_close after the command has committed or failed. */
typedef void store_completion_fn(void *arg, int ret, const ntc_error_t *err);

/** Enqueues `command` without blocking. Commands run in FIFO order. If the database is locked, the command
 * fails within 3 s. */
void store_submit_command(store_t *store, store_command_fn *command, store_completion_fn *on_complete,
                          void *arg);
/** Returns an eventfd that is readable while store_dispatch_completions has callbacks to run. */
int store_get_completion_fd(const store_t *store);
void store_dispatch_completions(store_t *store);
/** Submits `command` and blocks until it completes. For start-up and for programs without an event loop. */
int store_run_command(store_t *store, store_command_fn *command, void *arg, ntc_error_t *err);

/** Request to delete the rows that satisfy any of the conditions. Open and labelled rows are never
 * deleted. */
typedef struct {
    int64_t before_ns;     /* Matches rows whose last packet is earlier; INT64_MIN disables it. */
    store_limits_t limits; /* Matches the rows that retention would delete under these limits. */
    bool erases_totals;    /* Also erases the totals of deleted flows: before before_ns, or else all. */
    uint64_t deleted_rows, retained_labelled_rows, file_bytes; /* Outputs. */
} store_prune_request_t;

/** Like store_submit_command, but runs in small transactions between other writes. `request` must remain
 * valid until on_complete is called. */
void store_submit_prune(store_t *store, store_prune_request_t *request, store_completion_fn *on_complete,
                        void *arg);
