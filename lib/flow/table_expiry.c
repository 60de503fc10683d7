/* How flows leave the table: timeouts, eviction and the end of input, and the events that report them. */
#include "base/keyed_sort.h"
#include "flow/table_state.h"

static constexpr int64_t REPORT_DELAY_NS = 2 * NS_PER_S;
static constexpr int64_t ALIGNMENT_NS = 1 << 30; /* A multiple of the tick of the timer wheel. */

enum {
    /* Established flows are evicted last, but max_flows / UNESTABLISHED_RESERVE_DIVISOR entries are reserved
     * for other flows, so that a new flow survives until its reply arrives. */
    UNESTABLISHED_RESERVE_DIVISOR = 64,
    MAX_DORMANT_FLOWS = 100000,
    MIN_UDP_SESSION_PACKETS = 3, /* In each direction; more than a pair of DNS queries. */
    MIN_ALIGNED_FLOWS = 2000,
    MAX_ALIGNED_FLOWS = 200000,
    MIN_SORTED_FLOWS = 10000,
    PREFETCH_GROUP_SIZE = 16, /* Flows. */
};

/* A transaction that changes stored rows writes many scattered pages and all totals, however few rows it has.
 * So on a busy link the timers that cause such changes expire together, about once a second. With too many
 * flows, such a burst would hold up the capture. */
static bool are_timers_aligned(const flow_table_t *table)
{
    uint32_t flow_count = flow_table_count_flows(table);
    return table->options.report_open_flows && flow_count >= MIN_ALIGNED_FLOWS &&
           flow_count <= MAX_ALIGNED_FLOWS;
}

static int64_t align_deadline(int64_t deadline_ns)
{
    return (deadline_ns + ALIGNMENT_NS - 1) / ALIGNMENT_NS * ALIGNMENT_NS;
}

void table_schedule_report(flow_table_t *table, flow_entry_t *entry)
{
    int64_t now_ns = table->clock.now_ns, deadline_ns = now_ns + REPORT_DELAY_NS;
    if (entry->was_reported && are_timers_aligned(table))
        deadline_ns = align_deadline(deadline_ns - ALIGNMENT_NS / 2);
    timer_wheel_schedule(&table->report_timers, get_slot(table, entry), now_ns, deadline_ns);
}

void table_schedule_expiry(flow_table_t *table, flow_entry_t *entry)
{
    uint32_t slot = get_slot(table, entry);
    int64_t now_ns = table->clock.now_ns,
            remaining_ns = get_idle_timeout(table, entry) - (now_ns - entry->last_activity_ns);
    timer_wheel_cancel(&table->expiry_timers[entry->in_established_queue], slot);
    entry->in_established_queue = is_established_and_open(entry);
    entry->active_since_scheduled = false;
    /* Timer order is also eviction order. max_delay_ns orders unestablished flows by age, regardless of
     * their protocol's timeout. */
    int64_t max_delay_ns =
        entry->in_established_queue ? 3600 * NS_PER_S : MIN(table->options.settings.idle_ns, 60 * NS_PER_S);
    int64_t deadline_ns = now_ns + MIN(remaining_ns, max_delay_ns);
    timer_wheel_schedule(&table->expiry_timers[entry->in_established_queue], slot, now_ns,
                         are_timers_aligned(table) ? align_deadline(deadline_ns) : deadline_ns);
}

bool table_look_up_dns_name(flow_table_t *table, flow_entry_t *entry)
{
    return flow_settings_has_server_names(&table->options.settings) &&
           flow_namer_apply_dns(&table->namer, &entry->flow);
}

void table_emit_flow_event(flow_table_t *table, flow_entry_t *entry, flow_end_reason_t end_reason)
{
    uint32_t slot = get_slot(table, entry);
    entry->flow.end_reason = end_reason;
    flow_entry_update_quality(entry);
    bool is_name_provisional = flow_namer_is_provisional(&table->namer, &entry->flow);
    if (is_name_provisional)
        table_look_up_dns_name(table, entry);
    bool may_continue = end_reason == FLOW_OPEN || end_reason == FLOW_END_ACTIVE || entry->is_dormant;
    table->options.on_flow_event(table->options.context,
                                 &(flow_event_t){ .flow = &entry->flow,
                                                  .source_index = entry->source_index,
                                                  .slot = slot,
                                                  .was_reported = entry->was_reported,
                                                  .window_changed = entry->window_changed,
                                                  .may_continue = may_continue,
                                                  .inherits_prediction = entry->has_earlier_payload,
                                                  .timeline = entry->timeline });
    timer_wheel_cancel(&table->report_timers, slot);
    /* The first event may precede the DNS response on another thread, so the lookup is repeated later. */
    if (is_name_provisional && end_reason == FLOW_OPEN && !entry->was_reported)
        table_schedule_report(table, entry);
    entry->was_reported = true;
    entry->has_unreported_packets = entry->window_changed = entry->is_steady = false;
    if (end_reason == FLOW_OPEN)
        return;

    counters_t *counters = table->counters;
    bool is_one_way = entry->flow.quality & FLOW_ONE_WAY,
         is_established_tcp = entry->flow.proto == IPPROTO_TCP && is_established(entry);
    counters->flows++;
    counters->one_way_flows += is_one_way;
    counters->evicted_flows += end_reason == FLOW_END_EVICTED;
    counters->tcp_flows += is_established_tcp;
    counters->one_way_tcp_flows += is_established_tcp && is_one_way;
}

