/* The packet protection of a QUIC client's Initial packets (RFC 9001 section 5, RFC 9369). Their keys depend
 * only on the version and a connection id, so any observer can derive them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    QUIC_SALT_SIZE = 20,
    QUIC_KEY_SIZE = 16,
    QUIC_IV_SIZE = 12
};

typedef struct {
    uint32_t first_number, last_number; /* The range of version numbers. */
    bool is_version_2;                  /* Version 2 has other key labels and packet type numbers. */
    uint8_t salt[QUIC_SALT_SIZE + 1];   /* Initialized from a string literal. */
} quic_version_t;

typedef struct {
    uint8_t key[QUIC_KEY_SIZE], header_key[QUIC_KEY_SIZE], iv[QUIC_IV_SIZE];
} quic_keys_t;

/** Returns nullptr if the version `number` is unknown. */
const quic_version_t *quic_find_version(uint32_t number);

void quic_derive_client_keys(const quic_version_t *version, const uint8_t *connection_id, size_t id_length,
                             quic_keys_t *keys);

/** Decrypts the `length` bytes of `packet`, whose packet number starts at number_offset, into `payload`,
 * which must hold `length` bytes. Returns false if the packet is too short or fails authentication. */
bool quic_decrypt_packet(const quic_keys_t *keys, const uint8_t *packet, size_t length, size_t number_offset,
                         uint8_t *payload, size_t *payload_length);
