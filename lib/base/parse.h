/* Parsers for values in options, settings and files. They ignore case and surrounding whitespace. An error
 * message quotes the value and states the expected format; the caller adds the location. */
#pragma once

#include <stdint.h>

#include "base/error.h"

int parse_integer(const char *text, int64_t min, int64_t max, int64_t *out, ntc_error_t *err);
int parse_double(const char *text, double min, double max, double *out, ntc_error_t *err);
/** yes/no, true/false, on/off, 1/0. */
int parse_bool(const char *text, bool *out, ntc_error_t *err);
/** "90" (seconds), "1.5s", "200 ms", "5m", "1h", "30 days", "2w". */
int parse_duration(const char *text, int64_t *ns, ntc_error_t *err);
/** "4096", "64k", "10 GB" (powers of 1000), "32MiB" (powers of 1024). */
int parse_size(const char *text, int64_t *bytes, ntc_error_t *err);
/** Unix seconds, or a date with an optional time and zone: ISO 8601, 2024/03/31, 31.03.2024, 31 Mar 2024, and
 * 31/03/2024 or 03/31/2024 if unambiguous. The default zone is local time. */
int parse_time(const char *text, int64_t *ns, ntc_error_t *err);

/** The index of a reading is a combination of the two flags. */
enum {
    TIME_READING_MONTH_FIRST = 1,
    TIME_READING_AFTERNOON = 2, /* A 12-hour clock without AM or PM. */
    TIME_READING_COUNT = 4
};

/** The possible meanings of a time such as 5/7/2017 2:00. An unambiguous format has four equal readings. */
typedef struct {
    int64_t ns[TIME_READING_COUNT];
    unsigned valid_mask; /* One bit for each valid element of `ns`. */
    int64_t unit_ns;     /* The last unit written: a day, a minute, a second or a decimal fraction. */
} time_readings_t;

/** Like parse_time, but also accepts an ambiguous time. */
int parse_time_readings(const char *text, time_readings_t *readings, ntc_error_t *err);
/** Like parse_time, and also accepts "now" or a duration with a unit ("1h"), which is subtracted from
 * now_ns. */
int parse_absolute_or_relative_time(const char *text, int64_t now_ns, int64_t *ns, ntc_error_t *err);
/** An IP protocol, by name ("tcp") or number. */
int parse_protocol(const char *text, uint8_t *out, ntc_error_t *err);
/** Returns the name that parse_protocol accepts for `proto`, or nullptr if it has none. */
const char *protocol_get_name(uint8_t proto);

/* For a value that deletes data. These two check only its unit, and accept "0". */

/** Rejects a bare number, and the unit "m", which users write for both minutes and months. */
int parse_check_duration_unit(const char *text, ntc_error_t *err);
/** Rejects a bare number, and one such as 1.500, whose point may separate thousands. */
int parse_check_size_unit(const char *text, ntc_error_t *err);