void table_unlink_dormant_entry(flow_table_t *table, flow_entry_t *entry)
{
    uint32_t older = entry->dormant_links.older, newer = entry->dormant_links.newer;
    *(older == HASH_INDEX_NONE ? &table->oldest_dormant_slot
                               : &get_entry(table, older)->dormant_links.newer) = newer;
    *(newer == HASH_INDEX_NONE ? &table->newest_dormant_slot
                               : &get_entry(table, newer)->dormant_links.older) = older;
    table->dormant_count--;
    entry->is_dormant = false;
}

void table_remove_entry(flow_table_t *table, flow_entry_t *entry)
{
    uint32_t slot = get_slot(table, entry);
    if (entry->is_dormant)
        table_unlink_dormant_entry(table, entry);
    timer_wheel_cancel(&table->expiry_timers[entry->in_established_queue], slot);
    timer_wheel_cancel(&table->report_timers, slot);
    if (table->index.count > 0) /* flow_table_end_all_flows has emptied it otherwise. */
        hash_index_remove(&table->index, entry->hash, slot);
    flow_entry_free_buffers(entry, &table->entry_context);
    flow_namer_remove_name(&entry->flow);
    entry->hash = 0;
    entry->is_steady = false;
    entry->source_index = table->first_free_slot;
    table->first_free_slot = slot;
}

void table_discard_copy(flow_table_t *table, flow_entry_t *entry)
{
    table->counters->in_flows -= count_packets(entry);
    table->counters->duplicates += count_packets(entry);
    table_remove_entry(table, entry);
}

void table_end_flow(flow_table_t *table, flow_entry_t *entry, flow_end_reason_t reason)
{
    if (is_unconfirmed_copy(entry)) {
        table_discard_copy(table, entry);
        return;
    }
    flow_end_reason_t close_reason = flow_entry_get_close_reason(entry);
    table_emit_flow_event(table, entry,
                          close_reason                ? close_reason
                          : has_expired(table, entry) ? FLOW_END_IDLE
                                                      : reason);
    table_remove_entry(table, entry);
}

/* True for an open TCP connection, and for a UDP flow that is more than a request and its response. */
static bool is_resumable(const flow_entry_t *entry)
{
    const flow_t *flow = &entry->flow;
    if (flow->proto == IPPROTO_UDP)
        return flow->quality & FLOW_CONTINUED ||
               MIN(flow->packets[SIDE_CLIENT], flow->packets[SIDE_SERVER]) >= MIN_UDP_SESSION_PACKETS;
    return flow->proto == IPPROTO_TCP && is_established_and_open(entry);
}

bool table_end_idle_flow(flow_table_t *table, flow_entry_t *entry)
{
    if (!is_resumable(entry) || is_unconfirmed_copy(entry)) {
        table_end_flow(table, entry, FLOW_END_IDLE);
        return false;
    }
    if (table->dormant_count == MAX_DORMANT_FLOWS)
        table_remove_entry(table, get_entry(table, table->oldest_dormant_slot));
    uint32_t slot = get_slot(table, entry);
    entry->is_dormant = true;
    table_emit_flow_event(table, entry, FLOW_END_IDLE);
    flow_entry_start_continuation(entry, &table->entry_context);
    timer_wheel_cancel(&table->expiry_timers[entry->in_established_queue], slot);

    bool is_list_empty = table->dormant_count++ == 0;
    entry->dormant_links.older = is_list_empty ? HASH_INDEX_NONE : table->newest_dormant_slot;
    entry->dormant_links.newer = HASH_INDEX_NONE;
    *(is_list_empty ? &table->oldest_dormant_slot
                    : &get_entry(table, table->newest_dormant_slot)->dormant_links.newer) = slot;
    table->newest_dormant_slot = slot;
    return true;
}

/* Returns the slots. Many flows are sorted by time, which lets the store append to its index instead of
 * rewriting all of it. */
