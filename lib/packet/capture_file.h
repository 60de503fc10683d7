/* Reads the frames of a pcap or pcapng file, plain or compressed, from a path or standard input ("-"). */
#pragma once

#include "io/stream.h"
#include "packet/frame.h"

typedef struct capture_file capture_file_t; /* Not thread-safe. */

/** Every error message includes the file name. */
int capture_file_open(const char *path, capture_file_t **out, ntc_error_t *err);
void capture_file_close(capture_file_t *file); /* Accepts nullptr. */

/** Reads the next frame, whose data is valid until the next call. Returns 1, 0 at end of file, or an error
 * code if the file is truncated or corrupt. */
int capture_file_read_frame(capture_file_t *file, frame_t *frame, ntc_error_t *err);

/** Returns the name used in messages: the path, or "standard input". */
const char *capture_file_get_name(const capture_file_t *file);
/** Returns the number of bytes read so far, before decompression. */
uint64_t capture_file_get_position(const capture_file_t *file);
