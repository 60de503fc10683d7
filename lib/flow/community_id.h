/* The Community ID (version 1, seed 0): the flow hash that Zeek, Suricata and other tools use. */
#pragma once

#include "flow/flow.h"

enum {
    COMMUNITY_ID_SIZE = 31
};

void community_id_compute(const flow_t *flow, char text[COMMUNITY_ID_SIZE]);
/** True for TCP, UDP and SCTP. For other protocols the port fields are 0, or the ICMP type and code. */
bool protocol_has_ports(uint8_t proto);
