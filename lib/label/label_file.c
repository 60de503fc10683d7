#include "label/label_file.h"

#include <glib.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/parse.h"
#include "base/text.h"
#include "io/csv_reader.h"
#include "taxonomy/class_name.h"
#include "taxonomy/name_set.h"

enum {
    PROTO,
    SRC_IP,
    DST_IP,
    SRC_PORT,
    DST_PORT,
    LABEL,
    CAPTURE,
    GROUP,
    APPLICATION,
    SINCE,
    UNTIL,
    KNOWN_LABEL,
    COLUMN_COUNT
};

static const csv_column_t columns[COLUMN_COUNT] = {
    [PROTO] = { "proto|protocol|ip_proto" },
    [SRC_IP] = { "src_ip|source_ip|client_ip|src_addr|source_address|src|id.orig_h" },
    [DST_IP] = { "dst_ip|destination_ip|dest_ip|server_ip|dst_addr|destination_address|dst|id.resp_h" },
    [SRC_PORT] = { "src_port|source_port|client_port|sport|id.orig_p" },
    [DST_PORT] = { "dst_port|destination_port|dest_port|server_port|dport|dsport|id.resp_p" },
    [LABEL] = { "label|class", true },
    [CAPTURE] = { "capture|pcap" },
    [GROUP] = { "group" },
    [APPLICATION] = { "application|app" },
    [SINCE] = { "first_seen|start|start_time|since|time|timestamp|ts|stime" },
    [UNTIL] = { "last_seen|end|end_time|until|ltime" },
    [KNOWN_LABEL] = { "known_label" },
};

struct label_file {
    csv_reader_t *csv_reader;
    int positions[COLUMN_COUNT];
    csv_record_t record;
    const char *path; /* Owned by the reader. */
    char *directory;
    GHashTable *captures; /* Maps each capture path in the file to its canonical path. */
    GStringChunk *strings;
    name_set_t *labels;
    bool is_flow_export, has_whole_captures;
    uint64_t row_count;
};

/** Requires either all columns of the 5-tuple, or none of them and a capture column. */
static int check_columns(label_file_t *file, ntc_error_t *err)
{
    int missing_column = -1, missing_count = 0;
    for (int column = DST_PORT; column >= PROTO; column--) {
        missing_column = file->positions[column] < 0 ? column : missing_column;
        missing_count += file->positions[column] < 0;
    }
    file->has_whole_captures = missing_count == DST_PORT + 1 && file->positions[CAPTURE] >= 0;
    if (missing_count == 0 || file->has_whole_captures)
        return NTC_OK;
    const char *names = columns[missing_column].names;
    return ntc_fail(err, NTC_EINPUT, "%s: found no header row with a column named '%.*s'%s", file->path,
                    (int)strcspn(names, "|"), names,
                    missing_count == DST_PORT + 1 ? ", or with 'capture' to label whole captures" : "");
}

int label_file_from_lines(line_reader_t *lines, label_file_t **out, ntc_error_t *err)
{
    label_file_t *file = g_new0(label_file_t, 1);
    file->csv_reader = csv_reader_from_lines(lines);
    file->path = line_reader_get_path(lines);
    file->directory = g_path_get_dirname(file->path);
    file->captures = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    file->strings = g_string_chunk_new(4096);
    file->labels = name_set_new();
    int ret = csv_reader_read_header(file->csv_reader, columns, COLUMN_COUNT, file->positions, err);
    if (ret == NTC_OK)
        ret = check_columns(file, err);
    /* In the output of `ntcctl flows --csv`, label and application are predictions, not ground truth. */
    file->is_flow_export = ret == NTC_OK && file->positions[KNOWN_LABEL] >= 0;
    if (file->is_flow_export) {
        file->positions[LABEL] = file->positions[KNOWN_LABEL];
        file->positions[APPLICATION] = -1;
    }
    if (ret == NTC_OK)
        *out = file;
    else
        label_file_close(file);
    return ret;
}

int label_file_open(const char *path, label_file_t **out, ntc_error_t *err)
{
    line_reader_t *lines;
    int ret = line_reader_open(path, &lines, err);
    return ret == NTC_OK ? label_file_from_lines(lines, out, err) : ret;
}

void label_file_close(label_file_t *file)
{
    if (!file)
        return;
    csv_reader_close(file->csv_reader);
    name_set_free(file->labels);
    g_string_chunk_free(file->strings);
    g_hash_table_unref(file->captures);
    g_free(file->directory);
    g_free(file);
}

static const char *get_cell(const label_file_t *file, int column)
{
    return text_unescape_csv_field(csv_record_get_field(&file->record, file->positions[column]));
}

