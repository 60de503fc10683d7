/* Estimates the number of distinct values in constant memory, by linear counting (Whang and others, 1990). */
#pragma once

#include <math.h>
#include <stdint.h>

/** Starts zeroed. It saturates at about 710 distinct values. */
typedef struct {
    uint64_t words[2];
} distinct_sketch_t;

static inline void sketch_add(distinct_sketch_t *sketch, uint64_t hash)
{
    sketch->words[hash >> 6 & 1] |= UINT64_C(1) << (hash & 63);
}

/** A lower bound of the count, and close to it for counts below 30. */
static inline int sketch_count_bits(const distinct_sketch_t *sketch)
{
    return __builtin_popcountll(sketch->words[0]) + __builtin_popcountll(sketch->words[1]);
}

static inline unsigned sketch_estimate_count(const distinct_sketch_t *sketch)
{
    constexpr double BIT_COUNT = 8 * sizeof(sketch->words);
    return (unsigned)lround(BIT_COUNT * log(BIT_COUNT / fmax(BIT_COUNT - sketch_count_bits(sketch), 0.5)));
}
