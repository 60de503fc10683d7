/* The ClientHello in the Initial packets of a QUIC client. Only the client's datagrams are needed: a Retry or
 * a Version Negotiation shows as an Initial packet that has new keys. */
#pragma once

#include "dissect/name_handler.h"
#include "dissect/quic_protection.h"
#include "dissect/reassembly.h"

/** Zero-initialize it. */
typedef struct {
    const quic_version_t *version; /* nullptr until a packet has been decrypted with `keys`. */
    quic_keys_t keys;
} quic_client_t;

typedef enum {
    QUIC_DATAGRAM_OTHER, /* Not QUIC, a short header, or a Version Negotiation packet. */
    QUIC_DATAGRAM_KNOWN_VERSION,
    QUIC_DATAGRAM_UNKNOWN_VERSION /* A plausible long header; other protocols can resemble one. */
} quic_datagram_type_t;

quic_datagram_type_t quic_get_datagram_type(const uint8_t *data, size_t length);

/** Adds the CRYPTO frames of the datagram's Initial packets to `reassembly`. Returns false if the search has
 * ended. */
bool quic_client_add_datagram(quic_client_t *client, reassembly_t *reassembly, const uint8_t *data,
                              size_t length, const name_handler_t *handler);

/** Like quic_client_add_datagram, for the decrypted payload of one Initial packet. */
bool quic_add_frames(reassembly_t *reassembly, const uint8_t *data, size_t length,
                     const name_handler_t *handler);
