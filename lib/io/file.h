/* Reading entire files, and comparing paths. */
#pragma once

#include <glib.h>

#include "base/error.h"

/** Reads a file, decompressed as by stream_open. Returns NTC_ELIMIT if the content exceeds max_bytes. */
int file_read(const char *path, size_t max_bytes, GBytes **out, ntc_error_t *err);

/** Whether both paths name the same existing regular file. */
bool file_is_same(const char *path, const char *other_path);
