#include "detect/scan.h"

#include <glib.h>
#include <netinet/in.h>
#include <stdio.h>

#include "detect/exemption.h"
#include "detect/login.h"

/* A first contact succeeds with probability 0.8 for a benign source and 0.2 for a scanner. So the
 * log-likelihood ratio moves by ln 4 either way, and the walk counts in those steps. */
enum {
    WALK_THRESHOLD = 10, /* A likelihood ratio of 4^10, about a million. */
    WALK_FLOOR = -1000,  /* Limits the credit that earlier successes give. */
    MIN_FAILURES = 20,
    MIN_DISTINCT_TARGETS =
        14, /* As the sketch estimates them; guards against evictions from the contact filter. */

    CONCLUSIVE_FAILURES = 512,
    CONCLUSIVE_LOW_PORTS = 3, /* FTP and RPC negotiate only high ports. */
    MIN_BLOCK_SIDE = 3,       /* Hosts, and ports, of a block scan. */

    MAX_PROBE_PACKETS = 8,
    MAX_PROBE_PAYLOAD = 512, /* Excludes QUIC Initial packets that a firewall drops. */
    MIN_STUN_PAYLOAD = 20,
    FIRST_HIGH_PORT = 1024,
    NTP_REQUEST_SIZE = 48,
    NTP_PORT = 123,
    DELIVERY_OPTIMIZATION_PORT = 7680, /* Windows looks for update peers in its network. */
    TRACEROUTE_MAX_FIRST_TTL = 3,      /* The later probes of TCP and ICMP are not first contacts. */
    TRACEROUTE_MAX_TTL = 30,
    TRACEROUTE_FIRST_PORT = 33434,
    TRACEROUTE_LAST_PORT = 33434 + 255,
};

enum {
    SUSPICION_NONE,
    SUSPICION_TENTATIVE,
    SUSPICION_CONCLUSIVE
};

static bool is_probe(const contact_t *contact)
{
    if (contact->flow->proto == IPPROTO_TCP)
        return contact->outcome != CONTACT_SESSION && contact->outcome != CONTACT_UNSOLICITED_SYN_ACK;
    return contact->packets <= MAX_PROBE_PACKETS && contact_get_mean_payload(contact) <= MAX_PROBE_PAYLOAD;
}

static bool is_traceroute(const contact_t *contact)
{
    uint16_t port = contact->target_port;
    if (contact->flow->proto != IPPROTO_UDP)
        return contact->ttl <= TRACEROUTE_MAX_FIRST_TTL;
    return contact->ttl <= TRACEROUTE_MAX_TTL ||
           (port >= TRACEROUTE_FIRST_PORT && port <= TRACEROUTE_LAST_PORT);
}

static bool is_login_port(const contact_t *contact)
{
    return contact->flow->proto == IPPROTO_TCP && login_is_service_port(contact->target_port);
}

/* Whether the target port may be one that a peer chose or a protocol negotiated. */
static bool is_high_port(const contact_t *contact)
{
    return contact->target_port >= FIRST_HIGH_PORT && !contact->is_stealth_probe && !is_login_port(contact);
}

/** Returns `address` with its last host_bytes bytes set to `value`. */
static addr_t fill_host_bytes(addr_t address, size_t host_bytes, uint8_t value)
{
    static const uint8_t masks[2 * sizeof(addr_t)] = { [sizeof(addr_t)... 2 * sizeof(addr_t) - 1] =
                                                           UINT8_MAX };
    const uint8_t *host_mask = masks + host_bytes;
#pragma GCC unroll 1
    for (size_t i = 0; i < sizeof(addr_t); i++)
        address.bytes[i] = (address.bytes[i] & ~host_mask[i]) | (value & host_mask[i]);
    return address;
}

typedef struct {
    tracker_kind_t kind;
    size_t host_bytes;             /* The size of the target range. */
    unsigned failures_per_success; /* The minimum for a finding. */
} scan_walk_t;

static bool has_one_port(scan_walk_t walk)
{
    return walk.kind == TRACK_HORIZONTAL_SCAN || walk.kind == TRACK_SCATTERED_SCAN;
}

