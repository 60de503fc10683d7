/* A progress bar on standard error, drawn only if that is a terminal. Zero-initialize the progress_t. */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t next_redraw_ns;
    bool is_visible;
} progress_t;

/** Redraws at most every 100 ms. If `total` is 0, prints `completed` instead of a bar. */
void progress_show(progress_t *bar, const char *stage, uint64_t completed, uint64_t total);
void progress_clear(progress_t *bar);
