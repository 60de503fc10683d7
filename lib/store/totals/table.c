#include "store/totals/table.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/prefetch.h"

enum {
    INITIAL_SLOT_COUNT = 256,
    MAX_DEFERRED_COUNT = 32,
    ALIGNMENT = alignof(totals_entry_t)
};

typedef struct {
    uint32_t hash;
    uint32_t end_offset; /* Of the entry's first word, in units of ALIGNMENT; 0 in an empty slot. */
} slot_t;

/* There are too many addresses for the processor cache, so their additions are deferred and prefetched. */
typedef struct {
    totals_t totals;
    int64_t period_s;
    uint32_t dimension, hash;
    addr_t key;
} deferred_addition_t;

struct totals_table {
    slot_t *slots; /* Linear probing; at most half are used. */
    size_t slot_count, entry_count;
    char *entries;
    size_t used_bytes, capacity_bytes;
    uint64_t seed; /* Random, because keys come from the network. */
    size_t deferred_count;
    deferred_addition_t deferred[MAX_DEFERRED_COUNT];
};

totals_table_t *totals_table_new(void)
{
    totals_table_t table = { g_new0(slot_t, INITIAL_SLOT_COUNT), INITIAL_SLOT_COUNT, .seed = g_random_int() };
    return g_memdup2(&table, sizeof(table));
}

void totals_table_free(totals_table_t *table)
{
    g_free(table->slots);
    g_free(table->entries);
    g_free(table);
}

void totals_table_clear(totals_table_t *table)
{
    table->deferred_count = 0;
    if (table->entry_count == 0)
        return;
    if (table->slot_count > INITIAL_SLOT_COUNT && table->entry_count < table->slot_count / 8) {
        table->slot_count /= 2; /* Releases the memory of a burst gradually. */
        table->slots = g_renew(slot_t, table->slots, table->slot_count);
        g_clear_pointer(&table->entries, g_free);
        table->capacity_bytes = 0;
    }
    memset(table->slots, 0, table->slot_count * sizeof(slot_t));
    table->entry_count = table->used_bytes = 0;
}

static size_t get_entry_size(size_t key_size)
{
    return (sizeof(totals_entry_t) + key_size + ALIGNMENT) / ALIGNMENT * ALIGNMENT;
}

static void grow_slots(totals_table_t *table)
{
    size_t old_count = table->slot_count;
    g_autofree slot_t *old_slots = table->slots;
    table->slot_count *= 2;
    table->slots = g_new0(slot_t, table->slot_count);
    for (size_t i = 0; i < old_count; i++) {
        if (!old_slots[i].end_offset)
            continue;
        size_t index = old_slots[i].hash & (table->slot_count - 1);
        while (table->slots[index].end_offset)
            index = (index + 1) & (table->slot_count - 1);
        table->slots[index] = old_slots[i];
    }
}

static void insert_entry(totals_table_t *table, slot_t *slot, const totals_entry_t *header, const void *key)
{
    size_t size = get_entry_size(header->key_size);
    if (table->used_bytes + size > table->capacity_bytes) {
        table->capacity_bytes = 2 * (table->used_bytes + size);
        table->entries = g_realloc(table->entries, table->capacity_bytes);
    }
    totals_entry_t *entry = (totals_entry_t *)(table->entries + table->used_bytes);
    *entry = *header;
    memcpy(entry->key, key, header->key_size);
    entry->key[header->key_size] = '\0';
    slot->end_offset = table->used_bytes / ALIGNMENT + 1;
    table->used_bytes += size;
    if (++table->entry_count > table->slot_count / 2)
        grow_slots(table);
}

static totals_entry_t *get_entry(const totals_table_t *table, const slot_t *slot)
{
    return (totals_entry_t *)(table->entries + (size_t)(slot->end_offset - 1) * ALIGNMENT);
}

static inline uint32_t hash_key(const totals_table_t *table, uint32_t dimension, int64_t period_s,
                                const void *key, size_t key_size)
{
    uint64_t seed = (table->seed + ((uint64_t)period_s << 20) + dimension) * XXH_PRIME64_1;
    return (uint32_t)XXH3_64bits_withSeed(key, key_size, seed);
}

