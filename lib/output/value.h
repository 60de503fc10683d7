/* A value tagged with its type and unit, so that each writer can choose its representation. */
#pragma once

#include <inttypes.h>
#include <stddef.h>

#include "base/clock.h"

typedef enum {
    VALUE_NULL,
    VALUE_TEXT,
    VALUE_SAFE_TEXT, /* Program-generated, such as an address; needs no escaping. */
    VALUE_BOOL,
    VALUE_INTEGER, /* An identifier, such as a row id or port; no digit grouping. */
    VALUE_COUNT,
    VALUE_BYTES,
    VALUE_REAL,
    VALUE_FRACTION, /* From 0 to 1. */
    VALUE_BAR,      /* A fraction, drawn as a bar. */
    VALUE_BITRATE,  /* Bits per second. */
    VALUE_DURATION, /* Seconds. */
    VALUE_TIME,     /* Nanoseconds; the raw format is Unix seconds. */
} value_kind_t;

typedef struct {
    value_kind_t kind;
    union {
        const char *text; /* Borrowed. */
        int64_t integer;
        double real;
    };
} value_t;

#define value_make_null() ((value_t){ VALUE_NULL })
#define value_from_bool(x) ((value_t){ VALUE_BOOL, .integer = (x) })
#define value_from_integer(x) ((value_t){ VALUE_INTEGER, .integer = (int64_t)(x) })
#define value_from_count(x) ((value_t){ VALUE_COUNT, .integer = (int64_t)(x) })
#define value_from_bytes(x) ((value_t){ VALUE_BYTES, .integer = (int64_t)(x) })
#define value_from_real(x) ((value_t){ VALUE_REAL, .real = (x) })
#define value_from_fraction(x) ((value_t){ VALUE_FRACTION, .real = (x) })
#define value_make_bar(x) ((value_t){ VALUE_BAR, .real = (x) })
#define value_from_bitrate(x) ((value_t){ VALUE_BITRATE, .real = (x) })
#define value_from_duration(x) ((value_t){ VALUE_DURATION, .real = (x) })
#define value_from_time(ns) ((value_t){ VALUE_TIME, .integer = (ns) })
#define value_from_safe_text(x) ((value_t){ VALUE_SAFE_TEXT, .text = (x) })

static inline value_t value_from_text(const char *text)
{
    return text ? (value_t){ VALUE_TEXT, .text = text } : value_make_null();
}

/** Maps "" to VALUE_NULL, because the control protocol encodes an absent string as empty. */
static inline value_t value_from_nonempty_text(const char *text)
{
    return value_from_text(text && *text ? text : nullptr);
}

static inline value_t value_make_optional(bool is_present, value_t value)
{
    return is_present ? value : value_make_null();
}

/** Returns 0 unless `denominator` is positive. */
static inline double divide_or_zero(double numerator, double denominator)
{
    return denominator > 0 ? numerator / denominator : 0;
}

/** Returned by value, so that `value_format(value).text` can be a printf argument. */
typedef struct {
    char text[96];
} formatted_text_t;

[[gnu::format(printf, 1, 2)]] formatted_text_t format_text(const char *format, ...);
/** Human-readable format: "1,204", "3.1 MB", "12.5%", local time. Not for VALUE_TEXT. */
formatted_text_t value_format(value_t value);
/** Machine-readable format: safe text, a plain number, true or false; empty for VALUE_NULL. */
formatted_text_t value_format_raw(value_t value);
/** Formats `count` and a pluralized `noun`: "1 flow", "1,204 flows". */
formatted_text_t format_quantity(uint64_t count, const char *noun);
/** Joins names[i] with commas for each bit i that is set in `bits`. */
formatted_text_t format_bit_names(unsigned bits, const char *const *names, size_t count);
