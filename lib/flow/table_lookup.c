/* Finds the flow of a packet, and decides whether the packet is a duplicate. */
#include "flow/table_state.h"

/* Updates `result` from the entries that are indexed under `hash`, except `excluded`. */
static inline void search_index(const flow_table_t *table, uint32_t hash,
                                const preprocessed_packet_t *preprocessed, const flow_entry_t *excluded,
                                lookup_result_t *result)
{
    uint32_t position = hash, slot;
    while (result->match != NETWORK_MATCH_EXACT &&
           (slot = hash_index_find_next(&table->index, hash, &position)) != HASH_INDEX_NONE) {
        flow_entry_t *entry = get_entry(table, slot);
        side_t side;
        if (entry == excluded || !has_packet_endpoints(entry, preprocessed, &side))
            continue;
        network_match_t match = network_match_packet(entry, side, preprocessed);
        result->sibling_count++;
        if (match > result->match)
            *result = (lookup_result_t){ entry, side, match, result->sibling_count };
    }
}

uint32_t table_get_overflow_hash(const preprocessed_packet_t *preprocessed)
{
    uint64_t product = (preprocessed->packet.key.network_id + UINT64_C(1)) * UINT64_C(0x9e3779b97f4a7c15);
    return preprocessed->hash ^ (uint32_t)(product >> 33);
}

lookup_result_t table_find_entry(const flow_table_t *table, const preprocessed_packet_t *preprocessed)
{
    lookup_result_t result = {};
    search_index(table, preprocessed->hash, preprocessed, nullptr, &result);
    if (G_UNLIKELY(table->has_overflow_entries))
        search_index(table, table_get_overflow_hash(preprocessed), preprocessed, nullptr, &result);
    return result;
}

/* Called for a packet of found->entry that repeats payload from another network. If one of the two flows is a
 * suspected copy of the other, it is now confirmed: one is discarded, and `found` refers to the remaining
 * one. Returns true if that flow already has the packet. */
static bool merge_confirmed_copy(flow_table_t *table, const preprocessed_packet_t *preprocessed,
                                 lookup_result_t *found)
{
    preprocessed_packet_t original = *preprocessed;
    original.packet.key.network_id = preprocessed->original_network_id;
    lookup_result_t other = {};
    search_index(table, preprocessed->hash, &original, found->entry, &other);
    if (other.match != NETWORK_MATCH_EXACT || other.entry->is_dormant || found->entry->is_dormant ||
        !(found->entry->networks.is_suspected_copy || other.entry->networks.is_suspected_copy))
        return false;

    bool can_discard_other = is_discardable(other.entry, preprocessed->packet.summary.payload_length);
    if (is_discardable(found->entry, 0) &&
        !(can_discard_other && count_packets(found->entry) >= count_packets(other.entry))) {
        table_discard_copy(table, found->entry);
        *found = other;
        network_match_add_packet(found->entry, found->side, &preprocessed->packet);
    } else if (can_discard_other) {
        table_discard_copy(table, other.entry);
        network_match_add_packet(found->entry, found->side, &original.packet);
    } else {
        return false;
    }
    found->entry->networks.is_suspected_copy = false;
    return found->entry == other.entry;
}

bool table_check_duplicate(flow_table_t *table, const preprocessed_packet_t *preprocessed,
                           lookup_result_t *found)
{
    switch (preprocessed->dedup_status) {
    case DEDUP_UNIQUE:
        return false;
    case DEDUP_DUPLICATE_IF_MIRRORED:
        return found->entry->is_mirrored;
    case DEDUP_OTHER_NETWORK:
        return found->entry->networks.has_alias || (preprocessed->packet.summary.payload_length > 0 &&
                                                    merge_confirmed_copy(table, preprocessed, found));
    default:
        return true;
    }
}
