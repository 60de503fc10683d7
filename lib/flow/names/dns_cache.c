#include "flow/names/dns_cache.h"

#include <glib.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/hash_index.h"

enum {
    /* Earlier names of a key are kept for the flows that another thread has not looked up yet. */
    MAX_NAMES_PER_KEY = 16,
    SWEPT_SLOTS_PER_RESPONSE = 4,
    ENTRY_OVERHEAD = 64, /* Bytes of the allocator's header, the slot and the index buckets of an entry. */
};

/* Each thread is assumed to be less than this far behind the others. */
static constexpr int64_t MAX_THREAD_LAG_NS = 30 * NS_PER_S;

typedef struct {
    addr_t client, server;
} dns_cache_key_t;

/* Consecutive responses with the same key and name share an entry. */
typedef struct {
    dns_cache_key_t key;
    int64_t first_ns, last_ns;
    uint32_t hash;
    uint32_t sequence; /* Orders responses with the same timestamp. */
    char name[];
} dns_cache_entry_t;

/* The sweep and the eviction order need only the slots, which are denser than the entries. */
typedef struct {
    dns_cache_entry_t *entry; /* nullptr in a free slot. */
    int64_t expiry_ns;
    uint32_t older,
        newer; /* The adjacent slots in order of the last response. `newer` also links free slots. */
} dns_cache_slot_t;

enum {
    LIST_HEAD = 0 /* The slot without an entry that closes the circular list. */
};

struct dns_cache {
    uint64_t seeds[2];
    size_t max_memory;
    /* Copies of the members of `index`, to compute a prefetch address without the lock. */
    atomic_uintptr_t bucket_address;
    atomic_uint bucket_mask; /* 0 until the first response, so that lookups skip the lock without DNS. */

    pthread_mutex_t lock; /* Protects the fields below. */
    hash_index_t index;
    GArray *slots;
    uint32_t first_free_slot, sweep_slot, sequence;
    size_t memory_size;
    int64_t previous_response_ns;
};

dns_cache_t *dns_cache_new(size_t max_memory)
{
    dns_cache_t *cache = g_new(dns_cache_t, 1);
    *cache =
        (dns_cache_t){ .max_memory = max_memory,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .slots = g_array_set_size(g_array_new(false, true, sizeof(dns_cache_slot_t)), 1) };
    hash_index_init(&cache->index);
    arc4random_buf(cache->seeds, sizeof(cache->seeds));
    return cache;
}

static dns_cache_slot_t *get_slot(const dns_cache_t *cache, uint32_t number)
{
    return &g_array_index(cache->slots, dns_cache_slot_t, number);
}

void dns_cache_free(dns_cache_t *cache)
{
    if (!cache)
        return;
    for (uint32_t number = 0; number < cache->slots->len; number++)
        g_free(get_slot(cache, number)->entry);
    pthread_mutex_destroy(&cache->lock);
    g_array_unref(cache->slots);
    hash_index_clear(&cache->index);
    g_free(cache);
}

/* The order of the addresses does not matter, so that a prefetch need not know which one is the client. */
static uint32_t hash_address_pair(const dns_cache_t *cache, const addr_t *first, const addr_t *second)
{
    return hash_index_make_hash(hash_fold_product(hash_seeded_address(first, cache->seeds),
                                                  hash_seeded_address(second, cache->seeds)));
}

void dns_cache_prefetch(const dns_cache_t *cache, const addr_t *first, const addr_t *second)
{
    uint32_t mask = atomic_load_explicit(&cache->bucket_mask, memory_order_relaxed);
    if (mask == 0)
        return;
    uintptr_t address = atomic_load_explicit(&cache->bucket_address, memory_order_relaxed) +
                        (hash_address_pair(cache, first, second) & mask) * sizeof(hash_index_bucket_t);
    __builtin_prefetch((const void *)address); // NOLINT(performance-no-int-to-ptr): it may be stale.
}

