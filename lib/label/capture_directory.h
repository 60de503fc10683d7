/* Finds the capture files in a directory tree, and labels them by subdirectory. */
#pragma once

#include <glib.h>

#include "label/label_set.h"

/** Appends the path of each capture below `directory` to `paths`, sorted by name; free them with g_free. A
 * capture is recognized by its extension or its magic number. Hidden entries are ignored. Fails if there is
 * no capture. */
int capture_directory_list(const char *directory, GPtrArray *paths, ntc_error_t *err);

/** Adds a whole-capture row to `set` for each capture. Its label is the subdirectory of `directory` that
 * contains it, and its group is its relative path. The rows' strings are stored in `strings`. */
int capture_directory_add_labels(const char *directory, label_set_t *set, GStringChunk *strings,
                                 ntc_error_t *err);
