#include "detect/detector.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <pthread.h>

#include "detect/exemption.h"
#include "detect/flood.h"
#include "detect/login.h"
#include "detect/scan.h"

enum {
    MAX_ACTIVE_EVENTS = 4096, /* Beyond it, the event that has been idle longest is closed. */
    /* A suspected scan is confirmed at the next flush, which for capture files is at their end. Before that,
     * a conclusive one waits for a number of records, and a tentative one for longer than the default active
     * timeout, so that every flow that was open has a record. */
    CONFIRMATION_RECORDS = 2048,
    CONFIRMATION_DELAY_S = 360,
    MAX_PENDING_SCANS = 4096,
    PREFETCH_GROUP_SIZE = 8, /* Records. */
    LINK_HISTORY_FLOWS = 4096,
    MIN_TWO_WAY_RATIO = 4,
};

typedef struct {
    event_t event;
    bool has_changed;
} active_event_t;

typedef struct {
    scan_suspicion_t suspicion;
    flow_t flow;
    contact_t contact; /* It points into `flow`. */
    int64_t row_id;
    int64_t due; /* A value of record_count if the suspicion is conclusive, and otherwise a packet time. */
} pending_scan_t;

struct detector {
    record_sink_t labelling_sink, observing_sink;
    detector_options_t options;
    pthread_mutex_t lock; /* Protects the rest, and options.last_event_id. */
    tracker_table_t *trackers;
    GHashTable *events[EVENT_KIND_COUNT]; /* From the event's key address to its active_event_t. */
    size_t event_count;
    bool has_new_finding;
    int64_t record_count;
    GQueue conclusive_scans, tentative_scans; /* Of pending_scan_t, oldest first. */
    unsigned two_way_flows, one_way_sessions; /* Of about the last LINK_HISTORY_FLOWS. */
};

static guint hash_address(gconstpointer address)
{
    return (guint)tracker_hash_bytes(address, sizeof(addr_t));
}

static gboolean are_addresses_equal(gconstpointer a, gconstpointer b)
{
    return addr_compare(a, b) == 0;
}

static active_event_t *find_event(const detector_t *detector, event_kind_t kind, const contact_t *contact)
{
    GHashTable *events = detector->events[kind];
    return g_hash_table_size(events) ? g_hash_table_lookup(events, event_get_key_address(kind, contact))
                                     : nullptr;
}

static active_event_t *find_matching_event(const detector_t *detector, const contact_t *contact)
{
    for (event_kind_t kind = 0; detector->event_count > 0 && kind < EVENT_KIND_COUNT; kind++) {
        active_event_t *active = find_event(detector, kind, contact);
        if (active && event_matches(&active->event, contact))
            return active;
    }
    return nullptr;
}

static void report_changed_events(detector_t *detector)
{
    g_autoptr(GArray) changed = g_array_new(false, false, sizeof(event_t));
    for (event_kind_t kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        GHashTableIter iterator;
        g_hash_table_iter_init(&iterator, detector->events[kind]);
        for (active_event_t *active; g_hash_table_iter_next(&iterator, nullptr, (gpointer *)&active);) {
            if (active->has_changed)
                g_array_append_val(changed, active->event);
            active->has_changed = active->event.needs_backfill = false;
        }
    }
    if (changed->len > 0)
        detector->options.on_events(detector->options.context, (const event_t *)changed->data, changed->len);
    detector->has_new_finding = false;
}

static addr_t *get_key_address(event_summary_t *summary)
{
    return summary->kind == EVENT_FLOOD ? &summary->server : &summary->client;
}

static void close_event(detector_t *detector, active_event_t *active)
{
    if (active->has_changed)
        detector->options.on_events(detector->options.context, &active->event, 1);
    g_hash_table_remove(detector->events[active->event.summary.kind],
                        get_key_address(&active->event.summary));
    detector->event_count--;
}

static active_event_t *find_idlest_event(const detector_t *detector)
{
    active_event_t *idlest = nullptr;
    for (event_kind_t kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        GHashTableIter iterator;
        g_hash_table_iter_init(&iterator, detector->events[kind]);
        for (active_event_t *active; g_hash_table_iter_next(&iterator, nullptr, (gpointer *)&active);)
            if (!idlest || active->event.summary.last_ns < idlest->event.summary.last_ns)
                idlest = active;
    }
    return idlest;
}

