#include "base/hash_index.h"

#include <glib.h>

enum {
    INITIAL_CAPACITY = 256
};

void hash_index_init(hash_index_t *index)
{
    *index = (hash_index_t){ g_new0(hash_index_bucket_t, INITIAL_CAPACITY), INITIAL_CAPACITY - 1, 0 };
}

void hash_index_clear(hash_index_t *index)
{
    g_free(index->buckets);
    *index = (hash_index_t){};
}

static void insert_bucket(hash_index_t *index, hash_index_bucket_t bucket)
{
    uint32_t position = bucket.hash & index->mask;
    while (index->buckets[position].hash != 0)
        position = (position + 1) & index->mask;
    index->buckets[position] = bucket;
}

static void grow_index(hash_index_t *index)
{
    hash_index_t old = *index;
    index->mask = 2 * old.mask + 1;
    index->buckets = g_new0(hash_index_bucket_t, (size_t)index->mask + 1);
    for (uint32_t position = 0; position <= old.mask; position++)
        if (old.buckets[position].hash != 0)
            insert_bucket(index, old.buckets[position]);
    g_free(old.buckets);
}

void hash_index_insert(hash_index_t *index, uint32_t hash, uint32_t slot)
{
    if (index->count++ > index->mask / 2)
        grow_index(index);
    insert_bucket(index, (hash_index_bucket_t){ hash, slot });
}

void hash_index_remove(hash_index_t *index, uint32_t hash, uint32_t slot)
{
    uint32_t mask = index->mask, vacant = hash & mask;
    while (index->buckets[vacant].hash != hash || index->buckets[vacant].slot != slot)
        vacant = (vacant + 1) & mask;

    /* Backward-shift deletion, which needs no tombstones: move each following bucket into `vacant` unless
     * that would put it before its initial probe position. */
    for (uint32_t position = (vacant + 1) & mask; index->buckets[position].hash != 0;
         position = (position + 1) & mask) {
        if (((position - index->buckets[position].hash) & mask) >= ((position - vacant) & mask)) {
            index->buckets[vacant] = index->buckets[position];
            vacant = position;
        }
    }
    index->buckets[vacant].hash = 0;
    index->count--;
}
