/* Streaming minimum, maximum, mean and variance of integers. Zero-initialize before use. */
#pragma once

#include <stdint.h>

typedef struct {
    uint32_t count;
    uint64_t shift, min, max;
    double sum, sum_of_squares; /* Of value - shift (the first value), to avoid cancellation. */
} moments_t;

static inline void moments_add(moments_t *moments, uint64_t value)
{
    if (moments->count++ == 0)
        moments->shift = moments->min = value;
    moments->min = value < moments->min ? value : moments->min;
    moments->max = value > moments->max ? value : moments->max;
    double delta = (double)value - (double)moments->shift;
    moments->sum += delta;
    moments->sum_of_squares += delta * delta;
}

static inline double moments_get_mean(const moments_t *moments)
{
    return (double)moments->shift + moments->sum / moments->count;
}

/** Returns the sample variance (divisor count - 1), or 0 for a single value. */
static inline double moments_get_variance(const moments_t *moments)
{
    double squared_deviations = moments->sum_of_squares - moments->sum * moments->sum / moments->count;
    return squared_deviations > 0 ? squared_deviations / (moments->count - 1) : 0;
}
