/* The fields that the Zeek and Suricata parsers extract from a log line, which monitor_log.c converts to a
 * label. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "io/lines.h"

enum {
    MONITOR_FIELD_CLIENT_IP,
    MONITOR_FIELD_SERVER_IP,
    MONITOR_FIELD_CLIENT_PORT,
    MONITOR_FIELD_SERVER_PORT,
    MONITOR_FIELD_PROTO,
    MONITOR_FIELD_START,
    MONITOR_FIELD_APPLICATION,       /* This field and the following ones are optional. */
    MONITOR_FIELD_FIRST_APPLICATION, /* The application before a protocol upgrade such as STARTTLS. */
    MONITOR_FIELD_END,
    MONITOR_FIELD_DURATION,
    MONITOR_FIELD_COUNT
};

/** Zero-initialize for each line. The strings are valid as long as the line or its JSON value. */
typedef struct {
    const char *text[MONITOR_FIELD_COUNT];
    char number_text[MONITOR_FIELD_COUNT][G_ASCII_DTOSTR_BUF_SIZE];
} monitor_fields_t;

/** Sets `field` if `value` is a JSON string or number; otherwise does nothing. */
void monitor_fields_set_from_json(monitor_fields_t *fields, int field, const json_t *value);

/** The column layout of a Zeek TSV log, read from its header lines. Zero-initialize before use. */
typedef struct {
    char separator;
    size_t column_count;
    size_t column_numbers[MONITOR_FIELD_COUNT]; /* 1-based; 0 if absent. */
} zeek_layout_t;

/** Returns LABEL_FILE_ROW, LABEL_FILE_REJECTED, 0 for a header line, or an error code if the log is not a
 * conn.log. */
int zeek_read_tsv(zeek_layout_t *layout, line_t *line, monitor_fields_t *fields, ntc_error_t *err);
void zeek_read_json(const json_t *record, monitor_fields_t *fields);
/** Zeek can be configured to list a failed analyzer again with a minus sign: "http,-http". Returns `services`
 * without such analyzers. Free the result with g_free. */
char *zeek_remove_rejected_services(const char *services);

/** Leaves MONITOR_FIELD_APPLICATION unset unless `event` is a flow or netflow event. */
void suricata_read_json(const json_t *event, monitor_fields_t *fields);
