#include "base/clock.h"

#include <time.h>

static int64_t read_clock(clockid_t id)
{
    struct timespec now;
    clock_gettime(id, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

int64_t clock_get_realtime_ns(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_get_monotonic_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}
