#include "base/decimal.h"

#include <glib.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"

enum {
    PRECISION = 12,
    BLOCK_DIGITS = 8,
    BLOCK_LIMIT = 100000000
};

static constexpr uint64_t ASCII_ZEROS = 0x3030303030303030;

/* Returns the 8 decimal digits of `value`, one per byte, with the most significant in the lowest byte. Each
 * step splits all digit groups in parallel; the multipliers divide by 100 and by 10, exactly in this
 * range. */
static inline uint64_t split_eight_digits(uint32_t value)
{
    uint64_t quads = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t hundreds = (quads * 5243 >> 19) & UINT64_C(0x0000007f0000007f);
    uint64_t pairs = hundreds | (quads - 100 * hundreds) << 16;
    uint64_t tens = (pairs * 103 >> 10) & UINT64_C(0x000f000f000f000f);
    return tens | (pairs - 10 * tens) << 8;
}

static inline void write_digits(char *out, uint64_t digits)
{
    uint64_t text = GUINT64_TO_LE(digits | ASCII_ZEROS);
    memcpy(out, &text, sizeof(text));
}

static inline char *write_small_integer(char *out, uint32_t value)
{
    uint64_t digits = split_eight_digits(value);
    unsigned leading_zeros = __builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
    write_digits(out, digits >> 8 * leading_zeros);
    return out + BLOCK_DIGITS - leading_zeros;
}

char *decimal_format_integer(char *out, uint64_t value)
{
    if (value < BLOCK_LIMIT)
        return write_small_integer(out, value);
    out = decimal_format_integer(out, value / BLOCK_LIMIT);
    write_digits(out, split_eight_digits(value % BLOCK_LIMIT));
    return out + BLOCK_DIGITS;
}

static inline char *write_integer(char *out, uint64_t value)
{
    return value < BLOCK_LIMIT ? write_small_integer(out, value) : decimal_format_integer(out, value);
}

/* Writes '.' and the 16 digits of `fraction` without trailing zeros, or nothing if `fraction` is 0. */
static inline char *write_fraction(char *out, uint64_t fraction)
{
    uint64_t high = split_eight_digits(fraction / BLOCK_LIMIT),
             low = split_eight_digits(fraction % BLOCK_LIMIT);
    *out = '.';
    write_digits(out + 1, high);
    write_digits(out + 1 + BLOCK_DIGITS, low);
    unsigned length = (low ? 2 * BLOCK_DIGITS : BLOCK_DIGITS) - __builtin_clzll((low ? low : high) | 1) / 8;
    return fraction ? out + 1 + length : out;
}

static const double powers_of_ten[] = { 1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10,
                                        1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21,
                                        1e22, 1e23, 1e24, 1e25, 1e26, 1e27, 1e28, 1e29, 1e30, 1e31, 1e32 };

/* Returns the number of decimal places that gives PRECISION significant digits. 1233 / 4096 approximates
 * log10(2). */
static inline int count_decimal_places(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof(bits));
    int decimals = PRECISION - 1 - (((int)(bits >> 52) - 1023) * 1233 >> 12);
    return decimals - (value * powers_of_ten[decimals] >= powers_of_ten[PRECISION] - 0.5);
}

static char *write_rounded(char *out, double value)
{
    if (value < 1e-20 || value >= 1e11)
        return out + strlen(g_ascii_formatd(out, DECIMAL_BUFFER_SIZE - 1, "%.12g", value));

    int decimals = count_decimal_places(value), exponent = PRECISION - 1 - decimals;
    int64_t digits = lrint(value * powers_of_ten[decimals]);
    bool scientific = exponent < -4;
    decimals = scientific ? PRECISION - 1 : decimals;

    int64_t integer_part = (int64_t)((double)digits / powers_of_ten[decimals]);
    out = write_integer(out, integer_part);
    out = write_fraction(out, (digits - integer_part * (int64_t)powers_of_ten[decimals]) *
                                  (int64_t)powers_of_ten[2 * BLOCK_DIGITS - decimals]);
    if (scientific) {
        *out++ = 'e';
        *out++ = '-';
        *out++ = (char)('0' + -exponent / 10);
        *out++ = (char)('0' + -exponent % 10);
    }
    return out;
}

char *decimal_format_double(char *out, double value)
{
    *out = '-';
    out += value < 0;
    value = fabs(value);
    if (value < 0x1p53 && (double)(int64_t)value == value)
        return write_integer(out, (int64_t)value);
    return write_rounded(out, value);
}

char *decimal_format_seconds(char *out, int64_t ns)
{
    uint64_t magnitude = ns < 0 ? -(uint64_t)ns : (uint64_t)ns;
    *out = '-';
    out = decimal_format_integer(out + (ns < 0), magnitude / NS_PER_S);
    return write_fraction(out, magnitude % NS_PER_S * 10000000);
}
