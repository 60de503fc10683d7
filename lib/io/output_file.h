/* Atomic file replacement. */
#pragma once

#include <stdio.h>

#include "base/error.h"

enum {
    OUTPUT_PUBLIC = 1 << 0, /* Other users may read a new file. By default only its owner and group may. */
    OUTPUT_NAMED = 1 << 1,  /* temporary_path exists from the start, for a library that opens it by name. */
};

/** Output goes to a temporary file in the target's directory, which replaces the target when it is complete.
 * So neither a failure nor a signal leaves a partial file or changes an existing one. A replaced file keeps
 * its owner and permissions, and a file that this process has read is never replaced. "-" (standard output),
 * a pipe or a device is written directly. */
typedef struct {
    FILE *stream;
    char *path, *temporary_path;
    bool is_unnamed; /* The file was opened with O_TMPFILE, and gets temporary_path only at the commit. */
    bool replaces_file;
} output_file_t;

/** Fails if `path` is in the input registry. output_file_open calls it. */
int output_file_check_not_input(const char *path, ntc_error_t *err);

int output_file_open(output_file_t *file, const char *path, unsigned flags, ntc_error_t *err);
/** Flushes, syncs, renames and closes `file`. Fails if any write since output_file_open failed. */
int output_file_commit(output_file_t *file, ntc_error_t *err);
/** Closes `file` and deletes the temporary file. A no-op if `file` is zeroed or committed. */
void output_file_discard(output_file_t *file);

/** Atomically replaces the content of `path` with `size` bytes from `data`. */
int output_file_write_all(const char *path, const void *data, size_t size, unsigned flags, ntc_error_t *err);
