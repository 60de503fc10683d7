/* Creates an input file for a unit test. */
#pragma once

#include <glib.h>

/** Writes `size` bytes of `text` to "in.csv" in the test's temporary directory, and returns the path (free it
 * with g_free). If `size` is -1, `text` is NUL-terminated. */
char *write_temp_file(void **state, const char *text, gssize size);