static active_event_t *raise_event(detector_t *detector, event_kind_t kind, const contact_t *contact,
                                   const finding_t *finding)
{
    active_event_t *idlest =
        detector->event_count == MAX_ACTIVE_EVENTS ? find_idlest_event(detector) : nullptr;
    if (idlest)
        close_event(detector, idlest);
    active_event_t *active = g_new0(active_event_t, 1);
    event_summary_t *summary = &active->event.summary;
    *summary = (event_summary_t){ .id = ++detector->options.last_event_id,
                                  .kind = kind,
                                  .first_ns = finding->start_ns,
                                  .has_client = true,
                                  .has_server = true,
                                  .has_port = contact->flow->proto == IPPROTO_TCP ||
                                              contact->flow->proto == IPPROTO_UDP,
                                  .has_proto = true,
                                  .client = *contact->source,
                                  .server = *contact->target,
                                  .port = contact->target_port,
                                  .proto = contact->flow->proto };
    memcpy(summary->evidence, finding->evidence, sizeof(summary->evidence));
    g_hash_table_insert(detector->events[kind], get_key_address(summary), active);
    detector->event_count++;
    return active;
}

static void extend_event(active_event_t *active, const contact_t *contact)
{
    event_summary_t *summary = &active->event.summary;
    summary->first_ns = MIN(summary->first_ns, contact->flow->first_ns);
    summary->last_ns = MAX(summary->last_ns, contact->flow->last_ns);
}

/* A finding joins the source's or victim's current event, so that a scan of many hosts and ports is one
 * event. */
static void add_finding(detector_t *detector, event_kind_t kind, int64_t row_id, const contact_t *contact,
                        const finding_t *finding)
{
    active_event_t *active = find_event(detector, kind, contact);
    int64_t margin_ns = event_get_margin_ns(kind);
    if (active && (finding->start_ns > active->event.summary.last_ns + margin_ns ||
                   contact->flow->last_ns < active->event.summary.first_ns - margin_ns))
        close_event(detector, g_steal_pointer(&active));
    active = active ?: raise_event(detector, kind, contact, finding);

    event_t *event = &active->event;
    event->scope_count = MIN(event->scope_count + 1, EVENT_MAX_SCOPES);
    event->scopes[event->scope_count - 1] = finding->scope;
    event->last_row_id = MAX(event->last_row_id, row_id);
    event_summary_t *summary = &event->summary;
    summary->first_ns = MIN(summary->first_ns, finding->start_ns);
    summary->has_port &= finding->scope.has_port;
    summary->has_server &= kind != EVENT_SCAN || !finding->scope.has_port;
    summary->has_client &= !finding->has_many_sources;
    event_merge_contact(summary, contact);
    extend_event(active, contact);
    event->needs_backfill = active->has_changed = detector->has_new_finding = true;
}

/* On a port that mirrors one direction, no datagram is ever answered. */
static bool are_replies_visible(const detector_t *detector)
{
    return detector->two_way_flows > MIN_TWO_WAY_RATIO * detector->one_way_sessions;
}

/* A closed UDP port answers with an ICMP error, which is a flow of its own. If the capture has one that was
 * sent to the source, it shows both directions of that host's traffic. */
static bool are_replies_to_source_visible(const detector_t *detector, const contact_t *contact)
{
    tracker_key_t key = { *contact->source, .kind = TRACK_UNREACHABLE };
    return are_replies_visible(detector) ||
           (detector->one_way_sessions == 0 && tracker_table_get(detector->trackers, &key, contact, false));
}

static void observe_icmp_error(detector_t *detector, const contact_t *contact)
{
    const flow_t *flow = contact->flow;
    if ((flow->proto == IPPROTO_ICMP && flow->port[SIDE_CLIENT] == ICMP_DEST_UNREACH) ||
        (flow->proto == IPPROTO_ICMPV6 && flow->port[SIDE_CLIENT] == ICMP6_DST_UNREACH)) {
        tracker_key_t key = { *contact->target, .kind = TRACK_UNREACHABLE };
        tracker_add_evidence(tracker_table_get(detector->trackers, &key, contact, true), contact, 1);
    }
}

static void defer_scan(detector_t *detector, const flow_record_t *record, const contact_t *contact,
                       const scan_suspicion_t *suspicion)
{
    pending_scan_t *pending = g_new(pending_scan_t, 1);
    *pending = (pending_scan_t){ .suspicion = *suspicion,
                                 .flow = record->flow,
                                 .contact = *contact,
                                 .row_id = record->id,
                                 .due = suspicion->is_conclusive
                                            ? detector->record_count + CONFIRMATION_RECORDS
                                            : record->flow.last_ns + CONFIRMATION_DELAY_S * NS_PER_S };
    pending->contact.flow = &pending->flow;
    pending->contact.source = &pending->flow.addr[contact->source - record->flow.addr];
    pending->contact.target = &pending->flow.addr[contact->target - record->flow.addr];
    g_queue_push_tail(suspicion->is_conclusive ? &detector->conclusive_scans : &detector->tentative_scans,
                      pending);
}

