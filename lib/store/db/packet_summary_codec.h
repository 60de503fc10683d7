/* Delta encoding of a flow's payload summaries and packet summaries, to about a quarter of their in-memory
 * size.
 *
 * Format: a version byte; for each side, the length and bytes of its payload summary without trailing zeros,
 * so that the struct can be extended; the packet count; the time unit in nanoseconds; then the packets. Each
 * packet is a mask byte (its side, and which fields differ from their predicted values), a time delta, and
 * those fields. Integers are LEB128, zigzag-encoded if signed. */
#pragma once

#include <glib.h>

#include "flow/flow.h"

/** Returns the maximum number of bytes that summary_codec_encode writes for packet_count packets. */
size_t summary_codec_get_max_size(uint32_t packet_count);
size_t summary_codec_encode(const flow_t *flow, uint8_t *out);

/** Decodes `bytes` into the payload and packet summaries of `flow`. The packet summaries are stored in
 * `scratch`, an array of packet_summary_t. Returns false if the input is corrupt or has an unsupported
 * version. */
bool summary_codec_decode(const uint8_t *bytes, size_t size, GArray *scratch, flow_t *flow);