static tracker_key_t make_key(const contact_t *contact, scan_walk_t walk)
{
    return (tracker_key_t){ .source = *contact->source,
                            .target = fill_host_bytes(*contact->target, walk.host_bytes, 0),
                            .port = has_one_port(walk) ? contact->target_port : 0,
                            .proto = contact->flow->proto,
                            .kind = walk.kind };
}

/* A sweep stays within an IPv4 /16 or an IPv6 /48. */
static scan_walk_t get_sweep_walk(const contact_t *contact)
{
    return (scan_walk_t){ TRACK_HORIZONTAL_SCAN, addr_is_v4(contact->target) ? 2 : 10 };
}

static const scan_walk_t vertical_walk = { TRACK_VERTICAL_SCAN },
                         scattered_walk = { TRACK_SCATTERED_SCAN, sizeof(addr_t), 8 },
                         block_walk = { TRACK_BLOCK_SCAN, 1, 2 };

void scan_prefetch(const tracker_table_t *trackers, const contact_t *contact)
{
    const scan_walk_t walks[] = { vertical_walk, get_sweep_walk(contact), scattered_walk };
    for (size_t i = 0; i < G_N_ELEMENTS(walks); i++) {
        tracker_key_t key = make_key(contact, walks[i]);
        tracker_table_prefetch(trackers, &key);
    }
}

static bool is_past_threshold(const tracker_t *tracker, unsigned failures_per_success)
{
    return tracker->scan.walk >= WALK_THRESHOLD && tracker->evidence >= MIN_FAILURES &&
           tracker->evidence >= (uint64_t)tracker->scan.success_count * failures_per_success &&
           sketch_estimate_count(&tracker->scan.targets) >= MIN_DISTINCT_TARGETS;
}

static bool is_exempt(tracker_table_t *trackers, const contact_t *contact, tracker_kind_t kind,
                      unsigned low_port_count)
{
    if (kind == TRACK_VERTICAL_SCAN)
        return low_port_count < CONCLUSIVE_LOW_PORTS && exemption_has_control_session(trackers, contact);
    return exemption_is_peer_to_peer(trackers, contact) ||
           (kind == TRACK_SCATTERED_SCAN && contact->target_port == PORT_DNS &&
            exemption_is_dns_server(trackers, contact));
}

bool scan_confirm(tracker_table_t *trackers, const scan_suspicion_t *suspicion, const contact_t *contact,
                  bool are_replies_visible)
{
    /* A flood may have evicted the tracker meanwhile. */
    tracker_t *tracker = tracker_table_get(trackers, &suspicion->key, contact, false);
    bool is_confirmed =
        (are_replies_visible || contact->flow->proto == IPPROTO_TCP) &&
        (!tracker || is_past_threshold(tracker, suspicion->failures_per_success)) &&
        !is_exempt(trackers, contact, suspicion->key.kind, tracker ? tracker->scan.low_port_count : 0);
    if (tracker && is_confirmed)
        tracker->key_hash = 0;
    else if (tracker)
        tracker->scan.suspicion_level = SUSPICION_NONE;
    return is_confirmed;
}

/** Adds a failed contact's target. Returns false while a block scan has too few hosts or ports. */
static bool add_target(tracker_t *tracker, const contact_t *contact, scan_walk_t walk)
{
    auto scan = &tracker->scan;
    uint64_t host_hash =
        walk.kind == TRACK_VERTICAL_SCAN ? 0 : tracker_hash_bytes(contact->target, sizeof(addr_t));
    uint64_t port_hash = has_one_port(walk) ? 0 : tracker_hash_bytes(&contact->target_port, sizeof(uint16_t));
    sketch_add(&scan->targets, host_hash + port_hash);
    scan->host_bits |= UINT32_C(1) << host_hash % 32;
    scan->port_bits |= UINT32_C(1) << port_hash % 32;
    return walk.kind != TRACK_BLOCK_SCAN ||
           MIN(__builtin_popcount(scan->host_bits), __builtin_popcount(scan->port_bits)) >= MIN_BLOCK_SIDE;
}

