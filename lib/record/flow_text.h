/* Formats a flow's protocol and endpoints for display. */
#pragma once

#include "flow/flow.h"
#include "output/value.h"

/** "tcp", or the number. */
spelling_t spell_protocol(uint8_t proto);
/** "192.0.2.1:443" or "[2001:db8::1]:443"; just the address if the protocol has no ports. */
spelling_t spell_endpoint(const char *address, uint8_t proto, uint16_t port);
spelling_t spell_side(const flow_t *flow, side_t side);

static inline uint64_t both_ways(const uint64_t amounts[SIDE_COUNT])
{
    return amounts[SIDE_CLIENT] + amounts[SIDE_SERVER];
}
