#include "flow/timer_wheel.h"

#include <glib.h>
#include <string.h>

enum {
    TICK_SHIFT = 28,
    FIRST_HEAD = 1,
    FIRST_TIMER = FIRST_HEAD + TIMER_WHEEL_SLOTS
};

void timer_wheel_clear(timer_wheel_t *wheel)
{
    g_free(wheel->links);
    *wheel = (timer_wheel_t){};
}

static void grow_links(timer_wheel_t *wheel, uint32_t node)
{
    uint32_t old_capacity = wheel->capacity;
    wheel->capacity = node + node / 2;
    wheel->links = g_renew(timer_wheel_link_t, wheel->links, wheel->capacity);
    memset(wheel->links + old_capacity, 0, (wheel->capacity - old_capacity) * sizeof(*wheel->links));
    for (uint32_t head = old_capacity; head < FIRST_TIMER; head++)
        wheel->links[head] = (timer_wheel_link_t){ head, head };
}

void timer_wheel_cancel(timer_wheel_t *wheel, uint32_t id)
{
    uint32_t node = FIRST_TIMER + id;
    if (node >= wheel->capacity || wheel->links[node].next == 0)
        return;
    timer_wheel_link_t link = wheel->links[node];
    wheel->links[link.previous].next = link.next;
    wheel->links[link.next].previous = link.previous;
    wheel->links[node] = (timer_wheel_link_t){};
    wheel->count--;
}

void timer_wheel_schedule(timer_wheel_t *wheel, uint32_t id, int64_t now_ns, int64_t deadline_ns)
{
    timer_wheel_cancel(wheel, id);
    uint32_t node = FIRST_TIMER + id;
    if (node >= wheel->capacity)
        grow_links(wheel, node);
    if (wheel->count++ == 0)
        wheel->tick = now_ns >> TICK_SHIFT;

    uint32_t slot = CLAMP(deadline_ns >> TICK_SHIFT, wheel->tick, wheel->tick + TIMER_WHEEL_SLOTS - 1) %
                    TIMER_WHEEL_SLOTS;
    uint32_t head = FIRST_HEAD + slot, last = wheel->links[head].previous;
    wheel->links[node] = (timer_wheel_link_t){ last, head };
    wheel->links[last].next = wheel->links[head].previous = node;
    wheel->occupied[slot / 64] |= UINT64_C(1) << slot % 64;
}

/* Returns the tick of the earliest timer. The wheel must not be empty. */
static int64_t find_earliest_tick(timer_wheel_t *wheel)
{
    for (int64_t tick = wheel->tick;;) {
        uint32_t slot = tick % TIMER_WHEEL_SLOTS;
        uint64_t occupied_bits = wheel->occupied[slot / 64] >> slot % 64;
        if (!(occupied_bits & 1))
            tick += occupied_bits ? (uint32_t)__builtin_ctzll(occupied_bits) : 64 - slot % 64;
        else if (wheel->links[FIRST_HEAD + slot].next == FIRST_HEAD + slot)
            wheel->occupied[slot / 64] &= ~(UINT64_C(1) << slot % 64);
        else
            return tick;
    }
}

static uint32_t pop_timer(timer_wheel_t *wheel, int64_t tick)
{
    uint32_t id = wheel->links[FIRST_HEAD + tick % TIMER_WHEEL_SLOTS].next - FIRST_TIMER;
    timer_wheel_cancel(wheel, id);
    return id;
}

uint32_t timer_wheel_pop_expired(timer_wheel_t *wheel, int64_t now_ns)
{
    int64_t now_tick = now_ns >> TICK_SHIFT;
    if (wheel->count == 0 || wheel->tick >= now_tick)
        return TIMER_WHEEL_NONE;
    int64_t earliest_tick = find_earliest_tick(wheel);
    wheel->tick = MIN(earliest_tick, now_tick);
    return earliest_tick < now_tick ? pop_timer(wheel, earliest_tick) : TIMER_WHEEL_NONE;
}

uint32_t timer_wheel_pop_earliest(timer_wheel_t *wheel)
{
    return wheel->count == 0 ? TIMER_WHEEL_NONE : pop_timer(wheel, find_earliest_tick(wheel));
}