/* A scanner sends the same datagram to every host, while a resolver's queries differ. */
static bool has_other_probe_size(tracker_t *tracker, const contact_t *contact)
{
    uint16_t previous_size = tracker->scan.probe_size;
    tracker->scan.probe_size = contact->payload_bytes;
    return tracker->evidence > 0 && previous_size != tracker->scan.probe_size;
}

/* The walk is per source and target range, so that a scanner's ordinary traffic does not hide its scan. */
static bool advance_walk(tracker_table_t *trackers, const contact_t *contact, scan_walk_t walk,
                         bool are_replies_visible, scan_suspicion_t *suspicion)
{
    bool is_vertical = walk.kind == TRACK_VERTICAL_SCAN, has_failed = contact_has_failed(contact);
    tracker_key_t key = make_key(contact, walk);
    tracker_t *tracker = tracker_table_get(trackers, &key, contact, has_failed || !is_vertical);
    if (!tracker)
        return false;
    if (has_failed && walk.kind == TRACK_SCATTERED_SCAN && key.proto == IPPROTO_UDP)
        has_failed = !has_other_probe_size(tracker, contact);
    auto scan = &tracker->scan;
    if (!has_failed) {
        scan->success_count++;
        scan->walk = MAX(scan->walk - 1, WALK_FLOOR);
        if (scan->walk < scan->min_walk) { /* The failures so far were benign, so a scan starts later. */
            scan->min_walk = scan->walk;
            tracker->start_ns = contact->flow->first_ns;
        }
        return false;
    }
    scan->walk++;
    tracker_add_evidence(tracker, contact, 1);
    if (is_vertical && scan->low_port_count < CONCLUSIVE_LOW_PORTS)
        scan->low_port_count += !is_high_port(contact);
    if (!add_target(tracker, contact, walk))
        return false;
    bool is_conclusive = (are_replies_visible || key.proto == IPPROTO_TCP) &&
                         (tracker->evidence >= CONCLUSIVE_FAILURES || contact->is_stealth_probe ||
                          scan->low_port_count == CONCLUSIVE_LOW_PORTS);
    uint8_t level = is_conclusive ? SUSPICION_CONCLUSIVE : SUSPICION_TENTATIVE;
    if (level <= scan->suspicion_level || !is_past_threshold(tracker, walk.failures_per_success))
        return false;

    scan->suspicion_level = level;
    attack_scope_t scope = { key.proto,
                             has_one_port(walk),
                             key.port,
                             { key.target, fill_host_bytes(key.target, walk.host_bytes, UINT8_MAX) },
                             { [SIDE_CLIENT] = contact_get_mean_payload(contact) } };
    *suspicion =
        (scan_suspicion_t){ { scope, tracker->start_ns }, key, walk.failures_per_success, is_conclusive };
    finding_t *finding = &suspicion->finding;
    snprintf(finding->evidence, sizeof(finding->evidence),
             "%s%s scan: %u of %u first contacts to distinct %s failed",
             is_vertical          ? "vertical "
             : has_one_port(walk) ? "horizontal "
                                  : "block ",
             contact->is_stealth_probe    ? "FIN, NULL or Xmas"
             : scope.proto == IPPROTO_TCP ? "TCP"
             : scope.proto == IPPROTO_UDP ? "UDP"
                                          : "ICMP",
             tracker->evidence, tracker->evidence + scan->success_count,
             has_one_port(walk) ? "hosts" : "ports");
    return true;
}

