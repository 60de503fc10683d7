/* Loads what a group of packets will access in the flow table. The table is far larger than the processor
 * cache, and each access depends on the one before it: index bucket, entry, window. So each stage runs for
 * the whole group, and reads what the stage before it has requested. */
#include "flow/table_state.h"

enum {
    PREFETCHED_SUMMARIES = 12,
    NAME_EVENT_BYTES = 2 * CACHE_LINE_SIZE
};

static constexpr size_t ENTRY_COUNTERS_END = offsetof(flow_entry_t, flow.message_sizes);

static void prefetch_index(const flow_table_t *table, const preprocessed_packet_t *preprocessed)
{
    hash_index_prefetch(&table->index, preprocessed->hash);
    if (G_UNLIKELY(preprocessed->name_events))
        prefetch_for_read(preprocessed->name_events, NAME_EVENT_BYTES);
}

/* Returns the slot that probably has the packet's flow, or HASH_INDEX_NONE. */
static uint32_t prefetch_counters(const flow_table_t *table, const preprocessed_packet_t *preprocessed)
{
    const packet_t *packet = &preprocessed->packet;
    uint32_t slot =
        hash_index_find_next(&table->index, preprocessed->hash, &(uint32_t){ preprocessed->hash });
    if (slot != HASH_INDEX_NONE)
        prefetch_for_write(get_entry(table, slot), ENTRY_COUNTERS_END);
    else
        dns_cache_prefetch(table->namer.dns_cache, &packet->key.addr[PACKET_SRC],
                           &packet->key.addr[PACKET_DST]);
    if (G_UNLIKELY(preprocessed->name_events))
        flow_namer_prefetch_events(&table->namer, packet, preprocessed->name_events);
    prefetch_for_read(preprocessed->payload, sizeof(preprocessed->payload));
    return slot;
}

void flow_table_prefetch(const flow_table_t *table, const preprocessed_packet_t *packets, size_t count,
                         uint32_t *slots)
{
    for (size_t i = 0; i < count; i++)
        prefetch_index(table, &packets[i]);
    for (size_t i = 0; i < count; i++)
        slots[i] = prefetch_counters(table, &packets[i]);

    const flow_entry_t *young_entries[FLOW_TABLE_GROUP_SIZE];
    size_t young_count = 0;
    for (size_t i = 0; i < count; i++) {
        const flow_entry_t *entry = get_entry(table, slots[i] == HASH_INDEX_NONE ? 0 : slots[i]);
        young_entries[young_count] = entry;
        young_count += slots[i] != HASH_INDEX_NONE && flow_entry_is_recording(entry);
    }
    for (size_t i = 0; i < young_count; i++)
        prefetch_for_write((const char *)young_entries[i] + ENTRY_COUNTERS_END,
                           sizeof(aligned_entry_t) - ENTRY_COUNTERS_END);
    for (size_t i = 0; i < young_count; i++) {
        const flow_t *flow = &young_entries[i]->flow;
        if (flow->packet_summaries)
            prefetch_for_write(flow->packet_summaries + flow->summary_count, sizeof(packet_summary_t));
    }
}

void table_prefetch_entry(const flow_table_t *table, uint32_t slot)
{
    prefetch_for_write(get_entry(table, slot), sizeof(aligned_entry_t));
}

void table_prefetch_ending_flows(const flow_table_t *table, const uint32_t *slots, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const flow_entry_t *entry = get_entry(table, slots[i]);
        const flow_t *flow = &entry->flow;
        hash_index_prefetch(&table->index, entry->hash);
        prefetch_for_write(flow->packet_summaries,
                           MIN(flow->summary_count + 1, PREFETCHED_SUMMARIES) * sizeof(packet_summary_t));
        prefetch_allocation(flow->server_name, 1);
        prefetch_allocation(entry->timeline, CACHE_LINE_SIZE);
    }
}
