/* A growable index from a 32-bit hash to a slot number, with linear probing. The caller keeps the slots and
 * compares the keys. Unlike a GHashTable it can be prefetched, and a lookup rarely accesses more than one
 * cache line. */
#pragma once

#include <stdint.h>

constexpr uint32_t HASH_INDEX_NONE = UINT32_MAX;

typedef struct {
    uint32_t hash; /* 0 marks an empty bucket. */
    uint32_t slot;
} hash_index_bucket_t;

typedef struct {
    hash_index_bucket_t *buckets;
    uint32_t mask, count;
} hash_index_t;

/** Converts any hash to one that the index accepts, which is not 0. */
static inline uint32_t hash_index_make_hash(uint64_t hash)
{
    return (uint32_t)hash | UINT32_C(1) << 31;
}

void hash_index_init(hash_index_t *index);
void hash_index_clear(hash_index_t *index);
void hash_index_insert(hash_index_t *index, uint32_t hash, uint32_t slot);
void hash_index_remove(hash_index_t *index, uint32_t hash, uint32_t slot);

static inline void hash_index_prefetch(const hash_index_t *index, uint32_t hash)
{
    __builtin_prefetch(&index->buckets[hash & index->mask]);
}

/** Returns the next slot with this `hash`, or HASH_INDEX_NONE. Initialize *position to `hash`. */
static inline uint32_t hash_index_find_next(const hash_index_t *index, uint32_t hash, uint32_t *position)
{
    for (;;) {
        hash_index_bucket_t bucket = index->buckets[(*position)++ & index->mask];
        if (bucket.hash == hash)
            return bucket.slot;
        if (bucket.hash == 0)
            return HASH_INDEX_NONE;
    }
}
