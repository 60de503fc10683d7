/* Fast number formatting for tables with millions of cells, where printf would dominate the run time. Each
 * function needs DECIMAL_BUFFER_SIZE bytes at `out`, writes no NUL, and returns the end of its output. */
#pragma once

#include <stdint.h>

enum {
    DECIMAL_BUFFER_SIZE = 48
};

char *decimal_format_integer(char *out, uint64_t value);
/** `value` must be finite. Integers below 2^53 are exact; other values are formatted as by "%.12g". */
char *decimal_format_double(char *out, double value);
/** Formats `ns` as seconds, without rounding. */
char *decimal_format_seconds(char *out, int64_t ns);
