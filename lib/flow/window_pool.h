/* Allocates the packet summaries of flow windows. Nearly every flow takes a few small buffers and frees them
 * long after, when malloc's bookkeeping around them has left the processor cache. The pool keeps a list of
 * free buffers for each capacity, and touches no other memory. It keeps its peak size until it is cleared. */
#pragma once

#include <glib.h>

#include "packet/packet_summary.h"

enum {
    WINDOW_POOL_MAX_CAPACITY = 32 /* Packet summaries. Larger buffers come from malloc. */
};

/** Zero-initialize it. Not thread-safe. */
typedef struct {
    struct window_pool_link *free_lists[WINDOW_POOL_MAX_CAPACITY + 1]; /* By capacity. */
    packet_summary_t *unused;                                          /* The rest of the newest region. */
    size_t unused_count;
    GSList *regions;
} window_pool_t;

/** Moves the contents of `buffer` into one of the larger `capacity`. `buffer` is nullptr if old_capacity is
 * 0. */
packet_summary_t *window_pool_grow(window_pool_t *pool, packet_summary_t *buffer, size_t old_capacity,
                                   size_t capacity);
/** `capacity` is that of the allocation. Accepts nullptr. */
void window_pool_free(window_pool_t *pool, packet_summary_t *buffer, size_t capacity);
/** Returns the memory to the system. Every buffer must have been freed. */
void window_pool_clear(window_pool_t *pool);
