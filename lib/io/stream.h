/* Reads a file, a pipe or standard input ("-") sequentially, and decompresses gzip, zstd, xz and bzip2,
 * detected by magic number. Data that precedes corruption is returned before the error. Not thread-safe. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

typedef struct stream stream_t;

int stream_open(const char *path, stream_t **out, ntc_error_t *err);
void stream_close(stream_t *stream); /* Accepts nullptr. */

/** Sets *block to the next block, valid until the next call. Returns its size, 0 at end of file, or an error
 * code. */
ssize_t stream_read_block(stream_t *stream, const uint8_t **block, ntc_error_t *err);

/** For progress reporting, in bytes before decompression. The size of a pipe is 0. */
uint64_t stream_get_position(const stream_t *stream);
uint64_t stream_get_size(const stream_t *stream);
