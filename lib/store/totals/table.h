/* Internal to lib/store: a hash table of traffic totals by dimension, period and key. The writer updates
 * several for each row, so entries are stored inline and a lookup allocates nothing. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "base/addr.h"

typedef struct {
    int64_t flows, packets, sent_bytes, received_bytes;
} totals_t;

typedef struct {
    totals_t totals;
    int64_t period_s;
    uint32_t dimension;
    uint32_t key_size;
    char key[]; /* Followed by a NUL byte. */
} totals_entry_t;

typedef struct totals_table totals_table_t;

totals_table_t *totals_table_new(void);
void totals_table_free(totals_table_t *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(totals_table_t, totals_table_free)
void totals_table_clear(totals_table_t *table);
size_t totals_table_count_entries(totals_table_t *table);

void totals_table_add(totals_table_t *table, uint32_t dimension, int64_t period_s, const void *key,
                      size_t key_size, const totals_t *totals);
/** The same for a key that is an address, and faster. */
void totals_table_add_address(totals_table_t *table, uint32_t dimension, int64_t period_s, const addr_t *key,
                              const totals_t *totals);

/** Returns each entry in turn, starting with `previous` = nullptr, and nullptr at the end. */
const totals_entry_t *totals_table_get_next(totals_table_t *table, const totals_entry_t *previous);
/** Returns the entries that are not zero, by dimension, by period and then by descending bytes. They are
 * valid until the table changes. */
GPtrArray *totals_table_sort(totals_table_t *table);

static inline void totals_add(totals_t *sum, const totals_t *totals)
{
    sum->flows += totals->flows;
    sum->packets += totals->packets;
    sum->sent_bytes += totals->sent_bytes;
    sum->received_bytes += totals->received_bytes;
}

static inline int64_t totals_get_bytes(const totals_t *totals)
{
    return totals->sent_bytes + totals->received_bytes;
}

static inline totals_t totals_swap_sides(const totals_t *totals)
{
    return (totals_t){ totals->flows, totals->packets, totals->received_bytes, totals->sent_bytes };
}

static inline bool totals_are_zero(const totals_t *totals)
{
    return !(totals->flows | totals->packets | totals->sent_bytes | totals->received_bytes);
}
