/* A stable radix sort of row indexes by an integer key. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t key;
    uint32_t row;
} sort_entry_t;

void sort_keyed_rows(sort_entry_t *rows, size_t count);

/** Returns the index after the run of equal keys that starts at `first`. */
static inline size_t sort_find_run_end(const sort_entry_t *rows, size_t count, size_t first)
{
    size_t end = first + 1;
    while (end < count && rows[end].key == rows[first].key)
        end++;
    return end;
}
