/* A seeded pseudorandom number generator (SplitMix64), with the same sequence on every platform. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t state;
} rng_t;

static inline uint64_t rng_next(rng_t *rng)
{
    uint64_t z = rng->state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return z ^ (z >> 31);
}

/** Returns the generator for (seed, stream_id). Streams are independent, so each task can have its own. */
static inline rng_t rng_from_seed(uint64_t seed, uint64_t stream_id)
{
    rng_t rng = { seed };
    rng.state = rng_next(&rng) ^ stream_id;
    rng.state = rng_next(&rng);
    return rng;
}

/** Returns an integer in [0, bound). */
static inline uint32_t rng_next_below(rng_t *rng, uint32_t bound)
{
    return (uint32_t)(((rng_next(rng) >> 32) * bound) >> 32);
}

/** Returns a value in [0, 1). */
static inline double rng_next_double(rng_t *rng)
{
    return (double)(rng_next(rng) >> 11) * 0x1p-53;
}
