/* Cache prefetching, to overlap memory latency with other work. */
#pragma once

#include <stddef.h>

enum {
    CACHE_LINE_SIZE = 64
};

static inline void prefetch_for_read(const void *start, size_t size)
{
    for (size_t offset = 0; offset < size; offset += CACHE_LINE_SIZE)
        __builtin_prefetch((const char *)start + offset);
}

/** Also acquires the cache lines exclusively, invalidating other cores' copies. */
static inline void prefetch_for_write(const void *start, size_t size)
{
    for (size_t offset = 0; offset < size; offset += CACHE_LINE_SIZE) {
#ifdef __x86_64__ /* Compilers emit prefetchw only with -march, but it is a no-op on older CPUs. */
        __asm__ volatile("prefetchw (%0)" : : "r"((const char *)start + offset));
#else
        __builtin_prefetch((const char *)start + offset, 1);
#endif
    }
}

/** For the first `size` bytes of a heap block that is about to be freed, and its header. Accepts nullptr. */
static inline void prefetch_allocation(const void *block, size_t size)
{
    constexpr size_t HEADER_SIZE = 2 * sizeof(size_t);
    if (block)
        prefetch_for_write((const char *)block - HEADER_SIZE, size + CACHE_LINE_SIZE);
}
