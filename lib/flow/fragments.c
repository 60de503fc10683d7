#include "flow/fragments.h"

#include <glib.h>
#include <xxhash.h>

static constexpr int64_t LIFETIME_NS = 30 * NS_PER_S;

enum {
    SET_COUNT = 1024,
    WAY_COUNT = 4,
    MAX_PENDING_FRAGMENTS = 128
};

typedef struct {
    packet_datagram_key_t datagram;
    int64_t time_ns;
    bool is_used, has_first_fragment, is_outer_fragment, is_tunnelled;
    bool is_duplicate; /* The first fragment was a copy from another network. */
    packet_key_t key;  /* key, key_extension and hash come from the first fragment. */
    uint64_t key_extension;
    uint32_t hash;
    GArray *pending; /* Summaries of fragments that preceded the first, or nullptr. */
} datagram_entry_t;

struct fragments {
    counters_t *counters;
    flow_table_t *table;
    uint32_t pending_entry_count;
    int64_t last_expiry_ns;
    datagram_entry_t (*sets)[WAY_COUNT]; /* Allocated lazily: most captures have no fragments. */
};

fragments_t *fragments_new(counters_t *counters, flow_table_t *table)
{
    fragments_t *fragments = g_new(fragments_t, 1);
    *fragments = (fragments_t){ counters, table };
    return fragments;
}

void fragments_free(fragments_t *fragments)
{
    if (!fragments)
        return;
    fragments_expire(fragments, INT64_MAX);
    g_free(fragments);
}

static void dispatch_fragment(fragments_t *fragments, const datagram_entry_t *entry,
                              const packet_summary_t *summary)
{
    if (!entry->has_first_fragment)
        fragments->counters->unmatched_fragments++;
    else if (entry->is_duplicate)
        fragments->counters->duplicates++;
    else if (entry->is_outer_fragment)
        fragments->counters->tunnel_fragments++;
    else
        flow_table_add_packet(
            fragments->table,
            &(preprocessed_packet_t){
                entry->key_extension, entry->hash,
                .packet = { .key = entry->key, .summary = *summary, .is_tunnelled = entry->is_tunnelled } },
            HASH_INDEX_NONE);
}

static void flush_pending(fragments_t *fragments, datagram_entry_t *entry)
{
    if (!entry->pending)
        return;
    for (guint i = 0; i < entry->pending->len; i++)
        dispatch_fragment(fragments, entry, &g_array_index(entry->pending, packet_summary_t, i));
    g_array_unref(g_steal_pointer(&entry->pending));
    fragments->pending_entry_count--;
}

static bool is_unexpired(const datagram_entry_t *entry, int64_t time_ns)
{
    return entry->is_used && ABS(time_ns - entry->time_ns) <= LIFETIME_NS;
}

/* Returns the entry for the packet's datagram. A new datagram replaces an expired entry or the oldest in its
 * set. */
static datagram_entry_t *find_or_insert_entry(fragments_t *fragments, const packet_t *packet)
{
    if (!fragments->sets)
        fragments->sets = g_malloc0_n(SET_COUNT, sizeof(*fragments->sets));
    int64_t time_ns = packet->summary.time_ns;
    datagram_entry_t
        *set = fragments->sets[XXH3_64bits(&packet->datagram, sizeof(packet_datagram_key_t)) % SET_COUNT],
        *oldest = set;
    for (datagram_entry_t *entry = set; entry < set + WAY_COUNT; entry++) {
        if (is_unexpired(entry, time_ns) &&
            memcmp(&entry->datagram, &packet->datagram, sizeof(packet_datagram_key_t)) == 0)
            return entry;
        if (is_unexpired(oldest, time_ns) &&
            (!is_unexpired(entry, time_ns) || entry->time_ns < oldest->time_ns))
            oldest = entry;
    }
    flush_pending(fragments, oldest);
    *oldest = (datagram_entry_t){ .datagram = packet->datagram, .time_ns = time_ns, .is_used = true };
    return oldest;
}

static void add_first_fragment(fragments_t *fragments, const preprocessed_packet_t *preprocessed)
{
    const packet_t *packet = &preprocessed->packet;
    bool was_added = flow_table_add_packet(fragments->table, preprocessed, HASH_INDEX_NONE);
    datagram_entry_t *entry = find_or_insert_entry(fragments, packet);
    if (was_added || preprocessed->dedup_status == DEDUP_OTHER_NETWORK)
        entry->is_duplicate = !was_added;
    entry->time_ns = packet->summary.time_ns;
    entry->has_first_fragment = true;
    entry->is_outer_fragment = packet->is_outer_fragment;
    entry->is_tunnelled = packet->is_tunnelled;
    entry->key = packet->key;
    entry->key_extension = preprocessed->key_extension;
    entry->hash = preprocessed->hash;
    flush_pending(fragments, entry);
}

static void add_later_fragment(fragments_t *fragments, const packet_t *packet)
{
    datagram_entry_t *entry = find_or_insert_entry(fragments, packet);
    if (entry->has_first_fragment || (entry->pending && entry->pending->len == MAX_PENDING_FRAGMENTS)) {
        dispatch_fragment(fragments, entry, &packet->summary);
        return;
    }
    if (!entry->pending) {
        entry->pending = g_array_new(FALSE, FALSE, sizeof(packet_summary_t));
        fragments->pending_entry_count++;
    }
    g_array_append_val(entry->pending, packet->summary);
}

void fragments_add(fragments_t *fragments, const preprocessed_packet_t *preprocessed)
{
    if (preprocessed->packet.fragment_type == FRAGMENT_FIRST)
        add_first_fragment(fragments, preprocessed);
    else if (preprocessed->dedup_status == DEDUP_DUPLICATE)
        fragments->counters->duplicates++;
    else
        add_later_fragment(fragments, &preprocessed->packet);
}

void fragments_expire(fragments_t *fragments, int64_t time_ns)
{
    if (time_ns != INT64_MAX && ABS(time_ns - fragments->last_expiry_ns) < LIFETIME_NS)
        return;
    fragments->last_expiry_ns = time_ns;
    for (size_t i = 0; i < SET_COUNT * WAY_COUNT && fragments->pending_entry_count > 0; i++) {
        datagram_entry_t *entry = &fragments->sets[i / WAY_COUNT][i % WAY_COUNT];
        if (!is_unexpired(entry, time_ns))
            flush_pending(fragments, entry);
    }
    if (time_ns == INT64_MAX)
        g_free(g_steal_pointer(&fragments->sets));
}
