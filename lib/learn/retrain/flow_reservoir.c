#include "learn/retrain/flow_reservoir.h"

#include <xxhash.h>

#include "base/rng.h"

enum {
    MAX_LABELLED_PER_ENDPOINT = 256,
    MAX_UNLABELLED_PER_ENDPOINT = 64,
    TEST_DIVISOR = 4,
};

/* The reservoir for one label and endpoint. */
typedef struct {
    uint64_t key; /* Must be the first member, for g_int64_hash. */
    uint32_t seen_count;
    GPtrArray *flows;
} reservoir_bucket_t;

static void free_bucket(void *bucket)
{
    g_ptr_array_unref(((reservoir_bucket_t *)bucket)->flows);
    g_free(bucket);
}

static void free_site_flow(void *flow)
{
    g_free((void *)((site_flow_t *)flow)->flow.packet_summaries);
    g_free(flow);
}

void flow_reservoir_init(flow_reservoir_t *reservoir)
{
    *reservoir = (flow_reservoir_t){
        .flows = g_ptr_array_new_with_free_func(free_site_flow),
        .buckets = g_hash_table_new_full(g_int64_hash, g_int64_equal, nullptr, free_bucket),
        .seen_counts = g_hash_table_new(nullptr, nullptr),
        .services = g_string_chunk_new(4096),
    };
}

void flow_reservoir_clear(flow_reservoir_t *reservoir)
{
    g_ptr_array_unref(reservoir->flows);
    g_hash_table_unref(reservoir->buckets);
    g_hash_table_unref(reservoir->seen_counts);
    g_string_chunk_free(reservoir->services);
}

size_t flow_reservoir_get_seen_count(const flow_reservoir_t *reservoir, const char *label)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(reservoir->seen_counts, label));
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return text ? XXH3_64bits_withSeed(text, strlen(text), seed) : seed;
}

/* Reservoir sampling: returns a new slot while the bucket is below `capacity`, then a random existing slot or
 * nullptr, so that all flows are equally likely to be kept. */
static site_flow_t *select_slot(flow_reservoir_t *reservoir, uint64_t key, size_t capacity)
{
    reservoir_bucket_t *bucket = g_hash_table_lookup(reservoir->buckets, &key);
    if (!bucket) {
        bucket = g_new(reservoir_bucket_t, 1);
        *bucket = (reservoir_bucket_t){ key, 0, g_ptr_array_new() };
        g_hash_table_add(reservoir->buckets, bucket);
    }
    if (++bucket->seen_count <= capacity) {
        site_flow_t *slot = g_new0(site_flow_t, 1);
        g_ptr_array_add(bucket->flows, slot);
        g_ptr_array_add(reservoir->flows, slot);
        return slot;
    }
    rng_t rng = rng_from_seed(key, bucket->seen_count);
    uint32_t index = rng_next_below(&rng, bucket->seen_count);
    return index < bucket->flows->len ? bucket->flows->pdata[index] : nullptr;
}

void flow_reservoir_add(flow_reservoir_t *reservoir, const site_flow_t *flow)
{
    const char *label = g_intern_string(flow->label);
    g_hash_table_insert(reservoir->seen_counts, (char *)label,
                        GSIZE_TO_POINTER(flow_reservoir_get_seen_count(reservoir, label) + 1));
    char address[FLOW_GROUP_SIZE];
    uint64_t endpoint_hash =
        hash_text(flow->flow.server_name, hash_text(flow_format_group(&flow->flow, address), 0));
    site_flow_t *slot = select_slot(reservoir, hash_text(label, endpoint_hash),
                                    label ? MAX_LABELLED_PER_ENDPOINT : MAX_UNLABELLED_PER_ENDPOINT);
    if (!slot)
        return;
    g_free((void *)slot->flow.packet_summaries);
    *slot = *flow;
    slot->label = label;
    slot->application = g_intern_string(flow->application);
    slot->service = flow->service ? g_string_chunk_insert_const(reservoir->services, flow->service) : nullptr;
    slot->endpoint_hash = endpoint_hash;
    slot->flow.server_name = nullptr;
    slot->flow.packet_summaries =
        g_memdup2(flow->flow.packet_summaries, flow->flow.summary_count * sizeof(packet_summary_t));
}

static uint64_t get_stratum(const site_flow_t *flow)
{
    return flow->label ? hash_text(flow->label, 0) : flow->endpoint_hash;
}

static int compare_stratum_and_time(const void *left, const void *right)
{
    const site_flow_t *a = *(site_flow_t *const *)left, *b = *(site_flow_t *const *)right;
    uint64_t a_stratum = get_stratum(a), b_stratum = get_stratum(b);
    if (a_stratum != b_stratum)
        return a_stratum < b_stratum ? -1 : 1;
    return (a->flow.first_ns > b->flow.first_ns) - (a->flow.first_ns < b->flow.first_ns);
}

void flow_reservoir_split(flow_reservoir_t *reservoir)
{
    g_ptr_array_sort(reservoir->flows, compare_stratum_and_time);
    site_flow_t **flows = (site_flow_t **)reservoir->flows->pdata;
    for (size_t first = 0, end = 0; first < reservoir->flows->len; first = end) {
        uint64_t stratum = get_stratum(flows[first]);
        while (end < reservoir->flows->len && get_stratum(flows[end]) == stratum)
            end++;
        /* Random rounding, because most endpoints have fewer than TEST_DIVISOR unlabelled flows. */
        size_t test_count = (end - first + (flows[first]->label ? 1 : stratum % TEST_DIVISOR)) / TEST_DIVISOR;
        for (size_t i = end - test_count; i < end; i++)
            flows[i]->is_test = true;
    }
}
