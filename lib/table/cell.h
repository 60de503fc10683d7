/* Parsers for one cell of a table. */
#pragma once

#include <glib.h>
#include <stdint.h>

/** True for an empty cell, ?, NaN, an infinity, n/a, null or a spreadsheet error value. */
bool cell_is_missing(const char *text);

/** Parses a number whose `decimal_mark` is '.' or ','. The other of the two, or a space, may separate
 * thousands. *value is clamped to the range of a float. */
bool cell_parse_number(const char *text, char decimal_mark, double *value);

/** Parses Y, yes and true as 1, and N, no and false as 0. */
bool cell_parse_boolean(const char *text, double *value);

/** True for a number followed by a space and a short unit, such as "12 ms". */
bool cell_has_unit(const char *text);

/** Returns a FEATURE_CATEGORICAL value: a non-negative integer maps to itself, any other text to its hash. */
double cell_parse_category(const char *text, char decimal_mark);

/** Fast path for an optional minus sign, up to 19 digits and an optional `decimal_mark`. Returns the end of
 * the number, or nullptr if `text` does not start with one. */
static inline const char *cell_scan_decimal(const char *text, char decimal_mark, double *value)
{
    static const double powers[] = { 1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,
                                     1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19 };
    const char *first = text + (*text == '-'), *cursor = first;
    uint64_t mantissa = 0;
    for (; (unsigned)(*cursor - '0') < 10; cursor++)
        mantissa = 10 * mantissa + (unsigned)(*cursor - '0');
    size_t integer_digits = cursor - first, fraction_digits = 0;
    if (*cursor == decimal_mark)
        for (cursor++; (unsigned)(*cursor - '0') < 10; cursor++, fraction_digits++)
            mantissa = 10 * mantissa + (unsigned)(*cursor - '0');
    if (integer_digits + fraction_digits == 0 || integer_digits + fraction_digits >= G_N_ELEMENTS(powers))
        return nullptr;
    /* The error is at most 1 ulp of a double, which rounding to float removes. */
    double magnitude = fraction_digits ? (double)mantissa / powers[fraction_digits] : (double)mantissa;
    *value = first == text ? magnitude : -magnitude;
    return cursor;
}
