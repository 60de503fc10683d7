/* GROUP BY queries over the flow rows. See traffic.h for those that totals can answer. */
#include <stdlib.h>
#include <xxhash.h>

#include "base/hash_index.h"
#include "base/prefetch.h"
#include "store/read/cursor.h"
#include "store/read/query.h"
#include "store/totals/minutes.h"

/** Has no padding, so it can be hashed and compared bytewise. */
typedef struct {
    int64_t connection_id;
    const char *name, *shadow_class; /* Interned. */
    addr_t addr;
    uint32_t port, proto;
} aggregate_key_t;

typedef struct {
    aggregate_key_t key;
    uint64_t flows, packets, bytes, client_count;
    int64_t sample_id;
} aggregate_group_t;

/* What one row adds to its group. There may be too many groups for the processor cache, so rows are added in
 * batches, with prefetching. */
typedef struct {
    aggregate_key_t key;
    uint64_t key_hash, client_hash; /* client_hash covers the key too. */
    totals_t totals;
    int64_t id;
    bool is_continuation;
} aggregate_addition_t;

enum {
    MAX_PENDING_ADDITIONS = 32
};

typedef struct {
    db_t *db;
    const aggregate_query_t *query;
    time_range_t range;
    uint64_t seed;
    GArray *groups;
    hash_index_t group_index;
    hash_index_t client_hashes; /* A set: the slot number is the high half of a client_hash. */
    GStringChunk *names;
    size_t pending_count;
    aggregate_addition_t pending[MAX_PENDING_ADDITIONS];
} aggregator_t;

static aggregate_group_t *get_group(const aggregator_t *aggregator, uint32_t slot)
{
    return &g_array_index(aggregator->groups, aggregate_group_t, slot);
}

static aggregate_group_t *find_or_insert_group(aggregator_t *aggregator, const aggregate_addition_t *addition)
{
    uint32_t hash = hash_index_make_hash(addition->key_hash), position = hash, slot;
    while ((slot = hash_index_find_next(&aggregator->group_index, hash, &position)) != HASH_INDEX_NONE)
        if (memcmp(&get_group(aggregator, slot)->key, &addition->key, sizeof(addition->key)) == 0)
            return get_group(aggregator, slot);
    slot = aggregator->groups->len;
    hash_index_insert(&aggregator->group_index, hash, slot);
    g_array_append_val(aggregator->groups, (aggregate_group_t){ .key = addition->key });
    return get_group(aggregator, slot);
}

/** Returns false if the set has client_hash already. */
static bool add_client(hash_index_t *set, uint64_t client_hash)
{
    uint32_t hash = hash_index_make_hash(client_hash), position = hash, high_bits = client_hash >> 33;
    for (uint32_t slot; (slot = hash_index_find_next(set, hash, &position)) != HASH_INDEX_NONE;)
        if (slot == high_bits)
            return false;
    hash_index_insert(set, hash, high_bits);
    return true;
}

static void apply_pending_additions(aggregator_t *aggregator)
{
    const aggregate_addition_t *end = aggregator->pending + aggregator->pending_count;
    for (const aggregate_addition_t *addition = aggregator->pending; addition < end; addition++) {
        uint32_t hash = hash_index_make_hash(addition->key_hash);
        uint32_t slot = hash_index_find_next(&aggregator->group_index, hash, &(uint32_t){ hash });
        if (slot != HASH_INDEX_NONE)
            prefetch_for_write(get_group(aggregator, slot), sizeof(aggregate_group_t) + CACHE_LINE_SIZE);
    }
    for (const aggregate_addition_t *addition = aggregator->pending; addition < end; addition++) {
        aggregate_group_t *group = find_or_insert_group(aggregator, addition);
        group->flows++;
        group->packets += addition->totals.packets;
        group->bytes += totals_get_bytes(&addition->totals);
        if (!group->sample_id || !addition->is_continuation)
            group->sample_id = addition->id;
        if (aggregator->query->count_clients)
            group->client_count += add_client(&aggregator->client_hashes, addition->client_hash);
    }
    aggregator->pending_count = 0;
}

/** Adds the minutes of `row` that overlap the query's period. */
static void add_to_group(aggregator_t *aggregator, const aggregate_key_t *key, const flow_record_t *row)
{
    aggregate_addition_t *addition = &aggregator->pending[aggregator->pending_count++];
    *addition = (aggregate_addition_t){ .key = *key,
                                        .key_hash = XXH3_64bits_withSeed(key, sizeof(*key), aggregator->seed),
                                        .id = row->id,
                                        .is_continuation = row->first_row_id != 0 };
    addition->client_hash =
        XXH3_64bits_withSeed(&row->flow.addr[SIDE_CLIENT], sizeof(addr_t), addition->key_hash);
    hash_index_prefetch(&aggregator->group_index, addition->key_hash);
    hash_index_prefetch(&aggregator->client_hashes, addition->client_hash);
    for (minute_iterator_t minute = minute_iterator_make(row); minute_iterator_advance(&minute);)
        if (time_range_contains(aggregator->range, minute.start_s))
            totals_add(&addition->totals, &minute.totals);
    if (aggregator->pending_count == MAX_PENDING_ADDITIONS)
        apply_pending_additions(aggregator);
}

static const char *intern_name(aggregator_t *aggregator, const char *name)
{
    return name ? g_string_chunk_insert_const(aggregator->names, name) : nullptr;
}

