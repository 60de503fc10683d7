#include "flow/meter.h"

#include <glib.h>
#include <stdlib.h>

#include "base/memory_limit.h"
#include "base/prefetch.h"
#include "flow/entry.h"
#include "flow/fragments.h"
#include "flow/table.h"
#include "flow/time_lookahead.h"

enum {
    STARTUP_BYTES = 96 << 20 /* An allowance for the threads and caches that are created after the table. */
};

struct meter {
    counters_t counters;
    flow_table_t *table;
    fragments_t *fragments;
    uint32_t source_index;
    size_t queue_length;
    preprocessed_packet_t queue[FLOW_TABLE_GROUP_SIZE];
    preprocessor_t preprocessor;
    time_lookahead_t lookahead;
};

int meter_new(const meter_options_t *options, meter_t **out, ntc_error_t *err)
{
    int ret = memory_limit_check(options->settings.max_flows * sizeof(flow_entry_t) + STARTUP_BYTES,
                                 "the flow table; raise it, or lower flow.max_flows", err);
    if (ret != NTC_OK)
        return ret;
    meter_t *meter = g_aligned_alloc0(1, sizeof(meter_t), alignof(meter_t));
    meter->preprocessor.settings = options->settings;
    arc4random_buf(meter->preprocessor.seeds, sizeof(meter->preprocessor.seeds));
    ret = flow_table_new(options, &meter->counters, &meter->table, err);
    if (ret != NTC_OK) {
        g_aligned_free(meter);
        return ret;
    }
    meter->preprocessor.name_extractor = name_extractor_new();
    meter->fragments = fragments_new(&meter->counters, meter->table);
    *out = meter;
    return NTC_OK;
}

void meter_free(meter_t *meter)
{
    if (!meter)
        return;
    for (size_t i = 0; i < meter->queue_length; i++)
        preprocessed_packet_release(&meter->queue[i]);
    while (meter->lookahead.count > 0)
        time_lookahead_pop(&meter->lookahead);
    name_extractor_free(meter->preprocessor.name_extractor);
    fragments_free(meter->fragments);
    flow_table_free(meter->table);
    g_aligned_free(meter);
}

static void advance_clock(meter_t *meter, int64_t now_ns)
{
    flow_table_advance_clock(meter->table, now_ns);
    fragments_expire(meter->fragments, now_ns);
}

static inline void add_packet(meter_t *meter, const preprocessed_packet_t *preprocessed, uint32_t slot_hint)
{
    if (preprocessed->decode_status != COUNTER_in_flows) {
        counters_add(&meter->counters, preprocessed->decode_status, 1);
        if (preprocessed->decode_status == COUNTER_non_ip)
            counters_add_ethertype(&meter->counters, preprocessed->packet.last_ethertype);
        advance_clock(meter, preprocessed->packet.summary.time_ns); /* Dropped frames also advance it. */
    } else if (preprocessed->packet.fragment_type) {
        fragments_add(meter->fragments, preprocessed);
    } else {
        flow_table_add_packet(meter->table, preprocessed, slot_hint);
    }
}

/* Adds the held packets up to the first jump that has fewer than min_count packets for its decision. */
static void add_held_packets(meter_t *meter, size_t min_count)
{
    for (time_lookahead_t *lookahead = &meter->lookahead; lookahead->count > 0;
         time_lookahead_pop(lookahead)) {
        int64_t current_ns = flow_table_get_packet_time(meter->table);
        bool is_jump = time_lookahead_is_jump(time_lookahead_peek(lookahead), current_ns);
        if (is_jump && lookahead->count < min_count)
            return;
        flow_table_pause_clock(meter->table, is_jump && time_lookahead_is_outlier(lookahead, current_ns));
        add_packet(meter, time_lookahead_peek(lookahead), HASH_INDEX_NONE);
        flow_table_pause_clock(meter->table, false);
    }
}

/* `count` is at most FLOW_TABLE_GROUP_SIZE. The next_count packets after them are prefetched, because they
 * may be in another core's cache. */
static void add_group(meter_t *meter, const preprocessed_packet_t *packets, size_t count, size_t next_count)
{
    uint32_t slots[FLOW_TABLE_GROUP_SIZE];
    flow_table_prefetch(meter->table, packets, count, slots);
    for (size_t i = 0; i < count; i++) {
        if (i < next_count)
            prefetch_for_read(&packets[count + i], PREPROCESSED_HEADER_SIZE);
        if (G_UNLIKELY(meter->lookahead.count > 0 ||
                       time_lookahead_is_jump(&packets[i], flow_table_get_packet_time(meter->table)))) {
            time_lookahead_push(&meter->lookahead, &packets[i]);
            add_held_packets(meter, TIME_LOOKAHEAD_CAPACITY);
        } else {
            add_packet(meter, &packets[i], slots[i]);
            preprocessed_packet_release(&packets[i]);
        }
    }
    meter->counters.packets += count;
}

static void add_queued_packets(meter_t *meter)
{
    add_group(meter, meter->queue, meter->queue_length, 0);
    meter->queue_length = 0;
}

void meter_flush(meter_t *meter)
{
    add_queued_packets(meter);
    add_held_packets(meter, 0);
}

void meter_add_frame(meter_t *meter, const frame_t *frame)
{
    preprocessor_process_frame(&meter->preprocessor, frame, &meter->queue[meter->queue_length]);
    if (++meter->queue_length == FLOW_TABLE_GROUP_SIZE)
        add_queued_packets(meter);
}

const preprocessor_t *meter_get_preprocessor(const meter_t *meter)
{
    return &meter->preprocessor;
}

static void begin_source(meter_t *meter, uint32_t source_index, int64_t time_ns)
{
    meter_flush(meter);
    if (flow_settings_is_clock_reset(&meter->preprocessor.settings, flow_table_get_packet_time(meter->table),
                                     time_ns))
        meter_end_all_flows(meter, FLOW_END_CLOCK);
    meter->source_index = source_index;
    flow_table_set_source(meter->table, source_index);
}

void meter_add_packets(meter_t *meter, uint32_t source_index, const preprocessed_packet_t *packets,
                       size_t count)
{
    add_queued_packets(meter);
    if (source_index != meter->source_index && count > 0)
        begin_source(meter, source_index, packets[0].packet.summary.time_ns);
    for (size_t start = 0, end; start < count; start = end) {
        end = MIN(start + FLOW_TABLE_GROUP_SIZE, count);
        add_group(meter, packets + start, end - start, count - end);
    }
}

void meter_advance_clock(meter_t *meter, int64_t now_ns)
{
    meter_flush(meter);
    advance_clock(meter, now_ns);
}

void meter_configure(meter_t *meter, const flow_settings_t *settings, flow_window_t window)
{
    meter_flush(meter);
    meter->preprocessor.settings = *settings;
    flow_table_configure(meter->table, settings, window);
}

void meter_end_all_flows(meter_t *meter, flow_end_reason_t reason)
{
    meter_flush(meter);
    fragments_expire(meter->fragments, INT64_MAX);
    flow_table_end_all_flows(meter->table, reason);
}

const counters_t *meter_get_counters(meter_t *meter)
{
    meter_flush(meter);
    return &meter->counters;
}

uint32_t meter_count_open_flows(meter_t *meter)
{
    meter_flush(meter);
    return flow_table_count_flows(meter->table);
}
