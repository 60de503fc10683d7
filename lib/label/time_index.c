#include "label/time_index.h"

static int compare_ranges(const void *first, const void *second)
{
    const time_index_entry_t *a = first, *b = second;
    if (a->since_ns != b->since_ns)
        return a->since_ns < b->since_ns ? -1 : 1;
    return (a->until_ns > b->until_ns) - (a->until_ns < b->until_ns);
}

void time_index_sort(GArray *ranges)
{
    g_array_sort(ranges, compare_ranges);
    int64_t max_until_ns = INT64_MIN;
    for (size_t i = 0; i < ranges->len; i++) {
        time_index_entry_t *range = &g_array_index(ranges, time_index_entry_t, i);
        range->max_until_ns = max_until_ns = MAX(max_until_ns, range->until_ns);
    }
}

size_t time_index_count_started(const GArray *ranges, int64_t time_ns)
{
    size_t low = 0, high = ranges->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (g_array_index(ranges, time_index_entry_t, middle).since_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const time_index_entry_t *find_latest_overlap(const GArray *ranges, int64_t first_ns, int64_t last_ns)
{
    const time_index_entry_t *sorted = (const void *)ranges->data;
    for (size_t end = time_index_count_started(ranges, last_ns);
         end > 0 && sorted[end - 1].max_until_ns >= first_ns; end--)
        if (sorted[end - 1].until_ns >= first_ns)
            return &sorted[end - 1];
    return nullptr;
}

const time_index_entry_t *time_index_find(const GArray *ranges, int64_t first_ns, int64_t last_ns)
{
    return find_latest_overlap(ranges, first_ns, first_ns) ?: find_latest_overlap(ranges, first_ns, last_ns);
}