/** Returns the next slot with `key`, or LIST_HEAD. Initialize *position to `hash`. */
static uint32_t find_next_slot(const dns_cache_t *cache, const dns_cache_key_t *key, uint32_t hash,
                               uint32_t *position)
{
    for (uint32_t number; (number = hash_index_find_next(&cache->index, hash, position)) != HASH_INDEX_NONE;)
        if (memcmp(&get_slot(cache, number)->entry->key, key, sizeof(*key)) == 0)
            return number;
    return LIST_HEAD;
}

static size_t get_entry_memory(const dns_cache_entry_t *entry)
{
    return sizeof(*entry) + strlen(entry->name) + 1 + ENTRY_OVERHEAD;
}

static void append_to_list(dns_cache_t *cache, uint32_t number)
{
    dns_cache_slot_t *slot = get_slot(cache, number), *head = get_slot(cache, LIST_HEAD);
    slot->older = head->older;
    slot->newer = LIST_HEAD;
    get_slot(cache, head->older)->newer = number;
    head->older = number;
    slot->entry->sequence = cache->sequence++;
}

static void remove_from_list(dns_cache_t *cache, uint32_t number)
{
    const dns_cache_slot_t *slot = get_slot(cache, number);
    get_slot(cache, slot->older)->newer = slot->newer;
    get_slot(cache, slot->newer)->older = slot->older;
}

static void insert_entry(dns_cache_t *cache, dns_cache_entry_t *entry, int64_t expiry_ns)
{
    uint32_t number = cache->first_free_slot ?: cache->slots->len;
    if (number == cache->slots->len)
        g_array_set_size(cache->slots, number + 1);
    cache->first_free_slot = get_slot(cache, number)->newer;
    *get_slot(cache, number) = (dns_cache_slot_t){ entry, expiry_ns };
    append_to_list(cache, number);
    hash_index_insert(&cache->index, entry->hash, number);
    cache->memory_size += get_entry_memory(entry);
}

static void remove_entry(dns_cache_t *cache, uint32_t number)
{
    g_autofree dns_cache_entry_t *entry = get_slot(cache, number)->entry;
    cache->memory_size -= get_entry_memory(entry);
    hash_index_remove(&cache->index, entry->hash, number);
    remove_from_list(cache, number);
    *get_slot(cache, number) = (dns_cache_slot_t){ .newer = cache->first_free_slot };
    cache->first_free_slot = number;
}

static void sweep_next_slot(dns_cache_t *cache, int64_t time_ns)
{
    cache->sweep_slot = cache->sweep_slot + 1 < cache->slots->len ? cache->sweep_slot + 1 : 0;
    const dns_cache_slot_t *slot = get_slot(cache, cache->sweep_slot);
    if (slot->entry && slot->expiry_ns < time_ns - MAX_THREAD_LAG_NS)
        remove_entry(cache, cache->sweep_slot);
}

static bool is_newer(const dns_cache_t *cache, uint32_t number, uint32_t other_number)
{
    const dns_cache_entry_t *entry = get_slot(cache, number)->entry,
                            *other = get_slot(cache, other_number)->entry;
    return entry->last_ns != other->last_ns ? entry->last_ns > other->last_ns
                                            : (int32_t)(entry->sequence - other->sequence) > 0;
}

