/* Timestamps are signed nanoseconds since the Unix epoch; durations are signed nanoseconds. */
#pragma once

#include <stdint.h>

#include "base/error.h"

constexpr int64_t NS_PER_MS = 1'000'000;
constexpr int64_t NS_PER_S = 1'000'000'000;

int64_t clock_get_realtime_ns(void);
int64_t clock_get_monotonic_ns(void);

static inline double clock_ns_to_seconds(int64_t ns)
{
    int64_t seconds = ns / NS_PER_S;
    return (double)seconds + (double)(ns % NS_PER_S) / NS_PER_S;
}