/** Prefixes `err` with the number and name of `column`. Returns false. */
static bool reject_column(const label_file_t *file, int column, ntc_error_t *err)
{
    const char *names = columns[column].names;
    ntc_error_set(err, "column %d (%.*s): %s", file->positions[column] + 1, (int)strcspn(names, "|"), names,
                  err->text);
    return false;
}

/** Returns a copy of the cell, in plain digits if it is an integer: pandas writes 80 as 80.0 in a column with
 * missing values, and NumPy as 8.0e+01. */
static char *get_integer_cell(const label_file_t *file, int column)
{
    const char *text = get_cell(file, column);
    double value;
    ntc_error_t err;
    if (strpbrk(text, ".eE") && !strpbrk(text, "xX") &&
        parse_double(text, 0, UINT16_MAX, &value, &err) == NTC_OK && value == (int)value)
        return g_strdup_printf("%d", (int)value);
    return g_strdup(text);
}

static bool read_endpoint(const label_file_t *file, int side, label_row_t *row, ntc_error_t *err)
{
    if (!addr_parse(get_cell(file, SRC_IP + side), &row->addr[side])) {
        ntc_error_set(err, "'%.80s' is not an IP address", get_cell(file, SRC_IP + side));
        return reject_column(file, SRC_IP + side, err);
    }
    g_autofree char *text = get_integer_cell(file, SRC_PORT + side);
    bool has_ports = row->proto == IPPROTO_TCP || row->proto == IPPROTO_UDP;
    int64_t port = 0;
    /* For ICMP, Argus writes the type and code in hexadecimal, or a dash. */
    bool is_placeholder = !has_ports && (!*text || *text == '-' || g_str_has_prefix(text, "0x"));
    if (!is_placeholder && parse_integer(text, 0, UINT16_MAX, &port, err) != NTC_OK)
        return reject_column(file, SRC_PORT + side, err);
    row->port[side] = (uint16_t)port;
    return true;
}

/* Rejects spreadsheet serial dates for 1995 to 2064, which would parse as Unix seconds on 1970-01-01. */
static int parse_flow_time(const char *text, time_readings_t *readings, ntc_error_t *err)
{
    int ret = parse_time_readings(text, readings, err);
    if (ret == NTC_OK && readings->ns[0] > 35000 * NS_PER_S && readings->ns[0] < 60000 * NS_PER_S &&
        !strchr(text, ':'))
        return ntc_fail(
            err, NTC_EINPUT,
            "'%.80s' may be a spreadsheet's day number; write the date and time, as 2024-05-31 14:00:00",
            text);
    return ret;
}

/** Sets the row's time range and its readings. Returns false if it ends before it starts in every reading. */
static bool set_time_range(label_row_t *row, const time_readings_t *since, const time_readings_t *until)
{
    for (unsigned reading = 0; reading < TIME_READING_COUNT; reading++) {
        int64_t since_ns = since->ns[reading], until_ns = until->ns[reading];
        if (until_ns + MAX(until->unit_ns, 1) <=
            since_ns) /* On a 12-hour clock, the range may include noon. */
            until_ns = until->ns[reading | TIME_READING_AFTERNOON];
        if (!((since->valid_mask & until->valid_mask) >> reading & 1) ||
            until_ns + MAX(until->unit_ns, 1) <= since_ns)
            continue;
        if (!row->reading_mask) {
            row->since_ns = since_ns;
            row->until_ns = until_ns;
        }
        row->reading_mask |= 1U << reading;
        row->since_shifts_s[reading] = (int32_t)((since_ns - row->since_ns) / NS_PER_S);
        row->until_shifts_s[reading] = (int32_t)((until_ns - row->until_ns) / NS_PER_S);
    }
    /* A time covers its last unit, because tools truncate. Others round to milliseconds. */
    row->since_ns -= LABEL_TIME_TOLERANCE_NS;
    row->until_ns += MAX(row->until_ns % NS_PER_S ? until->unit_ns - 1 : MAX(until->unit_ns, NS_PER_S) - 1,
                         LABEL_TIME_TOLERANCE_NS);
    return row->reading_mask;
}