static void add_address(dns_cache_t *cache, const dns_cache_key_t *key, const char *name, int64_t time_ns,
                        int64_t expiry_ns)
{
    uint32_t hash = hash_address_pair(cache, &key->client, &key->server), position = hash;
    uint32_t newest = LIST_HEAD, oldest = LIST_HEAD, name_count = 0;
    for (uint32_t number; (number = find_next_slot(cache, key, hash, &position)) != LIST_HEAD; name_count++) {
        newest = name_count == 0 || is_newer(cache, number, newest) ? number : newest;
        oldest = name_count == 0 || is_newer(cache, oldest, number) ? number : oldest;
    }
    dns_cache_slot_t *slot = get_slot(cache, newest);
    if (name_count > 0 && time_ns >= slot->entry->last_ns && time_ns <= slot->expiry_ns &&
        strcmp(slot->entry->name, name) == 0) {
        slot->entry->last_ns = time_ns;
        slot->expiry_ns = MAX(slot->expiry_ns, expiry_ns);
        remove_from_list(cache, newest);
        append_to_list(cache, newest);
        return;
    }
    if (name_count >= MAX_NAMES_PER_KEY)
        remove_entry(cache, oldest);
    size_t name_size = strlen(name) + 1;
    dns_cache_entry_t *entry = g_malloc(sizeof(*entry) + name_size);
    *entry = (dns_cache_entry_t){ .key = *key, .first_ns = time_ns, .last_ns = time_ns, .hash = hash };
    memcpy(entry->name, name, name_size);
    insert_entry(cache, entry, expiry_ns);
}

unsigned dns_cache_add_response(dns_cache_t *cache, const addr_t *client, const dissect_result_t *response,
                                int64_t time_ns)
{
    pthread_mutex_lock(&cache->lock);
    for (size_t i = 0; i < response->address_count; i++) {
        const dns_address_t *address = &response->addresses[i];
        int64_t lifetime_s = MIN(address->ttl_s, DNS_CACHE_MAX_TTL_S) + DNS_CACHE_GRACE_S;
        add_address(cache, &(dns_cache_key_t){ *client, address->addr }, response->name, time_ns,
                    time_ns + lifetime_s * NS_PER_S);
    }
    /* The earlier of two timestamps, so that a single outlier expires nothing. */
    int64_t sweep_ns = MIN(time_ns, cache->previous_response_ns);
    cache->previous_response_ns = time_ns;
    for (size_t i = 0; i < SWEPT_SLOTS_PER_RESPONSE + response->address_count; i++)
        sweep_next_slot(cache, sweep_ns);
    unsigned evicted_count = 0;
    while (cache->memory_size > cache->max_memory) {
        uint32_t oldest = get_slot(cache, LIST_HEAD)->newer;
        evicted_count += get_slot(cache, oldest)->expiry_ns >= time_ns;
        remove_entry(cache, oldest);
    }
    atomic_store_explicit(&cache->bucket_address, (uintptr_t)cache->index.buckets, memory_order_relaxed);
    atomic_store_explicit(&cache->bucket_mask, cache->index.mask, memory_order_relaxed);
    pthread_mutex_unlock(&cache->lock);
    return evicted_count;
}

char *dns_cache_lookup(dns_cache_t *cache, const addr_t *client, const addr_t *server, int64_t time_ns)
{
    if (atomic_load_explicit(&cache->bucket_mask, memory_order_relaxed) == 0)
        return nullptr;
    const dns_cache_key_t key = { *client, *server };
    uint32_t latest = LIST_HEAD;
    int64_t latest_ns = 0;
    uint32_t hash = hash_address_pair(cache, client, server), position = hash;
    pthread_mutex_lock(&cache->lock);
    for (uint32_t number; (number = find_next_slot(cache, &key, hash, &position)) != LIST_HEAD;) {
        const dns_cache_entry_t *entry = get_slot(cache, number)->entry;
        int64_t response_ns = entry->last_ns <= time_ns ? entry->last_ns : entry->first_ns;
        if (response_ns <= time_ns && time_ns <= get_slot(cache, number)->expiry_ns &&
            (latest == LIST_HEAD || response_ns > latest_ns ||
             (response_ns == latest_ns && is_newer(cache, number, latest)))) {
            latest = number;
            latest_ns = response_ns;
        }
    }
    char *copy = latest == LIST_HEAD ? nullptr : g_strdup(get_slot(cache, latest)->entry->name);
    pthread_mutex_unlock(&cache->lock);
    return copy;
}