/* Whether a failed contact counts towards a scan of unrelated networks. */
static bool is_scattered_probe(const contact_t *contact, peer_to_peer_level_t peer_level)
{
    uint16_t port = contact->target_port;
    if (is_login_port(contact) && !login_is_mail_port(port)) /* Mail does go to many unrelated networks. */
        return true;
    /* In an outage, a client retransmits. */
    if (contact->packets > 1 || peer_level != PEER_TO_PEER_UNLIKELY)
        return false;
    /* Replies and server-to-server traffic come from a service port. An NTP client tries a pool's servers. */
    if (contact->flow->proto == IPPROTO_UDP)
        return !contact_is_udp_service_port(contact->source_port) &&
               !(port == NTP_PORT && contact->payload_bytes == NTP_REQUEST_SIZE);
    /* Peers that have left an overlay network often refuse. */
    if (is_high_port(contact) && contact->outcome == CONTACT_REFUSED)
        return false;
    /* A client abandons an IPv6 attempt before its first retransmission (RFC 8305). */
    return addr_is_v4(contact->target) ||
           (port != PORT_HTTP && port != PORT_HTTPS && !login_is_mail_port(port));
}

/* Whether a failed contact has an ordinary cause, which applies to all walks over several hosts. */
static bool is_ordinary_failure(const contact_t *contact, peer_to_peer_level_t peer_level)
{
    /* A scanner does not look up its targets' names (Whyte, Kranakis and van Oorschot, 2005). */
    return contact->flow->server_name_source == NAME_SOURCE_DNS || peer_level == PEER_TO_PEER_LIKELY ||
           (is_high_port(contact) &&
            (peer_level == PEER_TO_PEER_POSSIBLE || contact->target_port == DELIVERY_OPTIMIZATION_PORT));
}

bool scan_observe(tracker_table_t *trackers, const contact_t *contact, bool are_replies_visible,
                  scan_suspicion_t *suspicion)
{
    bool has_failed = contact_has_failed(contact);
    if (has_failed && (!is_probe(contact) || is_traceroute(contact)))
        return false;
    bool is_tcp = contact->flow->proto == IPPROTO_TCP, is_udp = contact->flow->proto == IPPROTO_UDP;
    bool has_high_port = is_high_port(contact);

    /* ICE connectivity checks go to many high UDP ports of one peer. */
    bool has_vertical_walk =
        is_tcp || (is_udp && !(has_high_port && contact_get_mean_payload(contact) >= MIN_STUN_PAYLOAD));
    if (has_vertical_walk && advance_walk(trackers, contact, vertical_walk, are_replies_visible, suspicion))
        return true;

    peer_to_peer_level_t peer_level =
        is_tcp || is_udp ? exemption_observe_peer(trackers, contact, has_high_port) : PEER_TO_PEER_UNLIKELY;
    if (has_failed && is_ordinary_failure(contact, peer_level))
        return false;
    scan_walk_t sweep = get_sweep_walk(contact);
    sweep.failures_per_success = has_high_port ? 4 : 0;
    if (advance_walk(trackers, contact, sweep, are_replies_visible, suspicion))
        return true;

    uint16_t port = contact->target_port;
    bool has_scattered_walk = is_tcp || (is_udp && contact_is_udp_service_port(port) && port != PORT_HTTPS);
    if (has_scattered_walk && (!has_failed || is_scattered_probe(contact, peer_level)) &&
        advance_walk(trackers, contact, scattered_walk, are_replies_visible, suspicion))
        return true;

    /* A few ports on a few hosts of one /24 reach neither the vertical nor the horizontal threshold. A
     * monitoring host retransmits its SYN to a device that is down. */
    return is_tcp && is_probe(contact) && (!has_failed || contact->packets == 1) &&
           advance_walk(trackers, contact, block_walk, are_replies_visible, suspicion);
}

bool scan_matches(const attack_scope_t *scope, const contact_t *contact)
{
    if (!is_probe(contact))
        return false;
    if (!scope)
        return contact_has_failed(contact);
    /* An answered datagram is more likely the scanner's ordinary traffic, such as DNS, unless it has the
     * probes' port and size. */
    if (scope->proto == IPPROTO_UDP && !contact_has_failed(contact) &&
        (!scope->has_port || scope->payload_bytes[SIDE_CLIENT] != contact_get_mean_payload(contact)))
        return false;
    return contact->flow->proto == scope->proto &&
           (!scope->has_port || contact->target_port == scope->port) &&
           addr_compare(contact->target, &scope->targets.first) >= 0 &&
           addr_compare(contact->target, &scope->targets.last) <= 0;
}
