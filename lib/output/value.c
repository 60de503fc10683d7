#include "output/value.h"

#include <glib.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "base/decimal.h"

enum {
    BAR_CELLS = 20
};

formatted_text_t format_text(const char *format, ...)
{
    formatted_text_t out;
    va_list args;
    va_start(args, format);
    vsnprintf(out.text, sizeof(out.text), format, args);
    va_end(args);
    return out;
}

static formatted_text_t format_count(uint64_t count)
{
    if (count < 1000)
        return value_format_raw(value_from_count(count));
    return format_text("%s,%03" PRIu64, format_count(count / 1000).text, count % 1000);
}

static formatted_text_t format_si_prefixed(double amount, const char *unit)
{
    static const char *const prefixes[] = { "", "k", "M", "G", "T", "P", "E" };
    size_t prefix_index = 0;
    for (; amount >= 999.5 && prefix_index + 1 < G_N_ELEMENTS(prefixes); prefix_index++)
        amount /= 1000;
    return format_text("%.*f %s%s", prefix_index > 0 && amount < 99.95, amount, prefixes[prefix_index], unit);
}

/* A `fraction` strictly between 0 and 1 is never rounded to 0.0% or 100.0%. */
static formatted_text_t format_percentage(double fraction)
{
    if (fraction > 0 && fraction < 0.0005)
        return format_text("<0.1%%");
    return format_text("%.1f%%", fraction < 1 ? MIN(100 * fraction, 99.9) : 100 * fraction);
}

static formatted_text_t format_bar(double fraction)
{
    const char *cell = g_get_charset(nullptr) ? "■" : "#";
    formatted_text_t out = { "" };
    for (long i = lround(CLAMP(fraction, 0, 1) * BAR_CELLS); i > 0; i--)
        g_strlcat(out.text, cell, sizeof(out.text));
    return out;
}

static formatted_text_t format_duration(double seconds)
{
    long integer_seconds = (long)seconds;
    if (fabs(seconds) < 0.9995)
        return format_text("%.3g ms", 1000 * seconds);
    if (seconds < 60)
        return format_text("%.3g s", seconds);
    if (seconds < 3600)
        return integer_seconds % 60 ? format_text("%ld min %ld s", integer_seconds / 60, integer_seconds % 60)
                                    : format_text("%ld min", integer_seconds / 60);
    if (seconds < 2 * 86400)
        return integer_seconds / 60 % 60
                   ? format_text("%ld h %ld min", integer_seconds / 3600, integer_seconds / 60 % 60)
                   : format_text("%ld h", integer_seconds / 3600);
    return format_text("%.3g days", seconds / 86400);
}

static formatted_text_t format_local_time(int64_t ns)
{
    formatted_text_t out = { "" };
    time_t seconds = ns / NS_PER_S;
    struct tm local_time;
    if (localtime_r(&seconds, &local_time))
        strftime(out.text, sizeof(out.text), "%Y-%m-%d %H:%M:%S", &local_time);
    return out;
}

formatted_text_t value_format(value_t value)
{
    switch (value.kind) {
    case VALUE_BOOL:
        return format_text("%s", value.integer ? "yes" : "no");
    case VALUE_SAFE_TEXT:
    case VALUE_INTEGER:
        return value_format_raw(value);
    case VALUE_COUNT:
        return format_count(value.integer);
    case VALUE_BYTES:
        return format_si_prefixed((double)value.integer, "B");
    case VALUE_REAL:
        return value.real == floor(value.real) ? value_format_raw(value) : format_text("%.4g", value.real);
    case VALUE_FRACTION:
        return format_percentage(value.real);
    case VALUE_BAR:
        return format_bar(value.real);
    case VALUE_BITRATE:
        return format_si_prefixed(value.real, "bit/s");
    case VALUE_DURATION:
        return format_duration(value.real);
    case VALUE_TIME:
        return format_local_time(value.integer);
    default:
        return format_text("-");
    }
}

formatted_text_t value_format_raw(value_t value)
{
    formatted_text_t out = { "" };
    if (value.kind == VALUE_SAFE_TEXT)
        g_strlcpy(out.text, value.text, sizeof(out.text));
    else if (value.kind == VALUE_BOOL)
        g_strlcpy(out.text, value.integer ? "true" : "false", sizeof(out.text));
    else if (value.kind == VALUE_TIME)
        *decimal_format_seconds(out.text, value.integer) = '\0';
    else if (value.kind >= VALUE_INTEGER && value.kind <= VALUE_BYTES)
        *decimal_format_integer(out.text, value.integer) = '\0';
    else if (value.kind >= VALUE_REAL && isfinite(value.real))
        *decimal_format_double(out.text, value.real) = '\0';
    return out;
}

formatted_text_t format_quantity(uint64_t count, const char *noun)
{
    return format_text("%s %s%s", format_count(count).text, noun, count == 1 ? "" : "s");
}

formatted_text_t format_bit_names(unsigned bits, const char *const *names, size_t count)
{
    formatted_text_t out = { "" };
    for (size_t bit = 0; bit < count; bit++) {
        if (bits >> bit & 1) {
            g_strlcat(out.text, out.text[0] ? "," : "", sizeof(out.text));
            g_strlcat(out.text, names[bit], sizeof(out.text));
        }
    }
    return out;
}
