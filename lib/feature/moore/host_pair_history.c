#include "feature/moore/host_pair_history.h"

#include <glib.h>
#include <xxhash.h>

#include "base/clock.h"
#include "feature/feature.h"

static constexpr int64_t NO_TIMESTAMP = INT64_MAX;

typedef struct {
    addr_t addr[2]; /* In ascending order. */
    int64_t start_ns;
    guint hash;
} host_pair_t;

struct host_pair_history {
    GHashTable *current_generation,
        *previous_generation; /* Sets of host_pair_t, rotated when the first is full. */
    GArray *previous_ns;      /* The pair's previous start time, indexed by flow slot. */
    uint64_t seed;            /* Random, to prevent hash flooding with chosen addresses. */
};

static guint get_pair_hash(const void *pair)
{
    return ((const host_pair_t *)pair)->hash;
}

static gboolean are_pairs_equal(const void *a, const void *b)
{
    const host_pair_t *left = a, *right = b;
    return memcmp(left->addr, right->addr, sizeof(left->addr)) == 0;
}

static GHashTable *create_pair_set(void)
{
    return g_hash_table_new_full(get_pair_hash, are_pairs_equal, g_free, nullptr);
}

host_pair_history_t *host_pair_history_new(void)
{
    host_pair_history_t *history = g_new(host_pair_history_t, 1);
    *history = (host_pair_history_t){ .current_generation = create_pair_set(),
                                      .previous_generation = create_pair_set(),
                                      .previous_ns = g_array_new(FALSE, FALSE, sizeof(int64_t)),
                                      .seed = g_random_int() };
    return history;
}

void host_pair_history_free(host_pair_history_t *history)
{
    if (!history)
        return;
    g_hash_table_destroy(history->current_generation);
    g_hash_table_destroy(history->previous_generation);
    g_array_unref(history->previous_ns);
    g_free(history);
}

static host_pair_t *find_or_insert_pair(host_pair_history_t *history, const flow_t *flow)
{
    bool swap = addr_compare(&flow->addr[0], &flow->addr[1]) > 0;
    host_pair_t key = { { flow->addr[swap], flow->addr[!swap] }, NO_TIMESTAMP };
    key.hash = (guint)XXH3_64bits_withSeed(key.addr, sizeof(key.addr), history->seed);
    host_pair_t *pair = g_hash_table_lookup(history->current_generation, &key);
    if (pair)
        return pair;

    const host_pair_t *previous_entry = g_hash_table_lookup(history->previous_generation, &key);
    pair = g_memdup2(previous_entry ? previous_entry : &key, sizeof(key));
    if (g_hash_table_size(history->current_generation) == HOST_PAIR_HISTORY_CAPACITY) {
        g_hash_table_destroy(history->previous_generation);
        history->previous_generation = history->current_generation;
        history->current_generation = create_pair_set();
    }
    g_hash_table_add(history->current_generation, pair);
    return pair;
}

void host_pair_history_add_flow(host_pair_history_t *history, const flow_event_t *event)
{
    host_pair_t *pair = find_or_insert_pair(history, event->flow);
    if (event->slot >= history->previous_ns->len)
        g_array_set_size(history->previous_ns, event->slot + 1);
    g_array_index(history->previous_ns, int64_t, event->slot) = pair->start_ns;
    pair->start_ns = event->flow->first_ns;
}

double host_pair_history_get_interval(const host_pair_history_t *history, const flow_event_t *event)
{
    int64_t previous = g_array_index(history->previous_ns, int64_t, event->slot);
    if (event->flow->quality & FLOW_CONTINUED || previous == NO_TIMESTAMP || previous > event->flow->first_ns)
        return FEATURE_MISSING;
    return clock_ns_to_seconds(event->flow->first_ns - previous);
}
