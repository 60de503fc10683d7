/* A target encoding, compiled for inference: a hash table from the value of a feature to its tree inputs. */
#pragma once

#include "base/hash.h"
#include "model.pb-c.h"
#include "model/input.h"

typedef struct {
    uint64_t key;
    uint32_t inputs[]; /* One for each class, and the group count, as ordered bits. */
} encoding_row_t;

/** The first rows have no key. The others are in the order of the encoding's keys. */
enum {
    ENCODING_ROW_UNSEEN,
    ENCODING_ROW_MISSING,
    ENCODING_FIRST_KEY_ROW
};

typedef struct {
    uint32_t *buckets; /* Row numbers, with linear probing. An empty bucket has ENCODING_ROW_UNSEEN. */
    char *rows;
    size_t mask, row_size;
    uint64_t seed; /* Random, because keys come from the network. */
} encoding_table_t;

/** `encoding` must be valid for class_count classes. */
void encoding_table_init(encoding_table_t *table, const Ntc__TargetEncoding *encoding, size_t class_count);
void encoding_table_clear(encoding_table_t *table);

static inline encoding_row_t *encoding_table_get_row(const encoding_table_t *table, size_t number)
{
    return (encoding_row_t *)(table->rows + number * table->row_size);
}

static inline uint32_t encoding_table_get_first_bucket(const encoding_table_t *table, uint64_t key)
{
    return hash_fold_product(key ^ table->seed, UINT64_C(0x9e3779b97f4a7c15)) & table->mask;
}

typedef struct {
    uint64_t key;
    uint32_t bucket, row_number;
} encoding_lookup_t;

static inline encoding_lookup_t encoding_table_start_lookup(const encoding_table_t *table, double value)
{
    if (value == FEATURE_MISSING)
        return (encoding_lookup_t){ .row_number = ENCODING_ROW_MISSING };
    uint64_t key = value_to_category_key(value);
    uint32_t bucket = encoding_table_get_first_bucket(table, key);
    __builtin_prefetch(encoding_table_get_row(table, table->buckets[bucket]));
    return (encoding_lookup_t){ key, bucket, table->buckets[bucket] };
}

/** Returns the inputs for the value that started `lookup`. */
static inline const uint32_t *encoding_table_finish_lookup(const encoding_table_t *table,
                                                           encoding_lookup_t lookup)
{
    while (encoding_table_get_row(table, lookup.row_number)->key != lookup.key &&
           lookup.row_number >= ENCODING_FIRST_KEY_ROW)
        lookup.row_number = table->buckets[++lookup.bucket & table->mask];
    return encoding_table_get_row(table, lookup.row_number)->inputs;
}
