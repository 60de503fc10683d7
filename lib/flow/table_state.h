/* Internal to the flow table: its state, and the functions that table.c, table_lookup.c and table_expiry.c
 * share. */
#pragma once

#include <netinet/in.h>

#include "base/hash.h"
#include "base/hash_index.h"
#include "base/prefetch.h"
#include "flow/entry.h"
#include "flow/names/flow_namer.h"
#include "flow/network_match.h"
#include "flow/packet_clock.h"
#include "flow/table.h"
#include "flow/timer_wheel.h"

enum {
    /* Flows with the same endpoints share a hash, and each lookup compares them all. Further ones are indexed
     * by their network too, so both of their directions must have the same one. */
    MAX_SIBLINGS = 16,
};

typedef struct {
    alignas(CACHE_LINE_SIZE) flow_entry_t entry;
} aligned_entry_t;

struct flow_table {
    meter_options_t options;
    flow_entry_context_t entry_context;
    counters_t *counters;
    flow_namer_t namer;
    uint32_t source_index;
    packet_clock_t clock;
    int64_t next_expiry_check_ns;
    bool is_clock_paused, has_overflow_entries;

    aligned_entry_t *entries; /* max_flows entries; the first used_slot_count have been used. */
    uint32_t used_slot_count;
    uint32_t first_free_slot; /* Head of the free list, linked through source_index. */
    hash_index_t index;
    /* Dormant entries stay in the index, in a list ordered by the time at which their records ended. */
    uint32_t dormant_count, oldest_dormant_slot, newest_dormant_slot;

    /* Indexed by in_established_queue. Timers are updated lazily: rescheduling per packet would access two
     * more flows' links, so the deadline is checked when the timer expires. */
    timer_wheel_t expiry_timers[2];
    timer_wheel_t report_timers;
};

static inline flow_entry_t *get_entry(const flow_table_t *table, uint32_t slot)
{
    return &table->entries[slot].entry;
}

static inline uint32_t get_slot(const flow_table_t *table, const flow_entry_t *entry)
{
    return (const aligned_entry_t *)entry - table->entries;
}

/* Returns 0 if the `endpoint` of `key` is that of `side`. It has no branch, because the side that sends a
 * packet is unpredictable. */
static inline uint64_t compare_endpoint(const flow_t *flow, side_t side, const packet_key_t *key,
                                        int endpoint)
{
    const uint8_t *flow_address = flow->addr[side].bytes, *key_address = key->addr[endpoint].bytes;
    return (hash_load_word(flow_address) ^ hash_load_word(key_address)) |
           (hash_load_word(flow_address + 8) ^ hash_load_word(key_address + 8)) |
           (unsigned)(flow->port[side] ^ key->port[endpoint]);
}

/* True if the packet has the key of `entry`, in either direction. Then *side is its sender. */
static inline bool has_packet_endpoints(const flow_entry_t *entry, const preprocessed_packet_t *preprocessed,
                                        side_t *side)
{
    const packet_key_t *key = &preprocessed->packet.key;
    *side = compare_endpoint(&entry->flow, SIDE_CLIENT, key, PACKET_SRC) != 0;
    return (compare_endpoint(&entry->flow, *side, key, PACKET_SRC) |
            compare_endpoint(&entry->flow, !*side, key, PACKET_DST) |
            (entry->key_extension ^ preprocessed->key_extension)) == 0;
}

static inline int64_t get_idle_timeout(const flow_table_t *table, const flow_entry_t *entry)
{
    const flow_settings_t *settings = &table->options.settings;
    if (entry->flow.proto != IPPROTO_TCP)
        return settings->idle_ns;
    return flow_entry_get_close_reason(entry) ? MIN(settings->linger_ns, settings->tcp_idle_ns)
                                              : settings->tcp_idle_ns;
}

static inline bool has_expired(const flow_table_t *table, const flow_entry_t *entry)
{
    return table->clock.now_ns - entry->last_activity_ns > get_idle_timeout(table, entry);
}

/* Excludes scans, floods and isolated packets. */
static inline bool is_established(const flow_entry_t *entry)
{
    const flow_t *flow = &entry->flow;
    return entry->past_handshake &&
           (flow->packets[SIDE_CLIENT] + flow->packets[SIDE_SERVER] > 1 || flow->quality & FLOW_CONTINUED);
}

static inline bool is_established_and_open(const flow_entry_t *entry)
{
    return is_established(entry) && !flow_entry_get_close_reason(entry);
}

static inline uint64_t count_packets(const flow_entry_t *entry)
{
    return entry->flow.packets[SIDE_CLIENT] + entry->flow.packets[SIDE_SERVER];
}

/* True if no event has described the flow, and it has exactly payload_length bytes of payload. */
static inline bool is_discardable(const flow_entry_t *entry, uint32_t payload_length)
{
    const flow_t *flow = &entry->flow;
    return !entry->was_reported && !(flow->quality & FLOW_CONTINUED) &&
           flow->payload_bytes[SIDE_CLIENT] + flow->payload_bytes[SIDE_SERVER] == payload_length;
}

static inline bool is_unconfirmed_copy(const flow_entry_t *entry)
{
    return G_UNLIKELY(entry->networks.is_suspected_copy) && is_discardable(entry, 0);
}

/* table_lookup.c */

typedef struct {
    flow_entry_t *entry; /* The best match, or nullptr. */
    side_t side;
    network_match_t match;
    uint32_t sibling_count; /* Flows with the same endpoints in other networks. */
} lookup_result_t;

/** The index key of a flow that has more than MAX_SIBLINGS siblings. */
uint32_t table_get_overflow_hash(const preprocessed_packet_t *preprocessed);
lookup_result_t table_find_entry(const flow_table_t *table, const preprocessed_packet_t *preprocessed);
/** May change `found`; see merge_confirmed_copy. */
bool table_check_duplicate(flow_table_t *table, const preprocessed_packet_t *preprocessed,
                           lookup_result_t *found);

/* table_prefetch.c */

void table_prefetch_entry(const flow_table_t *table, uint32_t slot);
/** Starts to load what ending the `count` flows in `slots` will access. It reads their entries. */
void table_prefetch_ending_flows(const flow_table_t *table, const uint32_t *slots, size_t count);

/* table_expiry.c */

void table_schedule_expiry(flow_table_t *table, flow_entry_t *entry);
/** Schedules an event for an open flow, in about two seconds. */
void table_schedule_report(flow_table_t *table, flow_entry_t *entry);
/** Returns true if the flow's name changed. */
bool table_look_up_dns_name(flow_table_t *table, flow_entry_t *entry);
void table_emit_flow_event(flow_table_t *table, flow_entry_t *entry, flow_end_reason_t end_reason);
void table_unlink_dormant_entry(flow_table_t *table, flow_entry_t *entry);
void table_remove_entry(flow_table_t *table, flow_entry_t *entry);
/** Removes a flow whose packets are all in another flow too. */
void table_discard_copy(flow_table_t *table, flow_entry_t *entry);
/** `reason` applies only if the flow has neither closed nor timed out. */
void table_end_flow(flow_table_t *table, flow_entry_t *entry, flow_end_reason_t reason);
/** Ends the record of a flow that has timed out. Returns true if the entry stays in the table as dormant. */
bool table_end_idle_flow(flow_table_t *table, flow_entry_t *entry);
void table_expire_flows(flow_table_t *table);
void table_evict_flow(flow_table_t *table);
