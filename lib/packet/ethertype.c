#include "packet/ethertype.h"

#include <glib.h>
#include <stdio.h>

#include "packet/protocol_numbers.h"

typedef struct {
    uint16_t type;
    const char *name;
    bool is_link_control;
} ethertype_info_t;

static const ethertype_info_t known_types[] = {
    { ETHERTYPE_NONE, "no EtherType, as in 802.11 management frames and encrypted frames" },
    { ETHERTYPE_LLC, "802.2 LLC, such as spanning tree", true },
    { ETHERTYPE_ARP, "ARP", true },
    { 0x8809, "LACP", true },
    { 0x888e, "802.1X", true },
    { 0x88cc, "LLDP", true },
    { 0x88f7, "PTP", true },
    { 0x9000, "Ethernet loopback", true },
    { 0x88e5, "MACsec" },
    { ETHERTYPE_MPLS, "MPLS" },
    { ETHERTYPE_PPP, "PPP" },
    { ETHERTYPE_PPPOE, "PPPoE" },
};

static ethertype_info_t find_type(uint16_t type)
{
    for (size_t i = 0; i < G_N_ELEMENTS(known_types); i++)
        if (known_types[i].type == type)
            return known_types[i];
    return (ethertype_info_t){ type, "not supported" };
}

const char *ethertype_describe(uint16_t type, char text[ETHERTYPE_TEXT_SIZE])
{
    if (type <= ETHERMTU)
        g_strlcpy(text, find_type(type).name, ETHERTYPE_TEXT_SIZE);
    else
        snprintf(text, ETHERTYPE_TEXT_SIZE, "EtherType 0x%04x, %s", type, find_type(type).name);
    return text;
}

bool ethertype_is_link_control(uint16_t type)
{
    return find_type(type).is_link_control;
}
