/* Creates the flow table, and adds packets to their flows. */
#include "base/pages.h"
#include "flow/table_state.h"

/* The longest pause after which a packet continues its connection. UDP has no sequence numbers that would
 * reveal the reuse of a port. */
static constexpr int64_t TCP_DORMANT_TIMEOUT_NS = 24 * 3600 * NS_PER_S;
static constexpr int64_t UDP_DORMANT_TIMEOUT_NS = 3600 * NS_PER_S;

static size_t get_reserved_bytes(const flow_table_t *table)
{
    return table->options.settings.max_flows * sizeof(aligned_entry_t);
}

int flow_table_new(const meter_options_t *options, counters_t *counters, flow_table_t **out, ntc_error_t *err)
{
    flow_table_t *table = g_new(flow_table_t, 1);
    *table = (flow_table_t){ .options = *options, .counters = counters, .first_free_slot = HASH_INDEX_NONE };
    table->entries = pages_try_allocate(get_reserved_bytes(table));
    if (!table->entries) {
        int ret = ntc_fail_errno(err, "cannot reserve memory for %u flows (lower flow.max_flows)",
                                 options->settings.max_flows);
        g_free(table);
        return ret;
    }
    hash_index_init(&table->index);
    flow_namer_init(&table->namer, options->dns_cache, counters);
    flow_table_configure(table, &options->settings, options->window);
    *out = table;
    return NTC_OK;
}

void flow_table_free(flow_table_t *table)
{
    if (!table)
        return;
    for (uint32_t slot = 0; table->index.count > 0 && slot < table->used_slot_count; slot++) {
        flow_entry_free_buffers(get_entry(table, slot), &table->entry_context);
        flow_namer_remove_name(&get_entry(table, slot)->flow);
    }
    window_pool_clear(&table->entry_context.window_pool);
    flow_namer_clear(&table->namer);
    pages_free(table->entries, get_reserved_bytes(table));
    hash_index_clear(&table->index);
    timer_wheel_clear(&table->expiry_timers[false]);
    timer_wheel_clear(&table->expiry_timers[true]);
    timer_wheel_clear(&table->report_timers);
    g_free(table);
}

void flow_table_configure(flow_table_t *table, const flow_settings_t *settings, flow_window_t window)
{
    flow_settings_t old_settings = table->options.settings;
    table->options.settings = *settings;
    table->options.settings.max_flows = old_settings.max_flows;
    table->entry_context.window = window;
    table->entry_context.payload_bytes = settings->payload_bytes;

    if (settings->idle_ns < old_settings.idle_ns || settings->tcp_idle_ns < old_settings.tcp_idle_ns ||
        settings->linger_ns < old_settings.linger_ns)
        for (uint32_t slot = 0; slot < table->used_slot_count; slot++)
            if (get_entry(table, slot)->hash != 0 && !get_entry(table, slot)->is_dormant)
                table_schedule_expiry(table, get_entry(table, slot));
}

static flow_entry_t *allocate_entry(flow_table_t *table)
{
    if (table->index.count == table->options.settings.max_flows)
        table_evict_flow(table);
    if (table->first_free_slot == HASH_INDEX_NONE)
        return get_entry(table, table->used_slot_count++);
    flow_entry_t *entry = get_entry(table, table->first_free_slot);
    table->first_free_slot = entry->source_index;
    return entry;
}

static void start_record(flow_table_t *table, flow_entry_t *entry)
{
    entry->started_ns = table->clock.now_ns;
    entry->source_index = table->source_index;
}

static flow_entry_t *start_flow(flow_table_t *table, const preprocessed_packet_t *preprocessed,
                                lookup_result_t *found)
{
    flow_entry_t *entry = allocate_entry(table);
    found->side = flow_entry_init(entry, &preprocessed->packet, preprocessed->key_extension);
    network_match_add_packet(entry, found->side, &preprocessed->packet);
    entry->networks.is_suspected_copy = found->match == NETWORK_MATCH_SUSPECTED_COPY;
    table->has_overflow_entries |= found->sibling_count > MAX_SIBLINGS;
    entry->hash =
        found->sibling_count > MAX_SIBLINGS ? table_get_overflow_hash(preprocessed) : preprocessed->hash;
    start_record(table, entry);
    hash_index_insert(&table->index, entry->hash, get_slot(table, entry));
    return entry;
}

