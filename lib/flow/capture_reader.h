/* Reads capture files into a meter, in order, as one packet sequence. The calling thread reads and decodes,
 * and a worker thread updates the flow table. Callbacks are serialized, but may run on either thread. */
#pragma once

#include "flow/capture_history.h"
#include "flow/meter.h"

typedef struct {
    const char *const *paths; /* "-" is standard input. */
    size_t path_count;
    const char *progress_label; /* nullptr: no progress bar. */
    /* Optional; called every few hundred packets. A code other than NTC_OK aborts the run and is
     * returned. */
    int (*check_abort)(void *context, ntc_error_t *err);
    void *context;
    GHashTable *history;      /* Optional. The packets that are read are added to it. */
    bool skips_known_packets; /* Those that are in `history` already. */

    /* Results. */
    size_t opened_count;  /* Files opened as captures of a supported link type. */
    size_t corrupt_count; /* Opened files that could not be read completely. */
    counters_t counters;
} capture_reader_t;

/** Returns the source name stored in flow rows: the resolved `path`, or "stdin". Free it with g_free. */
char *capture_reader_get_source_name(const char *path);

/** Fails if any of `paths` is unreadable, so that a mistyped path is detected before processing starts. */
int capture_reader_check_paths(const capture_reader_t *reader, ntc_error_t *err);

/** Reads each file up to its end or its first error, then ends the open flows. If any file failed, returns
 * the last error and logs the earlier ones; flow events are emitted in either case. */
int capture_reader_feed_meter(capture_reader_t *reader, meter_t *meter, ntc_error_t *err);

/** Like capture_reader_feed_meter, with a temporary meter created from `options`. */
int capture_reader_run(capture_reader_t *reader, const meter_options_t *options, ntc_error_t *err);
