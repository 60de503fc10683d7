/* Parses the date and time formats common in logs, spreadsheets and user input. */
#include "base/parse.h"

#include <glib.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"

enum {
    YEAR_MIN = 1970,
    YEAR_MAX = 2200
};

/* Formats in which the day and the month cannot be confused. */
static const char *const date_formats[] = {
    "%Y-%m-%d",  "%Y/%m/%d", "%Y.%m.%d",     "%d.%m.%Y", "%d %b %Y",
    "%b %d, %Y", "%b %d %Y", "%a, %d %b %Y", "%d-%b-%Y", "%d/%b/%Y",
};

/* Each row has the day first, then the month first. */
static const char *const ambiguous_date_formats[][2] = { { "%d/%m/%Y", "%m/%d/%Y" },
                                                         { "%d-%m-%Y", "%m-%d-%Y" } };

typedef struct {
    struct tm fields;
    int64_t fraction_ns, unit_ns;
    bool has_zone;
    bool has_24_hour_clock; /* The hour is 0 or above 12. */
    bool may_be_afternoon;  /* The hour is 1 to 11, without AM or PM. */
} parsed_time_t;

/* Parses [.,]digits with integer arithmetic: a double would lose nanosecond precision. */
static const char *parse_fraction(const char *text, parsed_time_t *time)
{
    time->unit_ns = NS_PER_S;
    if ((*text != '.' && *text != ',') || !g_ascii_isdigit(text[1]))
        return text;
    for (text++; g_ascii_isdigit(*text); text++)
        time->fraction_ns += (*text - '0') * (time->unit_ns /= 10);
    return text;
}

/* If *text starts with the strptime `format`, advances *text and updates `fields`. Otherwise changes neither
 * and returns false. */
static bool consume_format(const char **text, const char *format, struct tm *fields)
{
    struct tm parsed = *fields;
    const char *remainder = strptime(*text, format, &parsed);
    if (remainder) {
        *text = remainder;
        *fields = parsed;
    }
    return remainder != nullptr;
}

static bool parse_time_of_day(const char **text, parsed_time_t *time)
{
    struct tm *fields = &time->fields;
    *text += **text && strchr("Tt,:_", **text);
    if (!consume_format(text, " %H:%M", fields))
        return true;
    time->unit_ns = 60 * NS_PER_S;
    if (consume_format(text, ":%S", fields))
        *text = parse_fraction(*text, time);
    bool is_12_hour_value = fields->tm_hour >= 1 && fields->tm_hour <= 12;
    bool is_pm = consume_format(text, " PM", fields) || consume_format(text, " pm", fields);
    if (!is_pm && !consume_format(text, " AM", fields) && !consume_format(text, " am", fields)) {
        time->has_24_hour_clock = !is_12_hour_value;
        time->may_be_afternoon = is_12_hour_value && fields->tm_hour < 12;
        return true;
    }
    fields->tm_hour = fields->tm_hour % 12 + (is_pm ? 12 : 0);
    return is_12_hour_value;
}

static bool parse_date_time(const char *text, const char *date_format, parsed_time_t *time)
{
    *time = (parsed_time_t){ { .tm_isdst = -1 }, .unit_ns = 86400 * NS_PER_S };
    struct tm *fields = &time->fields;
    if (!consume_format(&text, date_format, fields) || !parse_time_of_day(&text, time))
        return false;
    int year = fields->tm_year + 1900;
    if (year < YEAR_MIN || year > YEAR_MAX || !g_date_valid_dmy(fields->tm_mday, fields->tm_mon + 1, year))
        return false;
    time->has_zone = consume_format(&text, " UTC", fields) || consume_format(&text, " GMT", fields);
    time->has_zone |= consume_format(&text, " %z", fields);
    return !text[strspn(text, " \t\r\n")];
}

static int64_t convert_to_ns(parsed_time_t time, int added_hours)
{
    long utc_offset = time.fields.tm_gmtoff; /* timegm clears it. */
    time.fields.tm_hour += added_hours;
    return (time.has_zone ? timegm(&time.fields) - utc_offset : mktime(&time.fields)) * NS_PER_S +
           time.fraction_ns;
}

static time_readings_t make_single_reading(int64_t ns, int64_t unit_ns)
{
    return (time_readings_t){ { ns, ns, ns, ns }, (1U << TIME_READING_COUNT) - 1, unit_ns };
}

static bool parse_unix_seconds(const char *text, time_readings_t *readings)
{
    if (!g_ascii_isdigit(*text))
        return false;
    char *remainder;
    uint64_t seconds = g_ascii_strtoull(text, &remainder, 10);
    parsed_time_t time = {};
    const char *end = parse_fraction(remainder, &time);
    if (end[strspn(end, " \t\r\n")] || seconds > (uint64_t)(YEAR_MAX - YEAR_MIN) * 365 * 86400)
        return false;
    *readings = make_single_reading((int64_t)seconds * NS_PER_S + time.fraction_ns, time.unit_ns);
    return true;
}

/* Flow meters that write these formats, such as CICFlowMeter, also omit AM and PM. */
static void add_ambiguous_readings(const char *text, const char *const formats[2], time_readings_t *readings)
{
    for (unsigned order = 0; order <= TIME_READING_MONTH_FIRST; order++) {
        parsed_time_t time;
        if (!parse_date_time(text, formats[order], &time))
            continue;
        unsigned afternoon = order | TIME_READING_AFTERNOON;
        readings->unit_ns = time.unit_ns;
        readings->ns[order] = convert_to_ns(time, 0);
        readings->ns[afternoon] =
            time.may_be_afternoon && !time.has_zone ? convert_to_ns(time, 12) : readings->ns[order];
        readings->valid_mask |= 1U << order | (time.has_24_hour_clock ? 0 : 1U << afternoon);
    }
}

int parse_time_readings(const char *text, time_readings_t *readings, ntc_error_t *err)
{
    text += strspn(text, " \t");
    *readings = (time_readings_t){};
    if (parse_unix_seconds(text, readings))
        return NTC_OK;
    for (size_t i = 0; i < G_N_ELEMENTS(date_formats); i++) {
        parsed_time_t time;
        if (parse_date_time(text, date_formats[i], &time)) {
            *readings = make_single_reading(convert_to_ns(time, 0), time.unit_ns);
            return NTC_OK;
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(ambiguous_date_formats); i++)
        add_ambiguous_readings(text, ambiguous_date_formats[i], readings);
    if (!readings->valid_mask)
        return ntc_fail(err, NTC_EUSAGE, "'%.80s' is not a time such as 2024-03-31 14:00:00, or Unix seconds",
                        text);
    return NTC_OK;
}

int parse_time(const char *text, int64_t *ns, ntc_error_t *err)
{
    time_readings_t readings;
    int ret = parse_time_readings(text, &readings, err);
    if (ret != NTC_OK)
        return ret;
    bool may_have_day_first = readings.valid_mask & 1,
         may_have_month_first = readings.valid_mask >> TIME_READING_MONTH_FIRST & 1;
    if (may_have_day_first && may_have_month_first && readings.ns[0] != readings.ns[TIME_READING_MONTH_FIRST])
        return ntc_fail(err, NTC_EUSAGE,
                        "'%.80s' is ambiguous: the day or the month may come first; write YYYY-MM-DD", text);
    *ns = readings.ns[may_have_day_first ? 0 : TIME_READING_MONTH_FIRST];
    return NTC_OK;
}
