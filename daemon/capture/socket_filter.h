/* Extends the kernel filter of a packet socket. A packet that the filter rejects uses no buffer space and is
 * never counted as a drop. */
#pragma once

#include "daemon/capture/link_port.h"

/** Rejects the outgoing copy of each loopback packet and, if port_count > 1, the packets of interfaces other
 * than `ports`. The socket's current filter, if any, decides on the remaining packets. */
int socket_filter_restrict(int fd, const link_port_t *ports, size_t port_count, uint32_t snaplen,
                           ntc_error_t *err);