static GArray *list_open_flows(const flow_table_t *table)
{
    GArray *flows = g_array_sized_new(false, false, sizeof(sort_entry_t), table->used_slot_count);
    for (uint32_t slot = 0; slot < table->used_slot_count; slot++)
        if (get_entry(table, slot)->hash != 0)
            g_array_append_val(flows, ((sort_entry_t){ get_entry(table, slot)->flow.last_ns, slot }));
    if (flows->len >= MIN_SORTED_FLOWS)
        sort_keyed_rows((void *)flows->data, flows->len);
    return flows;
}

void flow_table_end_all_flows(flow_table_t *table, flow_end_reason_t reason)
{
    /* Clearing these at once saves several cache misses for each flow. */
    hash_index_clear(&table->index);
    hash_index_init(&table->index);
    timer_wheel_clear(&table->expiry_timers[false]);
    timer_wheel_clear(&table->expiry_timers[true]);
    while (table->dormant_count > 0)
        table_remove_entry(table, get_entry(table, table->oldest_dormant_slot));
    g_autoptr(GArray) list = list_open_flows(table);
    const sort_entry_t *flows = (const void *)list->data;
    for (size_t start = 0; start < list->len; start += PREFETCH_GROUP_SIZE) {
        uint32_t slots[PREFETCH_GROUP_SIZE];
        size_t count = MIN(list->len - start, PREFETCH_GROUP_SIZE);
        for (size_t i = 0; i < count; i++)
            slots[i] = flows[start + i].row;
        table_prefetch_ending_flows(table, slots, count);
        for (size_t i = 0; i < count; i++) {
            table_prefetch_entry(table, flows[MIN(start + count + i, list->len - 1)].row);
            table_end_flow(table, get_entry(table, slots[i]), reason);
        }
    }
    table->used_slot_count = 0;
    table->first_free_slot = HASH_INDEX_NONE;
    table->clock = (packet_clock_t){};
    table->next_expiry_check_ns = 0;
}

static void expire_flow(flow_table_t *table, flow_entry_t *entry)
{
    if (has_expired(table, entry))
        table_end_idle_flow(table, entry);
    else
        table_schedule_expiry(table, entry);
}

static void report_flow(flow_table_t *table, flow_entry_t *entry)
{
    if (entry->has_unreported_packets || table_look_up_dns_name(table, entry))
        table_emit_flow_event(table, entry, FLOW_OPEN);
}

static bool pop_expired_timer(flow_table_t *table, timer_wheel_t *wheel, uint32_t *slot)
{
    *slot = timer_wheel_pop_expired(wheel, table->clock.now_ns);
    if (*slot == TIMER_WHEEL_NONE)
        return false;
    table_prefetch_entry(table, *slot);
    return true;
}

/* on_expiry must not remove any other flow that has a timer. */
static void run_expired_timers(flow_table_t *table, timer_wheel_t *wheel,
                               void (*on_expiry)(flow_table_t *table, flow_entry_t *entry))
{
    uint32_t slots[PREFETCH_GROUP_SIZE];
    size_t count = 0;
    while (count < PREFETCH_GROUP_SIZE && pop_expired_timer(table, wheel, &slots[count]))
        count++;
    /* The timers are a linked list, so those of the next group are popped one by one, between the flows. */
    for (size_t next_count; count > 0; count = next_count) {
        table_prefetch_ending_flows(table, slots, count);
        next_count = 0;
        for (size_t i = 0; i < count; i++) {
            on_expiry(table, get_entry(table, slots[i]));
            next_count += pop_expired_timer(table, wheel, &slots[next_count]);
        }
    }
}

[[gnu::noinline]] void table_expire_flows(flow_table_t *table)
{
    for (size_t i = 0; i < G_N_ELEMENTS(table->expiry_timers); i++)
        run_expired_timers(table, &table->expiry_timers[i], expire_flow);
    run_expired_timers(table, &table->report_timers, report_flow);
    table->next_expiry_check_ns = table->clock.now_ns + 10 * NS_PER_MS;
}

void table_evict_flow(flow_table_t *table)
{
    if (table->dormant_count > 0) {
        table_remove_entry(table, get_entry(table, table->oldest_dormant_slot));
        return;
    }
    bool is_within_reserve = table->expiry_timers[false].count <=
                             table->options.settings.max_flows / UNESTABLISHED_RESERVE_DIVISOR;
    timer_wheel_t *wheel = &table->expiry_timers[is_within_reserve && table->expiry_timers[true].count > 0];
    flow_entry_t *entry = get_entry(table, timer_wheel_pop_earliest(wheel));
    while (entry->active_since_scheduled) { /* Its timer is stale: the flow has had a packet since. */
        table_schedule_expiry(table, entry);
        entry = get_entry(table, timer_wheel_pop_earliest(wheel));
    }
    table_end_flow(table, entry, FLOW_END_EVICTED);
}
