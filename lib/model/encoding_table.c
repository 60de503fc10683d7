#include "model/encoding_table.h"

#include <glib.h>
#include <stdlib.h>

#include "base/prefetch.h"

enum {
    MIN_BUCKETS_PER_KEY = 4
};

static void insert_key(encoding_table_t *table, uint64_t key, uint32_t row_number)
{
    size_t bucket = encoding_table_get_first_bucket(table, key);
    while (table->buckets[bucket] != ENCODING_ROW_UNSEEN)
        bucket = (bucket + 1) & table->mask;
    table->buckets[bucket] = row_number;
    encoding_table_get_row(table, row_number)->key = key;
}

void encoding_table_init(encoding_table_t *table, const Ntc__TargetEncoding *encoding, size_t class_count)
{
    size_t bucket_count = (size_t)1 << g_bit_storage(MIN_BUCKETS_PER_KEY * encoding->n_keys);
    size_t width = class_count + 1, row_count = ENCODING_FIRST_KEY_ROW + encoding->n_keys;
    size_t row_size = sizeof(encoding_row_t) + (width + width % 2) * sizeof(uint32_t);
    *table = (encoding_table_t){ .buckets = g_new0(uint32_t, bucket_count),
                                 .rows = g_aligned_alloc0(row_count, row_size, CACHE_LINE_SIZE),
                                 .mask = bucket_count - 1,
                                 .row_size = row_size };
    arc4random_buf(&table->seed, sizeof(table->seed));
    for (size_t i = 0; i < width; i++) {
        bool is_group_count = i == class_count;
        encoding_table_get_row(table, ENCODING_ROW_UNSEEN)->inputs[i] =
            float_to_ordered_bits(is_group_count ? GROUP_COUNT_UNSEEN_KEY : 0);
        encoding_table_get_row(table, ENCODING_ROW_MISSING)->inputs[i] =
            float_to_ordered_bits(is_group_count ? GROUP_COUNT_MISSING : 0);
    }
    for (size_t k = 0; k < encoding->n_keys; k++) {
        insert_key(table, encoding->keys[k], ENCODING_FIRST_KEY_ROW + k);
        uint32_t *inputs = encoding_table_get_row(table, ENCODING_FIRST_KEY_ROW + k)->inputs;
        for (size_t i = 0; i < width; i++)
            inputs[i] = float_to_ordered_bits(encoding->frequencies.data[k * width + i]);
    }
}

void encoding_table_clear(encoding_table_t *table)
{
    g_clear_pointer(&table->buckets, g_free);
    g_clear_pointer(&table->rows, g_aligned_free);
}