/* Whether a flood or a scan that was raised after the suspicion has the flows that the suspicion would label.
 */
static bool is_within_event(const detector_t *detector, const pending_scan_t *pending)
{
    const active_event_t *active = find_matching_event(detector, &pending->contact);
    return active && event_covers_scope(&active->event, &pending->suspicion.finding.scope);
}

/** Confirms the scans of `queue` that are due at `now`, and those beyond MAX_PENDING_SCANS. */
static void confirm_scans(detector_t *detector, GQueue *queue, int64_t now)
{
    for (pending_scan_t *pending; (pending = g_queue_peek_head(queue)) &&
                                  (pending->due <= now || queue->length > MAX_PENDING_SCANS);) {
        const contact_t *contact = &pending->contact;
        if (scan_confirm(detector->trackers, &pending->suspicion, contact,
                         are_replies_to_source_visible(detector, contact)) &&
            !is_within_event(detector, pending))
            add_finding(detector, EVENT_SCAN, pending->row_id, contact, &pending->suspicion.finding);
        g_free(g_queue_pop_head(queue));
    }
}

static void observe_link(detector_t *detector, const flow_t *flow)
{
    bool is_two_way = flow->packets[SIDE_CLIENT] && flow->packets[SIDE_SERVER];
    detector->two_way_flows += is_two_way;
    detector->one_way_sessions += !is_two_way && flow->proto == IPPROTO_TCP &&
                                  !(flow->quality & FLOW_MID_STREAM) &&
                                  flow->payload_bytes[SIDE_CLIENT] + flow->payload_bytes[SIDE_SERVER] > 0;
    if (detector->two_way_flows + detector->one_way_sessions > LINK_HISTORY_FLOWS) {
        detector->two_way_flows /= 2;
        detector->one_way_sessions /= 2;
    }
}

/* Live, a flow has several records; each method counts one of them. */
static bool is_counted_record(event_kind_t kind, const flow_record_t *record, const contact_t *contact)
{
    return event_counts_final_record(kind, contact) ? record->flow.end_reason != FLOW_OPEN
                                                    : !record->is_update;
}

static void update_event(detector_t *detector, active_event_t *active, const flow_record_t *record,
                         const contact_t *contact)
{
    event_t *event = &active->event;
    if (!is_counted_record(event->summary.kind, record, contact))
        return;
    /* A record of the batch that raised the event was stored without its label; the backfill counts that one.
     */
    event->summary.flow_count += record->label_source == LABEL_SOURCE_DETECTOR;
    event->last_row_id = MAX(event->last_row_id, record->id);
    event_merge_contact(&event->summary, contact);
    /* Otherwise the victim's ordinary failed connections would keep a flood open for ever. */
    if (event->summary.kind != EVENT_FLOOD ||
        flood_observe(detector->trackers, contact, true, nullptr) != FLOOD_LEVEL_NONE)
        extend_event(active, contact);
    active->has_changed = true;
}

static void observe_record(detector_t *detector, const flow_record_t *record, const contact_t *contact)
{
    tracker_table_t *trackers = detector->trackers;
    if (!record->is_update)
        observe_link(detector, &record->flow);
    exemption_observe(trackers, contact, record->application);
    if (contact->outcome == CONTACT_IGNORED) {
        observe_icmp_error(detector, contact);
        return;
    }
    if (record->label_source == LABEL_SOURCE_RULE)
        return;
    active_event_t *active = find_matching_event(detector, contact);
    if (active) {
        update_event(detector, active, record, contact);
        return;
    }
    finding_t finding;
    scan_suspicion_t suspicion;
    if (flood_is_candidate(contact) && is_counted_record(EVENT_FLOOD, record, contact) &&
        flood_observe(trackers, contact, are_replies_visible(detector), &finding) == FLOOD_LEVEL_DETECTED)
        add_finding(detector, EVENT_FLOOD, record->id, contact, &finding);
    else if (contact->is_first && scan_observe(trackers, contact, are_replies_visible(detector), &suspicion))
        defer_scan(detector, record, contact, &suspicion);
    else if (contact->outcome == CONTACT_SESSION && is_counted_record(EVENT_BRUTE_FORCE, record, contact) &&
             login_observe(trackers, contact, record->predicted_class, &finding))
        add_finding(detector, EVENT_BRUTE_FORCE, record->id, contact, &finding);
}

