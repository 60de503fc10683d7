/* The sorted, non-overlapping sequence ranges that one side has sent. Nearly all arrive in order and form a
 * sorted array; those that arrive out of order are indexed by a tree. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct segment {
    int64_t start;   /* Unwrapped sequence number. */
    int64_t sent_ns; /* Time of the latest transmission. */
    struct segment *next;
    uint32_t length, retransmission_count;
} segment_t;

/** Initialize with segment_list_init. Must not be moved or copied: `last` may point to `head`. */
typedef struct {
    segment_t head; /* Zero-length sentinel that precedes all segments. */
    segment_t *last;
    segment_t *in_order;
    size_t in_order_count;
    GTree *out_of_order;
} segment_list_t;

static inline int64_t segment_get_end(const segment_t *segment)
{
    return segment->start + segment->length;
}

/** `storage` must have one element for each later call of segment_list_append. */
void segment_list_init(segment_list_t *list, segment_t *storage);
void segment_list_clear(segment_list_t *list);

/** Appends a segment that starts after all existing segments. */
static inline void segment_list_append(segment_list_t *list, int64_t start, uint32_t length, int64_t sent_ns)
{
    segment_t *segment = &list->in_order[list->in_order_count++];
    *segment = (segment_t){ start, sent_ns, nullptr, length, 0 };
    list->last->next = segment;
    list->last = segment;
}

/** Inserts a segment into the sequence gap between `previous` and its successor. */
segment_t *segment_list_insert_after(segment_list_t *list, segment_t *previous, int64_t start,
                                     uint32_t length, int64_t sent_ns);

/** Returns the last segment with start <= `position`, or the sentinel `head`. */
segment_t *segment_list_find(segment_list_t *list, int64_t position);
