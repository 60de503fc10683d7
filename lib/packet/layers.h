/* The protocol layers of the decoder. Each advances `reader` past its headers, or sets its error status. */
#pragma once

#include "packet/byte_reader.h"
#include "packet/packet.h"
#include "packet/protocol_numbers.h"

/** Consumes the link-layer header, and returns the EtherType of its payload. */
uint16_t decode_link(byte_reader_t *reader, int link_type);
uint16_t decode_wifi(byte_reader_t *reader);
uint16_t decode_radiotap(byte_reader_t *reader);
uint16_t decode_prism_or_avs(byte_reader_t *reader);
/** Returns the EtherType for the Next Protocol field of NSH and VXLAN-GPE. */
uint16_t get_next_protocol_ethertype(uint8_t next_protocol);
/** Returns the EtherType for the IP version field, for links and tunnels that have no type field. */
uint16_t detect_ip_ethertype(byte_reader_t *reader);
/** Consumes the headers in tag_decoders, up to the IP header. */
void decode_tags(byte_reader_t *reader, uint16_t type, packet_t *packet);
void decode_ip(byte_reader_t *reader, packet_t *packet);
void decode_transport(byte_reader_t *reader, packet_t *packet);
/** With `reader` at the transport payload: consumes a tunnel header and returns the inner EtherType, or
 * ETHERTYPE_NONE if there is no tunnel. Adds the tunnel's network identifier to `inner`. */
uint16_t decode_tunnel(byte_reader_t *reader, const packet_key_t *outer, packet_key_t *inner);
/** For an unfragmented UDP packet larger than the Ethernet MTU. `mtu` is that of frame_t. */
bool is_offloaded_udp(const packet_t *packet, uint32_t mtu);
