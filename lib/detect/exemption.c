#include "detect/exemption.h"

#include <netinet/in.h>

#include "base/clock.h"

enum {
    /* Bits of a sketch, each about one distinct port. */
    MIN_PEER_PORTS = 8,
    MIN_EXCHANGE_PORTS = 3,
    MIN_FAILED_PORTS_WITHOUT_EXCHANGES = 22, /* A scan of so many ports is found as a vertical scan. */

    MAX_RETENTION_EVIDENCE = 20,
    FTP_PORT = 21,
    PORTMAPPER_PORT = 111,
    DCE_RPC_PORT = 135,
    FTPS_PORT = 990,
};

static bool is_control_session(const flow_t *flow, const char *application)
{
    uint16_t port = flow->port[SIDE_SERVER];
    return flow->proto == IPPROTO_TCP && flow->payload_bytes[SIDE_CLIENT] > 0 &&
           (port == FTP_PORT || port == FTPS_PORT || port == PORTMAPPER_PORT || port == DCE_RPC_PORT ||
            (application && strcmp(application, "FTP_CONTROL") == 0));
}

void exemption_observe(tracker_table_t *trackers, const contact_t *contact, const char *application)
{
    const flow_t *flow = contact->flow;
    tracker_key_t key;
    if (is_control_session(flow, application))
        key = (tracker_key_t){ flow->addr[SIDE_CLIENT], flow->addr[SIDE_SERVER],
                               .kind = TRACK_CONTROL_SESSION };
    else if (contact->is_first && contact->target_port == PORT_DNS && contact->outcome == CONTACT_ANSWERED)
        key = (tracker_key_t){ *contact->target, .kind = TRACK_DNS_SERVER };
    else
        return;
    tracker_t *tracker = tracker_table_get(trackers, &key, contact, true);
    if (key.kind == TRACK_CONTROL_SESSION)
        tracker->evidence = MAX_RETENTION_EVIDENCE;
    else
        tracker->evidence += tracker->evidence < MAX_RETENTION_EVIDENCE;
}

static peer_to_peer_level_t get_peer_to_peer_level(const tracker_t *tracker)
{
    auto peer = &tracker->peer;
    bool has_exchanges = __builtin_popcount(peer->exchange_port_bits) >= MIN_EXCHANGE_PORTS;
    if (sketch_count_bits(&peer->failed_ports) >=
        (has_exchanges ? MIN_PEER_PORTS : MIN_FAILED_PORTS_WITHOUT_EXCHANGES))
        return PEER_TO_PEER_LIKELY;
    return sketch_count_bits(&peer->high_ports) >= MIN_PEER_PORTS ? PEER_TO_PEER_POSSIBLE
                                                                  : PEER_TO_PEER_UNLIKELY;
}

/* Clears half of the ports each hour. Otherwise every host that stays active would collect enough of them. */
static void expire_ports(tracker_t *tracker, const contact_t *contact)
{
    auto peer = &tracker->peer;
    uint32_t hour = contact->flow->first_ns / (3600 * NS_PER_S);
    if (hour <= peer->hour)
        return;
    peer->hour = hour;
    peer->high_ports.words[hour % 2] = peer->failed_ports.words[hour % 2] = 0;
    peer->exchange_port_bits &= UINT32_C(0x55555555) << hour % 2;
}

peer_to_peer_level_t exemption_observe_peer(tracker_table_t *trackers, const contact_t *contact,
                                            bool is_high_port)
{
    bool has_failed = contact_has_failed(contact);
    if (!is_high_port && !has_failed)
        return PEER_TO_PEER_UNLIKELY;
    /* A forged source occurs once, and must not take a tracker. */
    if (!is_high_port &&
        tracker_table_add_contact(trackers, contact, tracker_hash_bytes(contact->source, sizeof(addr_t))))
        return PEER_TO_PEER_UNLIKELY;
    tracker_key_t key = { *contact->source, .kind = TRACK_PEER };
    tracker_t *tracker = tracker_table_get(trackers, &key, contact, true);
    tracker->evidence += tracker->evidence < MAX_RETENTION_EVIDENCE;
    expire_ports(tracker, contact);
    uint64_t port_hash = tracker_hash_bytes(&contact->target_port, sizeof(uint16_t));
    if (is_high_port)
        sketch_add(&tracker->peer.high_ports, port_hash);
    if (!has_failed) {
        if (contact->payload_bytes > 0)
            tracker->peer.exchange_port_bits |= UINT32_C(1) << port_hash % 32;
        return PEER_TO_PEER_UNLIKELY;
    }
    /* A scanner tries several ports of a host, so only the first failure for each host counts. */
    if (tracker_table_add_contact(trackers, contact, tracker_hash_contact(contact, 0)))
        sketch_add(&tracker->peer.failed_ports, port_hash);
    return get_peer_to_peer_level(tracker);
}

bool exemption_is_peer_to_peer(tracker_table_t *trackers, const contact_t *contact)
{
    tracker_key_t key = { *contact->source, .kind = TRACK_PEER };
    const tracker_t *tracker = tracker_table_get(trackers, &key, contact, false);
    return tracker && get_peer_to_peer_level(tracker) == PEER_TO_PEER_LIKELY;
}

bool exemption_is_dns_server(tracker_table_t *trackers, const contact_t *contact)
{
    return tracker_table_get(trackers, &(tracker_key_t){ *contact->source, .kind = TRACK_DNS_SERVER },
                             contact, false);
}

bool exemption_has_control_session(tracker_table_t *trackers, const contact_t *contact)
{
    /* In active FTP, the server opens the data connections. */
    tracker_key_t passive = { *contact->source, *contact->target, .kind = TRACK_CONTROL_SESSION },
                  active = { *contact->target, *contact->source, .kind = TRACK_CONTROL_SESSION };
    return tracker_table_get(trackers, &passive, contact, false) ||
           tracker_table_get(trackers, &active, contact, false);
}
