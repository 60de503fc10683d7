/* bench_csv COLUMNS: converts rows of 32-bit floats on standard input to CSV, faster than numpy does. */
#include <glib.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/decimal.h"

int main(int argc, char **argv)
{
    size_t column_count = argc == 2 ? strtoul(argv[1], nullptr, 10) : 0;
    if (column_count == 0)
        return 2;
    g_autofree float *row = g_new(float, column_count);
    g_autofree char *line = g_malloc_n(column_count, DECIMAL_BUFFER_SIZE + 1);
    while (fread(row, sizeof(*row), column_count, stdin) == column_count) {
        char *end = line;
        for (size_t i = 0; i < column_count; i++) {
            if (!isnan(row[i]))
                end = decimal_format_double(end, round(row[i] * 1e6) /
                                                     1e6); /* Six decimals, as in Moore's files. */
            *end++ = i + 1 < column_count ? ',' : '\n';
        }
        fwrite(line, 1, end - line, stdout);
    }
    return fflush(stdout) != 0;
}