static inline void add_to_entry(totals_table_t *table, uint32_t hash, const totals_entry_t *addition,
                                const void *key)
{
    size_t index = hash & (table->slot_count - 1);
    for (; table->slots[index].end_offset; index = (index + 1) & (table->slot_count - 1)) {
        if (table->slots[index].hash != hash)
            continue;
        totals_entry_t *entry = get_entry(table, &table->slots[index]);
        if (entry->period_s == addition->period_s && entry->dimension == addition->dimension &&
            entry->key_size == addition->key_size && memcmp(entry->key, key, addition->key_size) == 0) {
            totals_add(&entry->totals, &addition->totals);
            return;
        }
    }
    table->slots[index].hash = hash;
    insert_entry(table, &table->slots[index], addition, key);
}

void totals_table_add(totals_table_t *table, uint32_t dimension, int64_t period_s, const void *key,
                      size_t key_size, const totals_t *totals)
{
    add_to_entry(table, hash_key(table, dimension, period_s, key, key_size),
                 &(totals_entry_t){ *totals, period_s, dimension, key_size }, key);
}

static void apply_deferred_additions(totals_table_t *table)
{
    const deferred_addition_t *end = table->deferred + table->deferred_count;
    for (const deferred_addition_t *item = table->deferred; item < end; item++) {
        const slot_t *slot = &table->slots[item->hash & (table->slot_count - 1)];
        if (slot->end_offset)
            prefetch_for_write(get_entry(table, slot), 2 * CACHE_LINE_SIZE);
    }
    for (const deferred_addition_t *item = table->deferred; item < end; item++)
        add_to_entry(table, item->hash,
                     &(totals_entry_t){ item->totals, item->period_s, item->dimension, sizeof(addr_t) },
                     &item->key);
    table->deferred_count = 0;
}

void totals_table_add_address(totals_table_t *table, uint32_t dimension, int64_t period_s, const addr_t *key,
                              const totals_t *totals)
{
    if (table->deferred_count == MAX_DEFERRED_COUNT)
        apply_deferred_additions(table);
    uint32_t hash = hash_key(table, dimension, period_s, key, sizeof(*key));
    prefetch_for_read(&table->slots[hash & (table->slot_count - 1)], sizeof(slot_t));
    table->deferred[table->deferred_count++] =
        (deferred_addition_t){ *totals, period_s, dimension, hash, *key };
}

size_t totals_table_count_entries(totals_table_t *table)
{
    apply_deferred_additions(table);
    return table->entry_count;
}

const totals_entry_t *totals_table_get_next(totals_table_t *table, const totals_entry_t *previous)
{
    if (!previous)
        apply_deferred_additions(table);
    size_t offset =
        previous ? (size_t)((const char *)previous - table->entries) + get_entry_size(previous->key_size) : 0;
    return offset < table->used_bytes ? (const totals_entry_t *)(table->entries + offset) : nullptr;
}

static int compare_entries(const void *a, const void *b)
{
    const totals_entry_t *x = *(const totals_entry_t *const *)a, *y = *(const totals_entry_t *const *)b;
    if (x->dimension != y->dimension)
        return x->dimension < y->dimension ? -1 : 1;
    if (x->period_s != y->period_s)
        return x->period_s < y->period_s ? -1 : 1;
    if (totals_get_bytes(&x->totals) != totals_get_bytes(&y->totals))
        return totals_get_bytes(&x->totals) < totals_get_bytes(&y->totals) ? 1 : -1;
    return memcmp(x->key, y->key, MIN(x->key_size, y->key_size) + 1);
}

GPtrArray *totals_table_sort(totals_table_t *table)
{
    GPtrArray *entries = g_ptr_array_sized_new(table->entry_count);
    for (const totals_entry_t *entry = nullptr; (entry = totals_table_get_next(table, entry));)
        if (!totals_are_zero(&entry->totals))
            g_ptr_array_add(entries, (gpointer)entry);
    g_ptr_array_sort(entries, compare_entries);
    return entries;
}