static bool may_be_first_contact(const flow_record_t *record, const contact_t *contact)
{
    return contact->outcome != CONTACT_IGNORED && contact->outcome != CONTACT_UNSOLICITED_SYN_ACK &&
           !record->is_update && !record->first_row_id && record->label_source != LABEL_SOURCE_RULE;
}

/* Each pass prefetches what the next one accesses. `count` is at most PREFETCH_GROUP_SIZE. */
static void observe_group(detector_t *detector, const flow_record_t *records, size_t count)
{
    contact_t contacts[PREFETCH_GROUP_SIZE];
    uint64_t hashes[PREFETCH_GROUP_SIZE];
    for (size_t i = 0; i < count; i++) {
        contacts[i] = contact_from_flow(&records[i].flow);
        hashes[i] = tracker_hash_contact(&contacts[i], contacts[i].target_port);
        tracker_table_prefetch_contact(detector->trackers, hashes[i]);
    }
    for (size_t i = 0; i < count; i++) {
        contact_t *contact = &contacts[i];
        contact->is_first = may_be_first_contact(&records[i], contact) &&
                            tracker_table_add_contact(detector->trackers, contact, hashes[i]);
        if (contact->is_first)
            scan_prefetch(detector->trackers, contact);
    }
    for (size_t i = 0; i < count; i++)
        observe_record(detector, &records[i], &contacts[i]);
}

static void label_records(const detector_t *detector, flow_record_t *records, size_t count)
{
    for (size_t i = 0; detector->event_count > 0 && i < count; i++) {
        contact_t contact = contact_from_flow(&records[i].flow);
        if (find_matching_event(detector, &contact))
            record_set_base_label(&records[i], CLASS_ATTACK, LABEL_SOURCE_DETECTOR);
    }
}

static int label_batch(record_sink_t *sink, flow_record_t *records, size_t count)
{
    detector_t *detector = (detector_t *)sink;
    pthread_mutex_lock(&detector->lock);
    label_records(detector, records, count);
    pthread_mutex_unlock(&detector->lock);
    return NTC_OK;
}

static int observe_batch(record_sink_t *sink, flow_record_t *records, size_t count)
{
    detector_t *detector = (detector_t *)((char *)sink - offsetof(detector_t, observing_sink));
    pthread_mutex_lock(&detector->lock);
    for (size_t i = 0; i < count; i += PREFETCH_GROUP_SIZE)
        observe_group(detector, records + i, MIN(count - i, PREFETCH_GROUP_SIZE));
    confirm_scans(detector, &detector->conclusive_scans, detector->record_count += (int64_t)count);
    if (count > 0)
        confirm_scans(detector, &detector->tentative_scans, records[count - 1].flow.last_ns);
    if (detector->has_new_finding) {
        label_records(detector, records, count); /* For the sinks that follow. */
        report_changed_events(detector);
    }
    pthread_mutex_unlock(&detector->lock);
    return NTC_OK;
}

detector_t *detector_new(const detector_options_t *options)
{
    detector_t *detector = g_new(detector_t, 1);
    *detector = (detector_t){
        { label_batch }, { observe_batch }, *options, PTHREAD_MUTEX_INITIALIZER, tracker_table_new()
    };
    for (event_kind_t kind = 0; kind < EVENT_KIND_COUNT; kind++)
        detector->events[kind] = g_hash_table_new_full(hash_address, are_addresses_equal, nullptr, g_free);
    return detector;
}

void detector_free(detector_t *detector)
{
    if (!detector)
        return;
    for (event_kind_t kind = 0; kind < EVENT_KIND_COUNT; kind++)
        g_hash_table_unref(detector->events[kind]);
    g_queue_clear_full(&detector->conclusive_scans, g_free);
    g_queue_clear_full(&detector->tentative_scans, g_free);
    tracker_table_free(detector->trackers);
    g_free(detector);
}

record_sink_t *detector_get_labelling_sink(detector_t *detector)
{
    return &detector->labelling_sink;
}

record_sink_t *detector_get_observing_sink(detector_t *detector)
{
    return &detector->observing_sink;
}

void detector_flush(detector_t *detector)
{
    pthread_mutex_lock(&detector->lock);
    confirm_scans(detector, &detector->conclusive_scans, INT64_MAX);
    confirm_scans(detector, &detector->tentative_scans, INT64_MAX);
    report_changed_events(detector);
    pthread_mutex_unlock(&detector->lock);
}
