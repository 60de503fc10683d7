#include "flow/window_pool.h"

#include <string.h>

#include "base/pages.h"
#include "base/prefetch.h"

enum {
    REGION_BYTES = 16 << 20,
    PREFETCH_DISTANCE = WINDOW_POOL_MAX_CAPACITY /* Packet summaries. */
};

typedef struct window_pool_link {
    struct window_pool_link *next;
} window_pool_link_t;

static bool is_pooled(size_t capacity)
{
#ifdef __SANITIZE_ADDRESS__ /* It checks only buffers from malloc. */
    return capacity == 1;
#else
    return capacity <= WINDOW_POOL_MAX_CAPACITY;
#endif
}

static packet_summary_t *take_unused(window_pool_t *pool, size_t capacity)
{
    if (pool->unused_count < capacity + PREFETCH_DISTANCE) {
        pool->unused = pages_allocate(REGION_BYTES);
        pool->unused_count = REGION_BYTES / sizeof(packet_summary_t);
        pool->regions = g_slist_prepend(pool->regions, pool->unused);
    }
    packet_summary_t *buffer = pool->unused;
    prefetch_for_write(buffer + PREFETCH_DISTANCE, capacity * sizeof(*buffer));
    pool->unused += capacity;
    pool->unused_count -= capacity;
    return buffer;
}

static packet_summary_t *allocate_buffer(window_pool_t *pool, size_t capacity)
{
    if (!is_pooled(capacity))
        return g_new(packet_summary_t, capacity);
    window_pool_link_t *link = pool->free_lists[capacity];
    if (!link)
        return take_unused(pool, capacity);
    pool->free_lists[capacity] = link->next;
    __builtin_prefetch(link->next);
    return (void *)link;
}

void window_pool_free(window_pool_t *pool, packet_summary_t *buffer, size_t capacity)
{
    if (!buffer || !is_pooled(capacity)) {
        g_free(buffer);
        return;
    }
    window_pool_link_t *link = (void *)buffer;
    *link = (window_pool_link_t){ pool->free_lists[capacity] };
    pool->free_lists[capacity] = link;
}

packet_summary_t *window_pool_grow(window_pool_t *pool, packet_summary_t *buffer, size_t old_capacity,
                                   size_t capacity)
{
    if (old_capacity > WINDOW_POOL_MAX_CAPACITY)
        return g_renew(packet_summary_t, buffer, capacity);
    packet_summary_t *larger = allocate_buffer(pool, capacity);
    if (buffer) {
        memcpy(larger, buffer, old_capacity * sizeof(*buffer));
        window_pool_free(pool, buffer, old_capacity);
    }
    return larger;
}

static void free_region(void *region)
{
    pages_free(region, REGION_BYTES);
}

void window_pool_clear(window_pool_t *pool)
{
    g_slist_free_full(pool->regions, free_region);
    *pool = (window_pool_t){};
}
