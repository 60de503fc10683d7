/* Reader for label files: CSV tables in which each row labels one flow. Required columns: proto, src_ip,
 * src_port, dst_ip, dst_port and label. Optional columns: capture, group, application, first_seen and
 * last_seen. In a file with a capture column and no 5-tuple, each row labels a whole capture. */
#pragma once

#include <stdint.h>

#include "base/addr.h"
#include "base/parse.h"
#include "io/lines.h"

/** Subtracted from since_ns, and at least added to until_ns, by the label file reader. */
constexpr int64_t LABEL_TIME_TOLERANCE_NS = 1000000;

typedef struct {
    uint64_t line; /* 0 if the row is not from a file. */
    const char *label;
    const char *capture; /* Canonical path, resolved against the label file's directory, or nullptr. */
    const char *group, *application; /* nullptr if not given. */
    const char *monitor_names; /* From a Zeek or Suricata log; their class may depend on the server port. */
    addr_t addr[2];            /* The endpoints, in either order. */
    uint16_t port[2];
    uint8_t proto;
    bool has_time_range; /* If false, the row matches the 5-tuple's first flow with payload. */
    int64_t since_ns,
        until_ns;          /* Otherwise it matches flows that overlap this range (widened for rounding). */
    bool is_whole_capture; /* The row matches every flow of `capture`; it has no 5-tuple and no time. */
    /* For a time with several readings (see time_readings_t): the valid ones, and the seconds that each adds
     * to since_ns and until_ns. Otherwise 0. */
    uint8_t reading_mask;
    int32_t since_shifts_s[TIME_READING_COUNT], until_shifts_s[TIME_READING_COUNT];
} label_row_t;

typedef struct label_file label_file_t;

int label_file_open(const char *path, label_file_t **out, ntc_error_t *err);
/** Like label_file_open, for unread `lines`. Takes ownership of `lines`, also on failure. */
int label_file_from_lines(line_reader_t *lines, label_file_t **out, ntc_error_t *err);
void label_file_close(label_file_t *file); /* Accepts nullptr. */

enum {
    LABEL_FILE_END,
    LABEL_FILE_ROW,
    LABEL_FILE_REJECTED
};

/** Returns a LABEL_FILE_* value or an error code. After LABEL_FILE_REJECTED, row->line is set, `err`
 * describes the invalid row (without path and line number), and reading can continue. The strings in `row`
 * are valid until `file` is closed. */
int label_file_next(label_file_t *file, label_row_t *row, ntc_error_t *err);
