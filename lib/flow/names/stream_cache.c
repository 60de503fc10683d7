#include "flow/names/stream_cache.h"

#include <netinet/in.h>

#include "base/pages.h"
#include "base/prefetch.h"

enum {
    SET_INDEX_BITS = 11,
    SET_COUNT = 1 << SET_INDEX_BITS,
    WAY_COUNT = 16, /* The tags of a set fill a cache line. */
    SLOT_COUNT = SET_COUNT * WAY_COUNT,
    TAG_IS_TCP = 1 << 1,
    TICK_SHIFT = 34, /* The unit of suspended_tick is 2^34 ns, or 17 s. */
};

static constexpr int64_t SEARCH_TIMEOUT_NS = 120 * NS_PER_S;

typedef struct stream_node {
    GList link; /* In `searches`; its data is the slot. */
    int64_t time_ns;
    stream_search_t search;
} stream_node_t;

struct stream_cache {
    uint32_t tags[SLOT_COUNT]; /* 0: the slot is free. */
    stream_slot_t slots[SLOT_COUNT];
    uint8_t next_ways[SET_COUNT]; /* The ways of a set are replaced in FIFO order. */
    GQueue searches;              /* The least recently used one is first. */
    size_t memory_size;
    name_handler_t handler;
};

stream_key_t stream_key_make(const packet_key_t *key, uint32_t flow_hash, int endpoint)
{
    uint32_t source_port = key->port[endpoint], destination_port = key->port[!endpoint];
    bool direction = source_port != destination_port
                         ? source_port < destination_port
                         : addr_compare(&key->addr[endpoint], &key->addr[!endpoint]) < 0;
    /* The protocol has its own bit, so that a hash collision cannot select the wrong member of a search. */
    uint32_t tag =
        UINT32_C(1) << 31 | flow_hash << 2 | (key->proto == IPPROTO_TCP ? TAG_IS_TCP : 0) | direction;
    uint64_t product =
        ((uint64_t)tag << 32 | source_port << 16 | destination_port) * UINT64_C(0x9e3779b97f4a7c15);
    return (stream_key_t){ product >> (64 - SET_INDEX_BITS), tag };
}

stream_cache_t *stream_cache_new(const name_handler_t *handler)
{
    stream_cache_t *cache = pages_allocate(sizeof(*cache));
    cache->handler = *handler;
    return cache;
}

void stream_cache_free(stream_cache_t *cache)
{
    while (cache && cache->searches.head)
        stream_cache_remove(cache, cache->searches.head->data);
    pages_free(cache, sizeof(*cache));
}

void stream_cache_prefetch(const stream_cache_t *cache, stream_key_t key)
{
    prefetch_for_read(&cache->tags[key.set_index * WAY_COUNT], WAY_COUNT * sizeof(*cache->tags));
    prefetch_for_read(&cache->slots[key.set_index * WAY_COUNT], WAY_COUNT * sizeof(*cache->slots));
}

stream_slot_t *stream_cache_find(stream_cache_t *cache, stream_key_t key)
{
    /* Without a branch, so that it is vectorized. At most one tag matches. */
    const uint32_t *tags = &cache->tags[key.set_index * WAY_COUNT];
    uint32_t way_number = 0;
#pragma GCC unroll 1
    for (uint32_t way = 0; way < WAY_COUNT; way++)
        way_number |= -(uint32_t)(tags[way] == key.tag) & (way + 1);
    return way_number ? &cache->slots[key.set_index * WAY_COUNT + way_number - 1] : nullptr;
}

bool stream_cache_has_timed_out(const stream_slot_t *slot, int64_t time_ns)
{
    int8_t elapsed_ticks = (int8_t)((time_ns >> TICK_SHIFT) - slot->suspended_tick);
    return slot->state == STREAM_SEARCHING && !slot->node &&
           ABS(elapsed_ticks) > (SEARCH_TIMEOUT_NS >> TICK_SHIFT) + 1;
}

static bool has_buffered_data(const stream_slot_t *slot)
{
    return slot->node && slot->node->search.reassembly.memory_size > 0;
}

static void evict_stream(stream_cache_t *cache, stream_slot_t *slot)
{
    if (has_buffered_data(slot))
        cache->handler.on_result(cache->handler.context, &(dissect_result_t){ .status = DISSECT_TOO_LARGE });
    stream_cache_remove(cache, slot);
}

stream_slot_t *stream_cache_insert(stream_cache_t *cache, stream_key_t key)
{
    stream_slot_t *slot = nullptr;
    for (unsigned attempt = 0; attempt <= WAY_COUNT && (!slot || has_buffered_data(slot)); attempt++)
        slot = &cache->slots[key.set_index * WAY_COUNT + cache->next_ways[key.set_index]++ % WAY_COUNT];
    evict_stream(cache, slot);
    cache->tags[slot - cache->slots] = key.tag;
    return slot;
}

void stream_cache_remove(stream_cache_t *cache, stream_slot_t *slot)
{
    if (slot->node) {
        stream_search_t search = stream_cache_resume_search(cache, slot);
        reassembly_clear(&search.reassembly);
    }
    *slot = (stream_slot_t){};
    cache->tags[slot - cache->slots] = 0;
}

stream_search_t stream_cache_resume_search(stream_cache_t *cache, stream_slot_t *slot)
{
    if (!slot->node) {
        stream_search_t search = { .reassembly.next_offset = slot->first_seq + slot->consumed_length,
                                   .quic = {} };
        search.tcp.consumed_length = slot->consumed_length;
        return search;
    }
    g_autofree stream_node_t *node = g_steal_pointer(&slot->node);
    g_queue_unlink(&cache->searches, &node->link);
    cache->memory_size -= node->search.reassembly.memory_size;
    return node->search;
}

void stream_cache_suspend_search(stream_cache_t *cache, stream_slot_t *slot, const stream_search_t *search,
                                 int64_t time_ns)
{
    cache->memory_size += search->reassembly.memory_size;
    while (cache->searches.head) {
        stream_slot_t *oldest = cache->searches.head->data;
        if (cache->memory_size > STREAM_CACHE_MAX_MEMORY)
            evict_stream(cache, oldest);
        else if (time_ns - oldest->node->time_ns > SEARCH_TIMEOUT_NS)
            stream_cache_remove(cache, oldest);
        else
            break;
    }
    slot->state = STREAM_SEARCHING;
    /* Most TCP searches pass over another protocol, and buffer nothing. A DNS search has no consumed_length.
     */
    if (cache->tags[slot - cache->slots] & TAG_IS_TCP && search->reassembly.memory_size == 0 &&
        search->reassembly.next_offset == slot->first_seq + search->tcp.consumed_length) {
        static_assert(CLIENT_STREAM_SEARCH_LIMIT <= UINT16_MAX);
        slot->suspended_tick = time_ns >> TICK_SHIFT;
        slot->consumed_length = search->tcp.consumed_length;
        return;
    }
    slot->node = g_new(stream_node_t, 1);
    *slot->node = (stream_node_t){ { slot }, time_ns, *search };
    g_queue_push_tail_link(&cache->searches, &slot->node->link);
}
