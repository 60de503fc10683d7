/* Sets the server names of the flows in one table, from name events and the DNS cache. */
#pragma once

#include "flow/entry.h"
#include "flow/names/dns_cache.h"
#include "flow/names/name_event.h"

typedef struct {
    dns_cache_t *dns_cache;
    bool is_cache_shared; /* Other threads add to dns_cache; otherwise the namer owns it. */
    counters_t *counters;
} flow_namer_t;

/** shared_cache may be nullptr. The namer increments the caller's `counters`. */
void flow_namer_init(flow_namer_t *namer, dns_cache_t *shared_cache, counters_t *counters);
void flow_namer_clear(flow_namer_t *namer);

/** Starts to load what flow_namer_apply_events will access. */
void flow_namer_prefetch_events(const flow_namer_t *namer, const packet_t *packet,
                                const name_event_t *events);

/** Applies the `events` of `packet`, which has been added to `entry`. Returns true if the name changed. */
bool flow_namer_apply_events(flow_namer_t *namer, flow_entry_t *entry, const packet_t *packet,
                             const name_event_t *events);

/** Names the flow by the DNS response that its client had when it began, unless the flow has a name of its
 * own or is a continuation. Returns true if the name changed. */
bool flow_namer_apply_dns(flow_namer_t *namer, flow_t *flow);

/** True if another thread may still add the DNS response that names `flow`. */
static inline bool flow_namer_is_provisional(const flow_namer_t *namer, const flow_t *flow)
{
    return namer->is_cache_shared && !(flow->quality & FLOW_CONTINUED) &&
           (flow->server_name_source == NAME_SOURCE_NONE || flow->server_name_source == NAME_SOURCE_DNS);
}

/** Frees the name of `flow`. */
void flow_namer_remove_name(flow_t *flow);
