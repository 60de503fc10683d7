/* Reader for Zeek's tab-separated logs as tables. Lines that start with # are metadata. */
#pragma once

#include "table/arff.h"

typedef struct {
    char *fields_line; /* The #fields line, without trailing separators. */
    char separator;
    bool has_space_separators; /* As in IoT-23, where three spaces precede each label column. */
} zeek_log_t;

/** If `head`, the start of a file, has a Zeek header, initializes `log` and returns its columns as an array
 * of arff_attribute_t. Otherwise returns nullptr. Free log->fields_line with g_free. */
GArray *zeek_log_parse_header(const char *head, zeek_log_t *log);

/** Like csv_reader_next_raw. Fails at the header of a concatenated log that has other fields. */
int zeek_log_read_record(const zeek_log_t *log, line_reader_t *lines, csv_raw_record_t *record,
                         ntc_error_t *err);
