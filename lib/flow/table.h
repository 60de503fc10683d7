/* The table of open flows. It holds at most max_flows, and expires them by packet time. */
#pragma once

#include "base/hash_index.h"
#include "flow/meter.h"

typedef struct flow_table flow_table_t; /* Not thread-safe. */

/** Reserves address space for max_flows entries; pages are committed on first use. The table increments the
 * caller's `counters`. */
int flow_table_new(const meter_options_t *options, counters_t *counters, flow_table_t **out,
                   ntc_error_t *err);
void flow_table_free(flow_table_t *table); /* Accepts nullptr. */
void flow_table_configure(flow_table_t *table, const flow_settings_t *settings, flow_window_t window);

enum {
    FLOW_TABLE_GROUP_SIZE = 64
};

/** Overlaps the memory reads that `count` <= FLOW_TABLE_GROUP_SIZE packets will cause. Sets the slot hint of
 * each packet in `slots`. */
void flow_table_prefetch(const flow_table_t *table, const preprocessed_packet_t *packets, size_t count,
                         uint32_t *slots);

/** Adds the packet to its flow, or drops it as a duplicate, and increments in_flows or duplicates. Returns
 * false for a duplicate. slot_hint is from flow_table_prefetch, and may be stale or HASH_INDEX_NONE. */
bool flow_table_add_packet(flow_table_t *table, const preprocessed_packet_t *preprocessed,
                           uint32_t slot_hint);
void flow_table_advance_clock(flow_table_t *table, int64_t time_ns);
/** While the clock is paused, timestamps neither advance it nor expire flows. */
void flow_table_pause_clock(flow_table_t *table, bool is_paused);
void flow_table_end_all_flows(flow_table_t *table, flow_end_reason_t reason);
void flow_table_set_source(flow_table_t *table, uint32_t source_index);

/** Returns the latest packet timestamp. */
int64_t flow_table_get_packet_time(const flow_table_t *table);
uint32_t flow_table_count_flows(const flow_table_t *table);
