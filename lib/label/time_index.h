/* The time ranges of the label rows with one 5-tuple, indexed for matching flows. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct {
    int64_t since_ns, until_ns;
    int64_t max_until_ns; /* Set by time_index_sort: the maximum of this range and the preceding ones. */
    void *owner;
    unsigned reading_mask; /* The readings of the row's time that give this range; see time_readings_t. */
} time_index_entry_t;

/** `ranges` is an array of time_index_entry_t. Call this before the other functions. */
void time_index_sort(GArray *ranges);

/** Returns the number of ranges that start at or before `time_ns`. */
size_t time_index_count_started(const GArray *ranges, int64_t time_ns);

/** Returns the latest range that contains first_ns, or else the latest that overlaps [first_ns, last_ns], or
 * else nullptr. */
const time_index_entry_t *time_index_find(const GArray *ranges, int64_t first_ns, int64_t last_ns);