static bool read_times(const label_file_t *file, label_row_t *row, ntc_error_t *err)
{
    int since_column = *get_cell(file, SINCE) ? SINCE : UNTIL,
        until_column = *get_cell(file, UNTIL) ? UNTIL : SINCE;
    row->has_time_range = *get_cell(file, since_column);
    if (!row->has_time_range)
        return true;
    time_readings_t since;
    if (parse_flow_time(get_cell(file, since_column), &since, err) != NTC_OK)
        return reject_column(file, since_column, err);
    time_readings_t until = since;
    if (until_column != since_column && parse_flow_time(get_cell(file, until_column), &until, err) != NTC_OK)
        return reject_column(file, until_column, err);
    if (set_time_range(row, &since, &until)) {
        /* A spreadsheet rounds the Unix times of `flows --csv` to the digits that it displays. */
        if (file->is_flow_export && since.unit_ns <= NS_PER_S)
            row->since_ns -= since.unit_ns / 2;
        return true;
    }
    ntc_error_set(err, "the flow ends before it starts");
    return reject_column(file, until_column, err);
}

static bool read_label(label_file_t *file, label_row_t *row, ntc_error_t *err)
{
    const char *text = get_cell(file, LABEL);
    if (g_ascii_strcasecmp(text, CLASS_UNKNOWN) == 0) {
        ntc_error_set(err, CLASS_UNKNOWN " is reserved for low-confidence predictions; remove the row");
        return reject_column(file, LABEL, err);
    }
    int label_index =
        *text ? name_set_add(file->labels, text, err) : ntc_fail(err, NTC_EINPUT, "the label is empty");
    if (label_index < 0)
        return reject_column(file, LABEL, err);
    row->label = name_set_get(file->labels, label_index);
    return true;
}

static const char *read_capture(label_file_t *file)
{
    const char *raw_path = get_cell(file, CAPTURE);
    char *resolved = g_hash_table_lookup(file->captures, raw_path);
    if (resolved || !*raw_path)
        return resolved;
    g_autofree char *joined = g_path_is_absolute(raw_path)
                                  ? g_strdup(raw_path)
                                  : g_build_filename(file->directory, raw_path, nullptr);
    if (!g_file_test(joined, G_FILE_TEST_EXISTS))
        g_strdelimit(joined, "\\", '/'); /* The path may have been written on Windows. */
    /* A store may still refer to a capture file that no longer exists. */
    if (!(resolved = realpath(joined, nullptr)))
        resolved = g_canonicalize_filename(joined, nullptr);
    g_hash_table_insert(file->captures, g_strdup(raw_path), resolved);
    return resolved;
}

static const char *read_optional(label_file_t *file, int column)
{
    const char *text = get_cell(file, column);
    return *text ? g_string_chunk_insert_const(file->strings, text) : nullptr;
}

/* Labelling tools write "Unknown" for a flow whose application they could not identify. */
static bool read_application(label_file_t *file, label_row_t *row, ntc_error_t *err)
{
    const char *name = read_optional(file, APPLICATION);
    if (!name || g_ascii_strcasecmp(name, CLASS_UNKNOWN) == 0)
        return true;
    row->application = name;
    return class_name_check(name, err) == NTC_OK || reject_column(file, APPLICATION, err);
}

static bool read_flow(const label_file_t *file, label_row_t *row, ntc_error_t *err)
{
    g_autofree char *proto = get_integer_cell(file, PROTO);
    return (parse_protocol(proto, &row->proto, err) == NTC_OK || reject_column(file, PROTO, err)) &&
           read_endpoint(file, 0, row, err) && read_endpoint(file, 1, row, err) && read_times(file, row, err);
}

int label_file_next(label_file_t *file, label_row_t *row, ntc_error_t *err)
{
    int ret;
    do
        ret = csv_reader_next(file->csv_reader, &file->record, err);
    while (ret > 0 && file->is_flow_export && !*get_cell(file, LABEL));
    if (ret == 0 && file->is_flow_export && file->row_count == 0)
        return ntc_fail(err, NTC_EINPUT,
                        "%s: the column known_label is empty; fill it in, because the column label holds "
                        "ntcd's own answers",
                        file->path);
    if (ret <= 0)
        return ret;
    file->row_count++;
    *row = (label_row_t){ .line = file->record.line, .is_whole_capture = file->has_whole_captures };
    if (!(row->is_whole_capture || read_flow(file, row, err)) || !read_label(file, row, err) ||
        !read_application(file, row, err))
        return LABEL_FILE_REJECTED;
    row->capture = read_capture(file);
    row->group = read_optional(file, GROUP);
    if (row->is_whole_capture && !row->capture) {
        ntc_error_set(err, "the capture is empty");
        reject_column(file, CAPTURE, err);
        return LABEL_FILE_REJECTED;
    }
    if (row->is_whole_capture && !row->group)
        row->group = read_optional(file, CAPTURE);
    return LABEL_FILE_ROW;
}
