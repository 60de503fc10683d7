/* Reads labels from the logs of network monitors: Zeek's conn.log (TSV or JSON) and Suricata's eve.json. */
#pragma once

#include "label/label_file.h"
#include "taxonomy/application_map.h"

typedef struct monitor_log monitor_log_t;

/** Returns a reader, or nullptr if `lines` is not in a supported log format. `lines` and `map` must outlive
 * the reader. */
monitor_log_t *monitor_log_new(line_reader_t *lines, const application_map_t *map);
void monitor_log_free(monitor_log_t *log); /* Accepts nullptr. */
/** Returns "Zeek conn.log" or "Suricata eve.json". */
const char *monitor_log_get_format(const monitor_log_t *log);

/** The line is not a flow event, or its application is unidentified by the monitor or excluded by the map. */
enum {
    MONITOR_LOG_SKIPPED = LABEL_FILE_REJECTED + 1
};

/** Like label_file_next, but may also return MONITOR_LOG_SKIPPED. The map owns the strings in `row`. */
int monitor_log_next(monitor_log_t *log, label_row_t *row, ntc_error_t *err);
