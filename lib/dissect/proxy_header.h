/* The PROXY protocol header, versions 1 and 2, which a load balancer sends before the client's data. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "dissect/status.h"

/** A quick test for the packet path. False if no header starts with first_byte. */
static inline bool proxy_header_can_start_with(uint8_t first_byte)
{
    return first_byte == 'P' || first_byte == '\r';
}

/** Returns DISSECT_FOUND and sets *header_length if `data` starts with a complete header. Otherwise returns
 * DISSECT_INCOMPLETE or DISSECT_MISMATCH. */
dissect_status_t proxy_header_parse(const uint8_t *data, size_t length, size_t *header_length);
