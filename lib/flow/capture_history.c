#include "flow/capture_history.h"

#include <xxhash.h>

GHashTable *capture_history_new(void)
{
    return g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, nullptr);
}

capture_history_entry_t *capture_history_add(GHashTable *history, uint64_t fingerprint)
{
    capture_history_entry_t *entry = g_hash_table_lookup(history, &fingerprint);
    if (!entry) {
        entry = g_memdup2(&(capture_history_entry_t){ fingerprint }, sizeof(*entry));
        g_hash_table_add(history, entry);
    }
    return entry;
}

void capture_history_match_frame(GHashTable *history, const frame_t *frame, capture_match_t *match)
{
    /* Microseconds, because converting between capture formats may drop the nanoseconds. */
    uint64_t seed = match->fingerprint + (uint64_t)frame->time_ns / 1000;
    match->fingerprint = XXH3_64bits_withSeed(frame->data, frame->captured_length, seed);
    const capture_history_entry_t *entry = g_hash_table_lookup(history, &match->fingerprint);
    if (entry)
        match->known_packet_count = MAX(match->known_packet_count, entry->packet_count);
}
