#include "detect/contact.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>

static contact_outcome_t get_tcp_outcome(const flow_t *flow, side_t source, bool is_stealth_probe)
{
    if (flow->payload_bytes[source] > 0 && !is_stealth_probe)
        return CONTACT_SESSION;
    bool is_accepted = false;
    for (uint32_t i = 0; i < flow->summary_count; i++) {
        uint8_t flags = flow->packet_summaries[i].tcp_flags;
        if (flags & TH_RST)
            continue;
        if (packet_summary_get_side(&flow->packet_summaries[i]) != source)
            is_accepted = true;
        else if (flags & TH_ACK)
            return CONTACT_ANSWERED; /* This shows an answer even where only the source's packets are
                                        captured. */
    }
    return is_accepted ? CONTACT_HALF_OPEN : flow->packets[!source] ? CONTACT_REFUSED : CONTACT_UNANSWERED;
}

static bool is_unsolicited_syn_ack(const flow_t *flow, side_t source)
{
    for (uint32_t i = 0; i < flow->summary_count; i++) {
        const packet_summary_t *packet = &flow->packet_summaries[i];
        bool is_syn_ack = (packet->tcp_flags & (TH_SYN | TH_ACK | TH_RST)) == (TH_SYN | TH_ACK);
        if (!(is_syn_ack && packet_summary_get_side(packet) == source) &&
            !(i > 0 && packet->tcp_flags & TH_RST))
            return false;
    }
    return flow->payload_bytes[source] == 0;
}

bool contact_is_udp_service_port(uint16_t port)
{
    enum {
        SSDP = 1900,
        WS_DISCOVERY = 3702,
        MDNS = 5353,
        MEMCACHED = 11211
    };
    return port < 1024 || port == SSDP || port == WS_DISCOVERY || port == MDNS || port == MEMCACHED;
}

/* An ICMP flow has the type of its request in the client's port. */
static bool is_icmp_request(const flow_t *flow)
{
    uint16_t type = flow->port[SIDE_CLIENT];
    if (flow->proto == IPPROTO_ICMPV6)
        return type == ICMP6_ECHO_REQUEST;
    return flow->proto == IPPROTO_ICMP &&
           (type == ICMP_ECHO || type == ICMP_TIMESTAMP || type == ICMP_ADDRESS);
}

contact_t contact_from_flow(const flow_t *flow)
{
    /* Without a handshake, the meter chooses the client by its port, so the sender may be on either side. */
    const packet_summary_t *first = flow->summary_count ? flow->packet_summaries : nullptr;
    side_t source = first                        ? packet_summary_get_side(first)
                    : flow->packets[SIDE_CLIENT] ? SIDE_CLIENT
                                                 : SIDE_SERVER;
    contact_t contact = { .flow = flow,
                          .source = &flow->addr[source],
                          .target = &flow->addr[!source],
                          .packets = flow->packets[source],
                          .payload_bytes = flow->payload_bytes[source],
                          .ttl = first ? first->ttl : 0 };
    if (contact.packets == 0 || addr_is_multicast_or_broadcast(contact.target))
        return contact;
    if (flow->proto == IPPROTO_TCP || flow->proto == IPPROTO_UDP) {
        contact.source_port = flow->port[source];
        contact.target_port = flow->port[!source];
    }
    if (flow->proto == IPPROTO_UDP || (is_icmp_request(flow) && source == SIDE_CLIENT)) {
        contact.outcome = flow->packets[!source] ? CONTACT_ANSWERED : CONTACT_UNANSWERED;
    } else if (flow->proto == IPPROTO_TCP && first && !(first->flags & SUMMARY_NO_TCP)) {
        if (!(first->tcp_flags & (TH_ACK | TH_RST))) {
            contact.is_stealth_probe = !(first->tcp_flags & TH_SYN);
            contact.outcome = get_tcp_outcome(flow, source, contact.is_stealth_probe);
        } else if (is_unsolicited_syn_ack(flow, source)) {
            contact.outcome = CONTACT_UNSOLICITED_SYN_ACK;
        }
    }
    return contact;
}
