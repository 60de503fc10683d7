#include "feature/moore/sort.h"

#include <string.h>

enum {
    INSERTION_SORT_MAX_COUNT = 64,
    DIGIT_BITS = 8,
    RADIX = 1 << DIGIT_BITS
};

static void insertion_sort(uint64_t *values, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        uint64_t value = values[i];
        size_t position = i;
        for (; position > 0 && values[position - 1] > value; position--)
            values[position] = values[position - 1];
        values[position] = value;
    }
}

static void sort_by_digit(const uint64_t *source, uint64_t *destination, size_t count, unsigned shift)
{
    uint32_t offsets[RADIX] = {};
    for (size_t i = 0; i < count; i++)
        offsets[(source[i] >> shift) % RADIX]++;
    for (uint32_t digit = 0, position = 0; digit < RADIX; digit++) {
        uint32_t digit_count = offsets[digit];
        offsets[digit] = position;
        position += digit_count;
    }
    for (size_t i = 0; i < count; i++)
        destination[offsets[(source[i] >> shift) % RADIX]++] = source[i];
}

static void radix_sort(uint64_t *values, uint64_t *scratch, size_t count)
{
    uint64_t varying_bits = 0;
    for (size_t i = 1; i < count; i++)
        varying_bits |= values[i] ^ values[0];

    uint64_t *source = values, *destination = scratch;
    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        if ((varying_bits >> shift) % RADIX == 0)
            continue;
        sort_by_digit(source, destination, count, shift);
        uint64_t *sorted = destination;
        destination = source;
        source = sorted;
    }
    if (source != values)
        memcpy(values, source, count * sizeof(*values));
}

void sort_values(uint64_t *values, uint64_t *scratch, size_t count)
{
    if (count <= INSERTION_SORT_MAX_COUNT)
        insertion_sort(values, count);
    else
        radix_sort(values, scratch, count);
}
