/* Describes the EtherType of frames in which no IP packet was found. */
#pragma once

#include <stdint.h>

enum {
    ETHERTYPE_TEXT_SIZE = 80
};

/** Returns `text`, for example "EtherType 0x0806, ARP". `type` is a packet's last_ethertype. */
const char *ethertype_describe(uint16_t type, char text[ETHERTYPE_TEXT_SIZE]);

/** True for protocols such as ARP and LLDP, which are on every link and never carry IP. */
bool ethertype_is_link_control(uint16_t type);
