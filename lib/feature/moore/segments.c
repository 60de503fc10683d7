#include "feature/moore/segments.h"

void segment_list_init(segment_list_t *list, segment_t *storage)
{
    *list = (segment_list_t){ .head.start = INT64_MIN, .last = &list->head, .in_order = storage };
}

void segment_list_clear(segment_list_t *list)
{
    if (list->out_of_order)
        g_tree_destroy(list->out_of_order);
}

/* Descending order, so that g_tree_lower_bound returns the last segment with start <= the key. */
static int compare_start_descending(const void *a, const void *b, void *)
{
    const segment_t *left = a, *right = b;
    return (left->start < right->start) - (left->start > right->start);
}

segment_t *segment_list_insert_after(segment_list_t *list, segment_t *previous, int64_t start,
                                     uint32_t length, int64_t sent_ns)
{
    segment_t *segment = g_new(segment_t, 1);
    *segment = (segment_t){ start, sent_ns, previous->next, length, 0 };
    previous->next = segment;
    if (!list->out_of_order)
        list->out_of_order = g_tree_new_full(compare_start_descending, nullptr, g_free, nullptr);
    g_tree_insert(list->out_of_order, segment, nullptr);
    return segment;
}

segment_t *segment_list_find(segment_list_t *list, int64_t position)
{
    size_t low = 0, high = list->in_order_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (list->in_order[middle].start <= position)
            low = middle + 1;
        else
            high = middle;
    }
    segment_t *found = low ? &list->in_order[low - 1] : &list->head;
    if (!found->next || found->next->start > position)
        return found;
    return g_tree_node_key(g_tree_lower_bound(list->out_of_order, &(segment_t){ .start = position }));
}
