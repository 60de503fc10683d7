#include "flow/names/flow_namer.h"

#include <glib.h>

static const name_source_t name_sources[] = { [DISSECTOR_TLS] = NAME_SOURCE_TLS,
                                              [DISSECTOR_QUIC] = NAME_SOURCE_QUIC,
                                              [DISSECTOR_HTTP] = NAME_SOURCE_HTTP };

/* A name replaces one of lower rank only. So the first request names a flow, and an SNI replaces the target
 * of CONNECT. */
static const int source_ranks[] = { [NAME_SOURCE_NONE] = 0,
                                    [NAME_SOURCE_DNS] = 1,
                                    [NAME_SOURCE_HTTP] = 2,
                                    [NAME_SOURCE_TLS] = 3,
                                    [NAME_SOURCE_QUIC] = 3 };

void flow_namer_init(flow_namer_t *namer, dns_cache_t *shared_cache, counters_t *counters)
{
    *namer = (flow_namer_t){ shared_cache ?: dns_cache_new(DNS_CACHE_MAX_MEMORY), shared_cache, counters };
}

void flow_namer_clear(flow_namer_t *namer)
{
    if (!namer->is_cache_shared)
        dns_cache_free(namer->dns_cache);
}

/* `flow` takes ownership of `name`. */
static void set_name(flow_t *flow, char *name, name_source_t source)
{
    g_free((char *)flow->server_name);
    flow->server_name = name;
    flow->server_name_source = source;
}

void flow_namer_remove_name(flow_t *flow)
{
    if (flow->server_name)
        set_name(flow, nullptr, NAME_SOURCE_NONE);
}

/* Without a TCP handshake the roles are a guess from the ports, so either side may be the client. */
static bool may_be_from_client(const flow_entry_t *entry, const packet_key_t *key)
{
    return !entry->syn_sides || (entry->flow.port[SIDE_CLIENT] == key->port[PACKET_SRC] &&
                                 addr_compare(&entry->flow.addr[SIDE_CLIENT], &key->addr[PACKET_SRC]) == 0);
}

void flow_namer_prefetch_events(const flow_namer_t *namer, const packet_t *packet, const name_event_t *events)
{
    for (size_t i = 0; i < events->result.address_count; i++)
        dns_cache_prefetch(namer->dns_cache, &packet->key.addr[PACKET_DST],
                           &events->result.addresses[i].addr);
}

bool flow_namer_apply_events(flow_namer_t *namer, flow_entry_t *entry, const packet_t *packet,
                             const name_event_t *events)
{
    bool has_changed = false;
    for (const name_event_t *event = events; event; event = event->next) {
        const dissect_result_t *result = &event->result;
        if (result->status != DISSECT_FOUND) {
            namer->counters->invalid_names += result->status == DISSECT_INVALID_NAME;
            namer->counters->undecryptable_quic += result->status == DISSECT_UNDECRYPTABLE;
            namer->counters->reassembly_drops += result->status == DISSECT_TOO_LARGE;
        } else if (result->dissector == DISSECTOR_DNS) {
            namer->counters->dns_cache_drops += dns_cache_add_response(
                namer->dns_cache, &packet->key.addr[PACKET_DST], result, packet->summary.time_ns);
        } else if (source_ranks[name_sources[result->dissector]] >
                       source_ranks[entry->flow.server_name_source] &&
                   may_be_from_client(entry, &packet->key)) {
            set_name(&entry->flow, g_strdup(result->name), name_sources[result->dissector]);
            has_changed = true;
        }
    }
    return has_changed;
}

bool flow_namer_apply_dns(flow_namer_t *namer, flow_t *flow)
{
    if (source_ranks[flow->server_name_source] > source_ranks[NAME_SOURCE_DNS] ||
        flow->quality & FLOW_CONTINUED)
        return false;
    char *name = dns_cache_lookup(namer->dns_cache, &flow->addr[SIDE_CLIENT], &flow->addr[SIDE_SERVER],
                                  flow->first_ns);
    if (!name) /* An earlier result stays, because its entry may have been removed since. */
        return false;
    bool has_changed = g_strcmp0(name, flow->server_name) != 0;
    set_name(flow, name, NAME_SOURCE_DNS);
    return has_changed;
}
