#include "base/keyed_sort.h"

#include <glib.h>
#include <string.h>

enum {
    DIGIT_BITS = 11,
    RADIX = 1 << DIGIT_BITS
};

static void sort_by_digit(const sort_entry_t *source, sort_entry_t *destination, size_t count, unsigned shift)
{
    uint32_t bucket_offsets[RADIX + 1] = {};
    for (size_t i = 0; i < count; i++)
        bucket_offsets[(source[i].key >> shift) % RADIX + 1]++;
    for (size_t digit = 1; digit < RADIX; digit++)
        bucket_offsets[digit] += bucket_offsets[digit - 1];
    for (size_t i = 0; i < count; i++)
        destination[bucket_offsets[(source[i].key >> shift) % RADIX]++] = source[i];
}

void sort_keyed_rows(sort_entry_t *rows, size_t count)
{
    uint64_t differing_bits = 0;
    for (size_t i = 1; i < count; i++)
        differing_bits |= rows[i].key ^ rows[0].key;
    if (!differing_bits)
        return;
    g_autofree sort_entry_t *scratch = g_new(sort_entry_t, count);
    sort_entry_t *sorted = rows;
    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        if ((differing_bits >> shift) % RADIX) {
            sort_entry_t *other = sorted == rows ? scratch : rows;
            sort_by_digit(sorted, other, count, shift);
            sorted = other;
        }
    }
    if (sorted != rows)
        memcpy(rows, sorted, count * sizeof(*rows));
}
