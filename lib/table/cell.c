#include "table/cell.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "base/addr.h"
#include "taxonomy/name_set.h"

enum {
    NUMBER_MAX_BYTES = 400,
    UNIT_MAX_BYTES = 10
};

static bool is_one_of(const char *text, const char *const *words)
{
    for (; *words; words++)
        if (g_ascii_tolower(*text) == **words && g_ascii_strcasecmp(text, *words) == 0)
            return true;
    return false;
}

bool cell_is_missing(const char *text)
{
    static const char *const words[] = { "",        "?",     "nan",   "inf",  "infinity", "\xe2\x88\x9e",
                                         "na",      "n/a",   "<na>",  "null", "#n/a",     "#div/0!",
                                         "#value!", "#num!", "#ref!", nullptr };
    text += *text == '-' || *text == '+';
    return !g_ascii_isdigit(*text) && is_one_of(text, words);
}

bool cell_parse_boolean(const char *text, double *value)
{
    static const char *const true_words[] = { "y", "yes", "true", nullptr }, *const false_words[] = {
        "n", "no", "false", nullptr
    };
    *value = is_one_of(text, true_words);
    return *value || is_one_of(text, false_words);
}

static size_t count_digits(const char *text)
{
    return strspn(text, "0123456789");
}

/** Returns the length of the thousands separator at `text` if exactly three digits follow it, otherwise 0. */
static size_t get_thousands_separator_length(const char *text, char decimal_mark)
{
    const char *const separators[] = { decimal_mark == '.' ? "," : ".", " ", "'", "\xc2\xa0",
                                       "\xe2\x80\xaf" };
    for (size_t i = 0; i < G_N_ELEMENTS(separators); i++)
        if (g_str_has_prefix(text, separators[i]) && count_digits(text + strlen(separators[i])) == 3)
            return strlen(separators[i]);
    return 0;
}

/** Writes `text` to `out` in strtod syntax: without thousands separators, and with a decimal point. */
static void normalize_number(const char *text, char decimal_mark, char *out)
{
    if (*text == '-' || *text == '+')
        *out++ = *text++;
    size_t digits = count_digits(text);
    bool grouped = digits >= 1 && digits <= 3 && *text != '0';
    out = mempcpy(out, text, digits);
    text += digits;
    for (size_t skip; grouped && (skip = get_thousands_separator_length(text, decimal_mark));
         text += skip + 3)
        out = mempcpy(out, text + skip, 3);
    for (; *text; text++)
        *out++ = *text == decimal_mark ? '.' : strchr("0123456789eE+-", *text) ? *text : '?';
    *out = '\0';
}

bool cell_parse_number(const char *text, char decimal_mark, double *value)
{
    const char *plain_end = cell_scan_decimal(text, decimal_mark, value);
    if (plain_end && !*plain_end)
        return true;
    if (!*text || strnlen(text, NUMBER_MAX_BYTES) == NUMBER_MAX_BYTES)
        return false;
    guint64 integer; /* Argus writes the ports of ICMP flows in hexadecimal. */
    if (g_str_has_prefix(text, "0x") &&
        g_ascii_string_to_unsigned(text + 2, 16, 0, UINT32_MAX, &integer, nullptr)) {
        *value = (double)integer;
        return true;
    }
    addr_t address; /* Do not parse 192.168.100.200 as a number with thousands separators. */
    if (decimal_mark == ',' && addr_parse(text, &address))
        return false;
    char normalized[NUMBER_MAX_BYTES], *end;
    normalize_number(text, decimal_mark, normalized);
    double number = g_ascii_strtod(normalized, &end);
    *value = CLAMP(number, -FLT_MAX / 2, FLT_MAX / 2);
    return !*end;
}

bool cell_has_unit(const char *text)
{
    const char *unit = strrchr(text, ' ');
    if (!unit || strlen(unit) > UNIT_MAX_BYTES || strpbrk(unit, "0123456789"))
        return false;
    g_autofree char *number = g_strndup(text, unit - text);
    double value;
    return cell_parse_number(number, '.', &value) || cell_parse_number(number, ',', &value);
}

double cell_parse_category(const char *text, char decimal_mark)
{
    double value;
    if (cell_parse_number(text, decimal_mark, &value) && value >= 0 && value < 0x1p53 &&
        value == floor(value))
        return fabs(value);
    g_autofree char *folded = name_fold_case(text);
    const char *name = folded ? folded : text;
    return (double)(XXH3_64bits(name, strlen(name)) >> 11);
}
