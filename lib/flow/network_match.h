/* Assigns a packet to one of the flows that have its addresses and ports, by its network_id. VLANs and
 * overlay networks reuse addresses, but one connection may also appear in several of them: with another tag
 * in each direction, or before and after a router. */
#pragma once

#include <glib.h>

#include "flow/entry.h"
#include "flow/preprocess.h"

/** In ascending order of certainty. The packet belongs to the flow from NETWORK_MATCH_REVERSE up. */
typedef enum {
    NETWORK_MATCH_NONE,
    /* It repeats the flow's SYN in another network, with the same TTL. The payload will show whether a bridge
     * copied it. */
    NETWORK_MATCH_SUSPECTED_COPY,
    NETWORK_MATCH_REVERSE, /* It is the first packet of its direction, in another network. */
    NETWORK_MATCH_ALIAS,   /* It is a copy of a packet of the flow, or continues its TCP stream. */
    NETWORK_MATCH_REPLY,   /* It is the first packet of its direction, in the network of the other one. */
    NETWORK_MATCH_EXACT,
} network_match_t;

network_match_t network_match_other_network(const flow_entry_t *entry, side_t side,
                                            const preprocessed_packet_t *preprocessed);

static inline bool network_match_is_exact(const flow_entry_t *entry, side_t side, const packet_t *packet)
{
    return entry->networks.known_sides & 1 << side && packet->key.network_id == entry->networks.ids[side];
}

/** `entry` has the endpoints of the packet, whose sender is `side`. */
static inline network_match_t network_match_packet(const flow_entry_t *entry, side_t side,
                                                   const preprocessed_packet_t *preprocessed)
{
    const packet_t *packet = &preprocessed->packet;
    if (G_LIKELY(network_match_is_exact(entry, side, packet)))
        return NETWORK_MATCH_EXACT;
    if (!(entry->networks.known_sides & 1 << side) && packet->key.network_id == entry->networks.ids[!side])
        return NETWORK_MATCH_REPLY;
    return network_match_other_network(entry, side, preprocessed);
}

/** Records the network of a packet that was assigned to `entry`. */
void network_match_add_packet(flow_entry_t *entry, side_t side, const packet_t *packet);