/* Starts the next record of a dormant entry, or removes the entry and returns false if the packet belongs to
 * a new connection. */
static bool resume_flow(flow_table_t *table, flow_entry_t *entry, side_t side,
                        const preprocessed_packet_t *preprocessed)
{
    bool is_tcp = entry->flow.proto == IPPROTO_TCP;
    int64_t pause_ns = table->clock.now_ns - entry->last_activity_ns;
    /* In UDP, a name event is a new QUIC handshake or a DNS response. */
    if (pause_ns > (is_tcp ? TCP_DORMANT_TIMEOUT_NS : UDP_DORMANT_TIMEOUT_NS) ||
        (!is_tcp && preprocessed->name_events) ||
        !flow_entry_is_resumed_by(entry, side, &preprocessed->packet.summary)) {
        table_remove_entry(table, entry);
        return false;
    }
    table_unlink_dormant_entry(table, entry);
    start_record(table, entry);
    entry->last_activity_ns = table->clock.now_ns;
    table_schedule_expiry(table, entry);
    return true;
}

/* Applies the idle timeout and detects the reuse of ports. Returns false if `entry` was removed. */
static bool continue_flow(flow_table_t *table, flow_entry_t *entry, side_t side,
                          const preprocessed_packet_t *preprocessed)
{
    if (G_UNLIKELY(entry->is_dormant || has_expired(table, entry)))
        return (entry->is_dormant || table_end_idle_flow(table, entry)) &&
               resume_flow(table, entry, side, preprocessed);
    if (!flow_entry_is_superseded(entry, side, &preprocessed->packet.summary))
        return true;
    table_end_flow(table, entry, FLOW_END_REUSED);
    return false;
}

static int64_t get_active_overdue_ns(const flow_table_t *table, const flow_entry_t *entry)
{
    return table->clock.now_ns - entry->started_ns - table->options.settings.active_ns;
}

/* The flow is split by the first packet after the active timeout, so no continuation is empty. A closed
 * connection has a grace period of linger_ns, so that its last packets do not form a separate record. */
static void apply_active_timeout(flow_table_t *table, flow_entry_t *entry)
{
    int64_t overdue_ns = get_active_overdue_ns(table, entry);
    if (G_LIKELY(overdue_ns < 0) ||
        (flow_entry_get_close_reason(entry) && overdue_ns < table->options.settings.linger_ns))
        return;
    table_emit_flow_event(table, entry, FLOW_END_ACTIVE);
    flow_entry_start_continuation(entry, &table->entry_context);
    start_record(table, entry);
}

/* Returns true if the flow's name changed. */
static bool update_name(flow_table_t *table, flow_entry_t *entry, const preprocessed_packet_t *preprocessed)
{
    bool has_changed = false;
    if (G_UNLIKELY(entry->needs_dns_lookup)) {
        entry->needs_dns_lookup = false;
        if (entry->flow.server_name_source == NAME_SOURCE_DNS) /* It is the name of the former server. */
            flow_namer_remove_name(&entry->flow);
        has_changed = table_look_up_dns_name(table, entry);
    }
    if (G_UNLIKELY(preprocessed->name_events))
        has_changed |=
            flow_namer_apply_events(&table->namer, entry, &preprocessed->packet, preprocessed->name_events);
    return has_changed;
}

static void report_open_flow(flow_table_t *table, flow_entry_t *entry, bool has_new_name)
{
    if (is_unconfirmed_copy(entry))
        return;
    if ((entry->window_full && entry->window_changed) || (has_new_name && entry->was_reported)) {
        table_emit_flow_event(table, entry, FLOW_OPEN);
    } else if (!entry->has_unreported_packets) {
        entry->has_unreported_packets = true;
        table_schedule_report(table, entry);
    }
}

static void count_packet(flow_table_t *table, flow_entry_t *entry, const packet_t *packet, unsigned quality)
{
    entry->last_activity_ns = table->clock.now_ns;
    entry->active_since_scheduled = true;
    table->counters->in_flows++;
    table->counters->tunnelled += packet->is_tunnelled;
    if (G_UNLIKELY(quality)) {
        table->counters->snapped += !!(quality & FLOW_TRUNCATED);
        table->counters->offloaded += !!(quality & FLOW_OFFLOADED);
    }
}

/* A flow is steady from the end of its window until it closes, except that each event needs a new report
 * timer. */
