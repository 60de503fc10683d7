/* The protocol constants that several modules share. */
#pragma once

#include <net/ethernet.h>

/** Layers identify their payload by EtherType. */
enum {
    ETHERTYPE_NONE = 0,
    ETHERTYPE_LLC = 4,           /* An 802.2 header; Linux uses the same value. */
    ETHERTYPE_ETHERNET = 0x6558, /* A complete Ethernet frame. */
    ETHERTYPE_ERSPAN_3 = 0x22eb,
    ETHERTYPE_PPP = 0x880b,
    ETHERTYPE_MPLS = 0x8847,
    ETHERTYPE_MPLS_MULTICAST = 0x8848,
    ETHERTYPE_PPPOE = 0x8864,
    ETHERTYPE_ERSPAN = 0x88be,
    ETHERTYPE_NSH = 0x894f,
};
enum {
    PPP_PROTOCOL_IP = 0x21,
    PPP_PROTOCOL_IPV6 = 0x57,
    PPP_PROTOCOL_MPLS = 0x281
};
enum {
    PORT_DNS = 53,
    PORT_HTTP = 80,
    PORT_HTTPS = 443,
    PORT_L2TP = 1701,
    PORT_GTP_U = 2152,
    PORT_GRE = 4754,
    PORT_VXLAN = 4789,
    PORT_VXLAN_GPE = 4790,
    PORT_CAPWAP_DATA = 5247,
    PORT_GENEVE = 6081,
    PORT_MPLS = 6635,
    PORT_VXLAN_LINUX = 8472,
    PORT_TZSP = 37008,
};
enum {
    GRE_CHECKSUM = 0x8000,
    GRE_KEY = 0x2000,
    GRE_SEQUENCE = 0x1000,
    GRE_ACKNOWLEDGEMENT = 0x0080
};
enum {
    GTP_EXTENSION = 4,
    GTP_ANY_OPTION = 7,
    GTP_VERSION_1 = 3,
    GTP_USER_DATA = 255
};
