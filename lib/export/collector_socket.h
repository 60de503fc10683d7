/* A non-blocking UDP or TCP socket to a collector. libfixbuf's own transports are not used, because they
 * block without a timeout and have a fixed message size. */
#pragma once

#include <stddef.h>

#include "export/settings.h"

typedef struct {
    collector_address_t address;
    const char *url;        /* For messages. */
    int fd;                 /* -1 while it is closed. */
    unsigned attempt_count; /* Each attempt uses the host's next address. */
} collector_socket_t;

/** Resolves the host and connects. */
int collector_socket_open(collector_socket_t *collector, ntc_error_t *err);
void collector_socket_close(collector_socket_t *collector);

/** Fails if, within timeout_ms, the collector closes the connection or an ICMP error arrives. */
int collector_socket_check(collector_socket_t *collector, int timeout_ms, ntc_error_t *err);
/** Sends the bytes of `data` from *offset to `size`, and advances *offset. Returns -EAGAIN if the socket
 * accepts nothing for EXPORT_POLL_TIMEOUT_MS. */
int collector_socket_send(collector_socket_t *collector, const uint8_t *data, size_t size, size_t *offset,
                          ntc_error_t *err);
