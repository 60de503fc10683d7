#include "daemon/offline/summary.h"

#include <glib.h>
#include <pthread.h>
#include <stdio.h>

#include "base/text.h"
#include "detect/event.h"
#include "record/flow_text.h"

enum {
    TOP_ROW_COUNT = 8,
    MIN_KEY_WIDTH = 12,
    MAX_KEY_WIDTH = 48, /* A longer key shifts only its own row. */
    /* A table that reaches this size drops its smaller half, which bounds the memory for a flood of names. A
     * key that is dropped and recurs is counted from zero. */
    MAX_KEYS = 1 << 15
};

typedef struct {
    uint64_t flows, packets, bytes;
    char key[];
} summary_total_t;

enum {
    TABLE_CLASS,
    TABLE_SERVICE,
    TABLE_SERVER_NAME,
    TABLE_COUNT
};

struct run_summary {
    record_sink_t sink;
    pthread_mutex_t lock;
    GHashTable *tables[TABLE_COUNT]; /* From the key to its summary_total_t. */
};

static int compare_by_descending_bytes(const void *left, const void *right)
{
    const summary_total_t *a = *(summary_total_t *const *)left, *b = *(summary_total_t *const *)right;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes) ?: strcmp(a->key, b->key);
}

static GPtrArray *sort_totals(GHashTable *table)
{
    GPtrArray *totals = g_ptr_array_sized_new(g_hash_table_size(table));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table);
    for (gpointer total; g_hash_table_iter_next(&iterator, nullptr, &total);)
        g_ptr_array_add(totals, total);
    g_ptr_array_sort(totals, compare_by_descending_bytes);
    return totals;
}

static void drop_smaller_half(GHashTable *table)
{
    g_autoptr(GPtrArray) totals = sort_totals(table);
    for (guint i = totals->len / 2; i < totals->len; i++)
        g_hash_table_remove(table, ((summary_total_t *)totals->pdata[i])->key);
}

static void add_flow(GHashTable *table, const char *key, const flow_t *flow)
{
    if (!key)
        return;
    summary_total_t *total = g_hash_table_lookup(table, key);
    if (!total) {
        if (g_hash_table_size(table) == MAX_KEYS)
            drop_smaller_half(table);
        size_t key_size = strlen(key) + 1;
        total = g_malloc0(sizeof(*total) + key_size);
        g_hash_table_insert(table, memcpy(total->key, key, key_size), total);
    }
    total->flows++;
    total->packets += flow_sum_directions(flow->packets);
    total->bytes += flow_sum_directions(flow->bytes);
}

static int write_batch(record_sink_t *sink, flow_record_t *records, size_t count)
{
    run_summary_t *summary = (run_summary_t *)sink;
    pthread_mutex_lock(&summary->lock);
    for (const flow_record_t *record = records; record < records + count; record++) {
        if (record->flow.end_reason == FLOW_OPEN)
            continue;
        add_flow(summary->tables[TABLE_CLASS], record->predicted_class, &record->flow);
        add_flow(summary->tables[TABLE_SERVICE], record->service, &record->flow);
        add_flow(summary->tables[TABLE_SERVER_NAME], record->flow.server_name, &record->flow);
    }
    pthread_mutex_unlock(&summary->lock);
    return NTC_OK;
}

int run_summary_move_to_attack(const flow_record_t *record, void *context, ntc_error_t *)
{
    run_summary_t *summary = context;
    GHashTable *classes = summary->tables[TABLE_CLASS];
    pthread_mutex_lock(&summary->lock);
    add_flow(classes, CLASS_ATTACK, &record->flow);
    summary_total_t *total = g_hash_table_lookup(classes, record->predicted_class);
    if (total) {
        total->packets -= flow_sum_directions(record->flow.packets);
        total->bytes -= flow_sum_directions(record->flow.bytes);
        if (--total->flows == 0)
            g_hash_table_remove(classes, record->predicted_class);
    }
    pthread_mutex_unlock(&summary->lock);
    return NTC_OK;
}

run_summary_t *run_summary_new(void)
{
    run_summary_t *summary = g_new(run_summary_t, 1);
    *summary = (run_summary_t){ { write_batch }, PTHREAD_MUTEX_INITIALIZER };
    for (int i = 0; i < TABLE_COUNT; i++)
        summary->tables[i] = g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, g_free);
    return summary;
}

void run_summary_free(run_summary_t *summary)
{
    for (int i = 0; summary && i < TABLE_COUNT; i++)
        g_hash_table_unref(summary->tables[i]);
    g_free(summary);
}

record_sink_t *run_summary_get_sink(run_summary_t *summary)
{
    return &summary->sink;
}

static void print_row(const char *key, const summary_total_t *total, uint64_t all_bytes, int key_width)
{
    g_autofree char *printable = text_escape_unprintable(key);
    printf("%s%*s %10" PRIu64 " %12" PRIu64 " %15" PRIu64 " %6.1f%%\n", printable,
           MAX(key_width - (int)g_utf8_strlen(printable, -1), 0), "", total->flows, total->packets,
           total->bytes, 100 * divide_or_zero((double)total->bytes, (double)all_bytes));
}

void run_summary_print(const run_summary_t *summary)
{
    static const char *const titles[TABLE_COUNT] = { "class", "top services", "top server names" };
    GPtrArray *rows[TABLE_COUNT];
    summary_total_t all = {};
    int key_width = MIN_KEY_WIDTH;
    for (int table = 0; table < TABLE_COUNT; table++) {
        rows[table] = sort_totals(summary->tables[table]);
        if (table != TABLE_CLASS)
            g_ptr_array_set_size(rows[table], (int)MIN(rows[table]->len, TOP_ROW_COUNT));
        for (guint i = 0; i < rows[table]->len; i++) {
            const summary_total_t *total = rows[table]->pdata[i];
            int width = (int)MAX(g_utf8_strlen(total->key, -1), g_utf8_strlen(titles[table], -1));
            key_width = CLAMP(width, key_width, MAX_KEY_WIDTH);
            if (table == TABLE_CLASS)
                all = (summary_total_t){ all.flows + total->flows, all.packets + total->packets,
                                         all.bytes + total->bytes };
        }
    }
    for (int table = 0; table < TABLE_COUNT; table++) {
        if (table == TABLE_CLASS || rows[table]->len > 0)
            printf("%s%-*s %10s %12s %15s %7s\n", table == TABLE_CLASS ? "" : "\n", key_width, titles[table],
                   "flows", "packets", "bytes", "share");
        for (guint i = 0; i < rows[table]->len; i++) {
            const summary_total_t *total = rows[table]->pdata[i];
            print_row(total->key, total, all.bytes, key_width);
        }
        if (table == TABLE_CLASS)
            print_row("total", &all, all.bytes, key_width);
        g_ptr_array_unref(rows[table]);
    }
}
