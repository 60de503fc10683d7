/* The outputs that the settings export.* enable, for live capture and for files. All functions are
 * thread-safe between exporter_open and exporter_close. */
#pragma once

#include "export/queue.h"
#include "export/settings.h"
#include "output/writer.h"

typedef struct exporter exporter_t;

typedef enum {
    EXPORT_IPFIX,
    EXPORT_JSON,
    EXPORT_FORMAT_COUNT
} export_format_t;

/** Checks what it can without creating a file or a socket. exporter_open calls it. */
int exporter_check_settings(const export_settings_t *settings, ntc_error_t *err);

/** db_path identifies this sensor in the default observation domain id. An unreachable collector is not an
 * error. */
int exporter_open(const export_settings_t *settings, const char *db_path, bool is_live, exporter_t **out,
                  ntc_error_t *err);
/** Writes the queued rows and frees `exporter`, which may be nullptr. Rows that were not exported are an
 * error for files, except over UDP, which promises no delivery; otherwise they are logged. */
int exporter_close(exporter_t *exporter, ntc_error_t *err);

/** Appends the sinks of the enabled outputs. They must follow the store, which sets ids and applies rules. */
void exporter_add_sinks(exporter_t *exporter, sink_list_t *sinks);

typedef void export_object_fn(writer_t *writer, const void *object);
/** Appends to export.json, if it is set, the row that write_object passes to `writer`. Never blocks. */
void exporter_append_object(exporter_t *exporter, export_object_fn *write_object, const void *object);

/** Reopens export.json, for log rotation. */
void exporter_request_reopen(exporter_t *exporter);
/** See export_queue_begin_shutdown. Accepts nullptr. */
void exporter_begin_shutdown(exporter_t *exporter);
/** The statistics of a disabled output are zero. */
void exporter_get_stats(exporter_t *exporter, export_stats_t out[EXPORT_FORMAT_COUNT]);
