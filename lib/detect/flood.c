#include "detect/flood.h"

#include <glib.h>
#include <netinet/in.h>
#include <stdio.h>

#include "base/clock.h"

/* Thresholds are packets in one interval. */
enum {
    INTERVAL_S = 4,
    SYN_THRESHOLD = 400,
    UDP_THRESHOLD = 600,
    REFLECTION_THRESHOLD = 800,
    UNCONDITIONAL_THRESHOLD = 8000, /* No number of retrying clients explains this. */
    SUSTAINED_THRESHOLD = 40,

    MIN_FORGED_SOURCES = 300,
    MIN_FORGED_LOCAL_SOURCES = 1000, /* All clients of a site may retry a server at the same time. */
    MIN_PACKETS_PER_SOURCE = 50,     /* Faster than a client that retries. */
    MIN_REFLECTORS = 10,
    MAX_TARGET_PORTS = 8,     /* More ports from a few sources are a scan. */
    MAX_RETRANSMISSIONS = 16, /* A flow with more SYNs is a flood from one source port. */
    MAX_SHORT_FLOW_PACKETS = 4,
    MIN_FLOOD_PAYLOAD = 64,
    MIN_REQUEST_PAYLOAD = 12,
    MAX_REQUEST_PAYLOAD = 255,
    REFUSED_SAMPLING = 4, /* Clients retry refused connections quickly, so only one in this many counts. */
};

/* Replies that the target never requested, from a service that amplifies or retransmits. */
static bool is_reflection(const contact_t *contact)
{
    if (contact->flow->proto != IPPROTO_UDP)
        return contact->outcome == CONTACT_UNSOLICITED_SYN_ACK;
    return contact_is_udp_service_port(contact->source_port) &&
           contact->source_port != contact->target_port &&
           contact_get_mean_payload(contact) >= MIN_FLOOD_PAYLOAD;
}

bool flood_is_candidate(const contact_t *contact)
{
    if (contact->flow->proto == IPPROTO_UDP) /* A long one-way flow is a stream, such as video or syslog. */
        return contact->outcome == CONTACT_UNANSWERED &&
               (contact->packets <= MAX_SHORT_FLOW_PACKETS || is_reflection(contact));
    return contact->flow->proto == IPPROTO_TCP && !contact->is_stealth_probe &&
           (contact_has_failed(contact) || contact->outcome == CONTACT_HALF_OPEN || is_reflection(contact));
}

bool flood_needs_final_record(const contact_t *contact)
{
    return contact->flow->proto == IPPROTO_UDP || contact->packets > MAX_RETRANSMISSIONS;
}

/** Returns the packets that a flow adds to its interval. */
static uint32_t get_weight(const contact_t *contact, uint32_t flow_count)
{
    if (contact->packets > MAX_RETRANSMISSIONS || is_reflection(contact)) {
        int64_t interval_count =
            1 + (contact->flow->last_ns - contact->flow->first_ns) / (INTERVAL_S * NS_PER_S);
        return CLAMP(contact->packets / interval_count, 1, UINT32_MAX);
    }
    if (contact->outcome == CONTACT_REFUSED)
        return flow_count % REFUSED_SAMPLING == 0;
    /* A real client retransmits an unanswered SYN; a forged source does not. */
    return contact->flow->proto == IPPROTO_UDP || contact->packets == 1 ||
           contact->outcome == CONTACT_HALF_OPEN;
}

/* The source is in the target's own IPv4 /16 or IPv6 /48, or in a private network (RFC 1918). */
static bool has_local_source(const contact_t *contact)
{
    if (!addr_is_v4(contact->source))
        return memcmp(contact->source, contact->target, 6) == 0;
    const uint8_t *octets = contact->source->bytes + ADDR_V4_OFFSET;
    return memcmp(contact->source, contact->target, ADDR_V4_OFFSET + 2) == 0 || octets[0] == 10 ||
           (octets[0] == 172 && octets[1] >> 4 == 1) || (octets[0] == 192 && octets[1] == 168);
}

/* A datagram of the size of a DNS query or a log message, from a local source. */
static bool is_local_request(const contact_t *contact)
{
    uint64_t size = contact_get_mean_payload(contact);
    return contact->flow->proto == IPPROTO_UDP && size >= MIN_REQUEST_PAYLOAD &&
           size <= MAX_REQUEST_PAYLOAD && has_local_source(contact);
}