static bool is_steady(const flow_table_t *table, const flow_entry_t *entry)
{
    return !flow_entry_is_recording(entry) && entry->in_established_queue &&
           (entry->flow.proto != IPPROTO_TCP || entry->isn_sides == BOTH_SIDES) &&
           table->entry_context.window.max_packets < FLOW_WINDOW_MAX_PACKETS &&
           (!table->options.report_open_flows || entry->has_unreported_packets);
}

/* Most packets are in the middle of a steady flow. Returns false, without a change, for any other packet. */
static bool try_add_to_steady_flow(flow_table_t *table, flow_entry_t *entry,
                                   const preprocessed_packet_t *preprocessed)
{
    const packet_t *packet = &preprocessed->packet;
    side_t side;
    if (!entry->is_steady || packet->summary.tcp_flags & (TH_SYN | TH_FIN | TH_RST) ||
        preprocessed->dedup_status != DEDUP_UNIQUE || preprocessed->name_events ||
        !has_packet_endpoints(entry, preprocessed, &side) || !network_match_is_exact(entry, side, packet) ||
        has_expired(table, entry) || get_active_overdue_ns(table, entry) >= 0)
        return false;
    count_packet(table, entry, packet, flow_entry_count_packet(entry, side, packet, &table->entry_context));
    return true;
}

[[gnu::noinline]] static bool find_flow_and_add_packet(flow_table_t *table,
                                                       const preprocessed_packet_t *preprocessed)
{
    const packet_t *packet = &preprocessed->packet;
    lookup_result_t found = table_find_entry(table, preprocessed);
    bool has_flow = found.match >= NETWORK_MATCH_REVERSE;
    if (has_flow && found.match != NETWORK_MATCH_EXACT)
        network_match_add_packet(found.entry, found.side, packet);
    if (has_flow && table_check_duplicate(table, preprocessed, &found)) {
        found.entry->is_mirrored = true;
        table->counters->duplicates++;
        return false;
    }
    flow_entry_t *entry = found.entry;
    bool is_new_flow = !has_flow || !continue_flow(table, entry, found.side, preprocessed);
    if (is_new_flow)
        entry = start_flow(table, preprocessed, &found);
    else
        apply_active_timeout(table, entry);
    flow_end_reason_t previous_close_reason = flow_entry_get_close_reason(entry);
    unsigned quality = flow_entry_add_packet(entry, found.side, packet, &table->entry_context);
    bool has_new_name = update_name(table, entry, preprocessed);
    count_packet(table, entry, packet, quality);
    if (is_new_flow || entry->in_established_queue != is_established_and_open(entry) ||
        previous_close_reason != flow_entry_get_close_reason(entry))
        table_schedule_expiry(table, entry);
    if (is_new_flow && table->options.on_flow_opened)
        table->options.on_flow_opened(
            table->options.context,
            &(flow_event_t){ &entry->flow, entry->source_index, get_slot(table, entry) });
    if (table->options.report_open_flows)
        report_open_flow(table, entry, has_new_name);
    entry->is_steady = is_steady(table, entry);
    return true;
}

bool flow_table_add_packet(flow_table_t *table, const preprocessed_packet_t *preprocessed, uint32_t slot_hint)
{
    flow_table_advance_clock(table, preprocessed->packet.summary.time_ns);
    return (slot_hint != HASH_INDEX_NONE &&
            try_add_to_steady_flow(table, get_entry(table, slot_hint), preprocessed)) ||
           find_flow_and_add_packet(table, preprocessed);
}

void flow_table_advance_clock(flow_table_t *table, int64_t time_ns)
{
    if (G_UNLIKELY(table->is_clock_paused))
        return;
    packet_clock_advance(&table->clock, time_ns);
    if (table->clock.now_ns >= table->next_expiry_check_ns)
        table_expire_flows(table);
}

void flow_table_pause_clock(flow_table_t *table, bool is_paused)
{
    table->is_clock_paused = is_paused;
}

void flow_table_set_source(flow_table_t *table, uint32_t source_index)
{
    table->source_index = source_index;
}

int64_t flow_table_get_packet_time(const flow_table_t *table)
{
    return packet_clock_get_packet_time(&table->clock);
}

uint32_t flow_table_count_flows(const flow_table_t *table)
{
    return table->index.count - table->dormant_count;
}
