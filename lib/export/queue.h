/* A record sink that passes finished rows through a bounded queue to an output on its own thread. While the
 * output fails, the thread retries and the rows stay queued; it logs the start and the end of such a fault.
 * All functions are thread-safe between export_queue_new and export_queue_close.
 *
 * The sink never returns an error, because a failed export must not prevent rows from being stored. */
#pragma once

#include "export/output.h"
#include "record/sink.h"

typedef struct export_queue export_queue_t;

typedef struct {
    const char *name;        /* The setting, for messages. A literal. */
    const char *thread_name; /* At most 15 bytes. */
    size_t max_bytes;
    /* Live, rows that do not fit are dropped. Otherwise the producer waits, unless the output has stalled. */
    bool is_live;
} export_queue_options_t;

typedef struct {
    uint64_t written_count, dropped_count;
    char error[512]; /* The current fault, or "". */
} export_stats_t;

/** Takes ownership of `output`, also on failure. */
int export_queue_new(const export_queue_options_t *options, export_output_t *output, export_queue_t **out,
                     ntc_error_t *err);
/** Writes the queued rows, unless the output has stalled, and frees the queue. Fails if any row was dropped
 * since export_queue_new. */
int export_queue_close(export_queue_t *queue, ntc_error_t *err);

record_sink_t *export_queue_get_sink(export_queue_t *queue);
/** Queues one line, including its newline, for add_lines. Lines have their own limit, so that a flood of rows
 * does not displace them. */
void export_queue_push_line(export_queue_t *queue, const char *line);
/** Rows that are queued after this call are written to the reopened destination. */
void export_queue_request_reopen(export_queue_t *queue);
/** Live, call this before the open flows are ended: producers then wait for capacity, for a limited time. */
void export_queue_begin_shutdown(export_queue_t *queue);
void export_queue_get_stats(export_queue_t *queue, export_stats_t *out);
