/* The direction of a flow, relative to the setting network.local. */
#pragma once

#include "record/operand_list.h"
#include "record/record.h"

/** The private, link-local and loopback ranges. The multicast and broadcast addresses never leave a site. */
#define DEFAULT_LOCAL_NETWORKS                                                                     \
    "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,169.254.0.0/16,127.0.0.0/8,224.0.0.0/24,239.0.0.0/8," \
    "255.255.255.255,fc00::/7,fe80::/10,ff02::/16,::1"

/** The same test in SQL, for an address column of the table flow_row. */
#define IS_LOCAL_BY_DEFAULT_SQL(column)                                                     \
    "iif(typeof(" column ") = 'text', " column " GLOB 'f[cd][0-9a-f][0-9a-f]:*' OR " column \
    " GLOB 'fe[89ab][0-9a-f]:*' OR " column " GLOB 'ff02:*' OR " column " = '::1', " column \
    " >> 24 IN (10, 127, 239) OR " column " >> 20 = 0xac1 OR " column                       \
    " >> 16 IN (0xc0a8, 0xa9fe) OR " column " >> 8 = 0xe00000 OR " column " = 0xffffffff)"
/** The flow_direction_t of a row under DEFAULT_LOCAL_NETWORKS. */
#define DEFAULT_DIRECTION_SQL                                                                  \
    "coalesce(nullif(2 * " IS_LOCAL_BY_DEFAULT_SQL("client_ip") " + " IS_LOCAL_BY_DEFAULT_SQL( \
        "server_ip") ", 0), 4)"
static_assert(DIRECTION_INBOUND == 1 && DIRECTION_OUTBOUND == 2 && DIRECTION_INTERNAL == 3 &&
              DIRECTION_EXTERNAL == 4);

const operand_list_t *direction_get_default_networks(void);
flow_direction_t direction_compute(const operand_list_t *local_networks, const flow_t *flow);
/** Returns nullptr for DIRECTION_NONE and for an invalid number. */
const char *direction_get_name(flow_direction_t direction);

static inline bool direction_is_local(flow_direction_t direction, side_t side)
{
    return direction == DIRECTION_INTERNAL ||
           direction == (side == SIDE_CLIENT ? DIRECTION_OUTBOUND : DIRECTION_INBOUND);
}