static bool exceeds_threshold(const tracker_t *tracker, const contact_t *contact)
{
    bool is_udp = contact->flow->proto == IPPROTO_UDP;
    if (tracker->evidence < (!is_udp                  ? SYN_THRESHOLD
                             : is_reflection(contact) ? REFLECTION_THRESHOLD
                                                      : UDP_THRESHOLD))
        return false;
    unsigned source_count = sketch_estimate_count(&tracker->flood.sources);
    if (is_reflection(contact))
        return source_count >= MIN_REFLECTORS;
    /* The clients of a resolver that is down, or of a log collector, which never answers. */
    if (source_count > 1 && sketch_count_bits(&tracker->flood.ports) == 1 && is_local_request(contact))
        return tracker->evidence >= UNCONDITIONAL_THRESHOLD;
    /* Forged sources are new, and clients that retry are not. */
    if (source_count >= MIN_FORGED_SOURCES &&
        (is_udp || tracker->flood.first_contact_count >=
                       (has_local_source(contact) ? MIN_FORGED_LOCAL_SOURCES : MIN_FORGED_SOURCES)))
        return true;
    bool is_port_scan = sketch_count_bits(&tracker->flood.ports) > MAX_TARGET_PORTS &&
                        contact_get_mean_payload(contact) < MIN_FLOOD_PAYLOAD;
    return !is_port_scan &&
           tracker->evidence >= MIN(source_count * MIN_PACKETS_PER_SOURCE, UNCONDITIONAL_THRESHOLD);
}

flood_level_t flood_observe(tracker_table_t *trackers, const contact_t *contact, bool are_replies_visible,
                            finding_t *finding)
{
    uint8_t proto = contact->flow->proto;
    tracker_key_t key = { .target = *contact->target,
                          .epoch = contact->flow->first_ns / (INTERVAL_S * NS_PER_S),
                          .proto = proto,
                          .kind = is_reflection(contact) ? TRACK_REFLECTION : TRACK_FLOOD };
    tracker_t *tracker = tracker_table_get(trackers, &key, contact, true);
    uint32_t weight = get_weight(contact, ++tracker->flood.flow_count);
    if (weight == 0)
        return FLOOD_LEVEL_NONE;
    tracker_add_evidence(tracker, contact, weight);
    sketch_add(&tracker->flood.sources, tracker_hash_bytes(contact->source, sizeof(addr_t)));
    sketch_add(&tracker->flood.ports, tracker_hash_bytes(&contact->target_port, sizeof(uint16_t)));
    tracker->flood.first_contact_count += contact->is_first;
    /* If one direction is not captured, every datagram is unanswered and every SYN-ACK lacks its SYN. */
    bool needs_both_directions = proto == IPPROTO_UDP || is_reflection(contact);
    if (!finding || (needs_both_directions && !are_replies_visible) || !exceeds_threshold(tracker, contact))
        return tracker->evidence >= SUSTAINED_THRESHOLD ? FLOOD_LEVEL_SUSTAINED : FLOOD_LEVEL_NONE;

    bool has_one_port = sketch_count_bits(&tracker->flood.ports) == 1;
    *finding =
        (finding_t){ { proto, has_one_port, has_one_port ? contact->target_port : 0 }, tracker->start_ns };
    unsigned source_count = sketch_estimate_count(&tracker->flood.sources);
    finding->has_many_sources = source_count > 1;
    snprintf(finding->evidence, sizeof(finding->evidence), "%s flood: %u %s within %d s, from %s %u source%s",
             is_reflection(contact) ? "reflection"
             : proto == IPPROTO_UDP ? "UDP"
                                    : "SYN",
             tracker->evidence,
             proto == IPPROTO_UDP     ? "unanswered datagrams"
             : is_reflection(contact) ? "unrequested SYN-ACKs"
                                      : "incomplete handshakes",
             INTERVAL_S, source_count >= MIN_FORGED_SOURCES ? "more than" : "about",
             MIN(source_count, MIN_FORGED_SOURCES), source_count == 1 ? "" : "s");
    return FLOOD_LEVEL_DETECTED;
}

bool flood_matches(const attack_scope_t *scope, const contact_t *contact)
{
    return contact->flow->proto == scope->proto &&
           (!scope->has_port || contact->target_port == scope->port) && flood_is_candidate(contact);
}