static void add_row(aggregator_t *aggregator, const flow_record_t *row)
{
    const flow_t *flow = &row->flow;
    aggregate_group_by_t group_by = aggregator->query->group_by;
    aggregate_key_t key = {};
    if (group_by == AGGREGATE_BY_SHADOW && !(key.shadow_class = intern_name(aggregator, row->shadow_class)))
        return;
    if (group_by == AGGREGATE_BY_SHADOW)
        key.name = intern_name(aggregator, row->model_class);
    else if (group_by == AGGREGATE_BY_CONNECTION)
        key.connection_id = record_get_connection_id(row);
    else
        key = (aggregate_key_t){ .addr = flow->addr[SIDE_SERVER], flow->port[SIDE_SERVER], flow->proto };
    add_to_group(aggregator, &key, row);
}

static unsigned get_cursor_options(const aggregate_query_t *query)
{
    if (query->group_by == AGGREGATE_BY_SHADOW)
        return CURSOR_DETAILS;
    bool has_only_class = query->filter.predicted_class && filter_count_conditions(&query->filter) == 1;
    return query->group_by == AGGREGATE_BY_ENDPOINT && has_only_class ? CURSOR_ENDPOINT_TOTALS : 0;
}

static void run_aggregation(aggregator_t *aggregator)
{
    const aggregate_query_t *query = aggregator->query;
    g_autoptr(row_cursor_t) cursor =
        row_cursor_new(aggregator->db, &query->filter, get_cursor_options(query));
    int64_t first_id, last_id;
    row_cursor_get_id_range(cursor, &first_id, &last_id);
    if (query->max_scanned_rows)
        row_cursor_seek(cursor, MAX(first_id, last_id - query->max_scanned_rows + 1), last_id);
    for (const flow_record_t *current; (current = row_cursor_next(cursor));)
        add_row(aggregator, current);
    apply_pending_additions(aggregator);
}

static int compare_bytes_descending(const void *a, const void *b)
{
    const aggregate_group_t *x = *(const aggregate_group_t *const *)a,
                            *y = *(const aggregate_group_t *const *)b;
    if (x->bytes != y->bytes)
        return x->bytes < y->bytes ? 1 : -1;
    if (x->key.connection_id != y->key.connection_id)
        return x->key.connection_id < y->key.connection_id ? -1 : 1;
    int order = g_strcmp0(x->key.name, y->key.name);
    if (order == 0)
        order = g_strcmp0(x->key.shadow_class, y->key.shadow_class);
    return order ? order
                 : memcmp(&x->key.addr, &y->key.addr,
                          sizeof(aggregate_key_t) - offsetof(aggregate_key_t, addr));
}

static void clear_result_row(gpointer data)
{
    aggregate_row_t *result = data;
    g_free(result->name);
    g_free(result->shadow_class);
}

/* Partial sort: moves the top result_count groups, in order, to the start of `groups`. Groups that sort
 * after cutoff_group are skipped. */
static void sort_top_groups(gpointer *groups, size_t count, size_t result_count)
{
    size_t candidate_count = 0;
    gpointer cutoff_group = nullptr;
    for (size_t i = 0; i < count; i++) {
        if (!cutoff_group || compare_bytes_descending(&groups[i], &cutoff_group) < 0)
            groups[candidate_count++] = groups[i];
        if (candidate_count == 2 * result_count || i + 1 == count) {
            qsort(groups, candidate_count, sizeof(*groups), compare_bytes_descending);
            candidate_count = MIN(candidate_count, result_count);
            cutoff_group = groups[candidate_count - 1];
        }
    }
}

static GArray *build_sorted_results(const aggregator_t *aggregator)
{
    guint count = aggregator->groups->len;
    g_autofree gpointer *groups = g_new(gpointer, count);
    for (guint slot = 0; slot < count; slot++)
        groups[slot] = get_group(aggregator, slot);
    size_t result_count = aggregator->query->limit ? MIN(aggregator->query->limit, count) : count;
    sort_top_groups(groups, count, result_count);
    GArray *results = g_array_new(false, false, sizeof(aggregate_row_t));
    g_array_set_clear_func(results, clear_result_row);
    for (size_t i = 0; i < result_count; i++) {
        const aggregate_group_t *group = groups[i];
        char addr[ADDR_TEXT_SIZE] = "";
        if (!group->key.name)
            addr_format(&group->key.addr, addr);
        aggregate_row_t result = {
            .name = g_strdup(group->key.name ? group->key.name : addr),
            .shadow_class = g_strdup(group->key.shadow_class),
            .proto = group->key.proto,
            .port = group->key.port,
            .client_count = group->client_count,
            .sample_id = group->sample_id,
            .flows = group->flows,
            .packets = group->packets,
            .bytes = group->bytes,
        };
        g_array_append_val(results, result);
    }
    return results;
}

int db_aggregate_flows(db_t *db, const aggregate_query_t *query, GArray **out, ntc_error_t *err)
{
    g_autoptr(GArray) groups = g_array_new(false, false, sizeof(aggregate_group_t));
    g_autoptr(GStringChunk) names = g_string_chunk_new(256);
    aggregator_t aggregator = { .db = db,
                                .query = query,
                                .range = time_range_from_filter(&query->filter),
                                .groups = groups,
                                .names = names };
    arc4random_buf(&aggregator.seed, sizeof(aggregator.seed));
    hash_index_init(&aggregator.group_index);
    hash_index_init(&aggregator.client_hashes);
    sql_begin_read(db);
    run_aggregation(&aggregator);
    hash_index_clear(&aggregator.group_index);
    hash_index_clear(&aggregator.client_hashes);
    int ret = sql_end_read(db, NTC_OK, err);
    if (ret == NTC_OK)
        *out = build_sorted_results(&aggregator);
    return ret;
}
