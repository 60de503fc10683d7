/* The headers between the link-layer header and the IP header, each identified by an EtherType. */
#pragma once

#include "packet/byte_reader.h"
#include "packet/packet.h"

typedef struct {
    uint16_t type;
    /* The bytes up to and including the next EtherType; the usual number if it varies. 0 if the header does
     * not end with an EtherType. */
    uint8_t size;
    /* Consumes the header, and returns the EtherType of its payload. nullptr if `size` is all that matters.
     */
    uint16_t (*decode)(byte_reader_t *reader, packet_key_t *key);
} tag_decoder_t;

extern const tag_decoder_t tag_decoders[];
extern const size_t tag_decoder_count;
