/* A timer wheel for small integer IDs, with O(1) operations. A timer expires within one tick (268 ms) after
 * its deadline. A deadline more than TIMER_WHEEL_SLOTS ticks (275 s) ahead expires early, so the caller must
 * check it. */
#pragma once

#include <stdint.h>

constexpr uint32_t TIMER_WHEEL_NONE = UINT32_MAX;

enum {
    TIMER_WHEEL_SLOTS = 1024
};

typedef struct {
    uint32_t previous, next; /* 0 if the timer is not scheduled. */
} timer_wheel_link_t;

/** Zero-initialize it. */
typedef struct {
    timer_wheel_link_t *links; /* Index 0 is unused; then each slot's list head, then the timers. */
    uint32_t capacity, count;
    int64_t tick;                              /* The earliest unprocessed tick. */
    uint64_t occupied[TIMER_WHEEL_SLOTS / 64]; /* Bitmap of slots that may be non-empty. */
} timer_wheel_t;

void timer_wheel_clear(timer_wheel_t *wheel);

/** Schedules or reschedules timer `id`. Times must be non-negative, and now_ns must not decrease. */
void timer_wheel_schedule(timer_wheel_t *wheel, uint32_t id, int64_t now_ns, int64_t deadline_ns);
void timer_wheel_cancel(timer_wheel_t *wheel, uint32_t id);

/** Each removes one timer and returns its ID, or TIMER_WHEEL_NONE if there is none. */
uint32_t timer_wheel_pop_expired(timer_wheel_t *wheel, int64_t now_ns);
uint32_t timer_wheel_pop_earliest(timer_wheel_t *wheel);
