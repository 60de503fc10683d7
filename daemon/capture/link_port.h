/* One network interface of a captured link. A link has several if it is written as "eth1+eth2", as for the
 * two outputs of a tap. The functions take any open socket as `fd`. */
#pragma once

#include <net/if.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    char name[IF_NAMESIZE];
    int index;
    uint16_t hardware_type; /* ARPHRD_ETHER and so on. */
    uint32_t mtu;
    int64_t drop_count; /* The last value of the driver's counters, or -1. */
} link_port_t;

int link_port_init(link_port_t *port, int fd, const char *name, ntc_error_t *err);

/** Updates `mtu`. Returns -ENETDOWN if the interface is down or has no carrier, and NTC_ENOTFOUND if its name
 * no longer refers to the interface that was opened. */
int link_port_check(link_port_t *port, int fd, ntc_error_t *err);

/** Returns the number of packets that the interface or its driver dropped since the previous call. */
uint64_t link_port_read_new_drops(link_port_t *port, int fd);
