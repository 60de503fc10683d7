#include "dissect/quic_protection.h"

#include <glib.h>
#include <nettle/gcm.h>
#include <nettle/hmac.h>
#include <string.h>

enum {
    MAX_NUMBER_LENGTH = 4,
    MAX_INFO_SIZE = 32
};

#define SALT_V1 "\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a"
#define SALT_V2 "\x0d\xed\xe3\xde\xf7\x00\xa6\xdb\x81\x93\x81\xbe\x6e\x26\x9d\xcb\xf9\xbd\x2e\xd9"
#define SALT_V2_DRAFT "\xa7\x07\xc2\x03\xa5\x9b\x47\x18\x4a\x1d\x62\xca\x57\x04\x06\xea\x7a\xe3\xe5\xd3"
#define SALT_DRAFT_29 "\xaf\xbf\xec\x28\x99\x93\xd2\x4c\x9e\x97\x86\xf1\x9c\x61\x11\xe0\x43\x90\xa8\x99"
#define SALT_DRAFT_23 "\xc3\xee\xf7\x12\xc7\x2e\xbb\x5a\x11\xa7\xd2\x43\x2b\xb4\x63\x65\xbe\xf9\xf5\x02"
#define SALT_DRAFT_21 "\x7f\xbc\xdb\x0e\x7c\x66\xbb\xe9\x19\x3a\x96\xcd\x21\x51\x9e\xbd\x7a\x02\x64\x4a"
#define SALT_T050 "\x7f\xf5\x79\xe5\xac\xd0\x72\x91\x55\x80\x30\x4c\x43\xa2\x36\x7c\x60\x48\x83\x10"
#define SALT_T051 "\x7a\x4e\xde\xf4\xe7\xcc\xee\x5f\xa4\x50\x6c\x19\x12\x4f\xc8\xcc\xda\x6e\x03\x3d"

/* Versions of the form 0x?a?a?a?a are reserved to force a Version Negotiation. They have no salt of their
 * own; the clients that were seen to use them have that of draft 29. */
enum {
    RESERVED_VERSION_MASK = 0x0f0f0f0f,
    RESERVED_VERSION = 0x0a0a0a0a
};

static const quic_version_t versions[] = {
    { 0x00000001, 0x00000001, false, SALT_V1 },
    { 0x6b3343cf, 0x6b3343cf, true, SALT_V2 },
    /* The drafts that were deployed, the numbers that Meta's mvfst gives to them, and Google's T050 and T051.
     */
    { 0x709a50c4, 0x709a50c4, true, SALT_V2_DRAFT },
    { 0xff000021, 0xff000022, false, SALT_V1 },
    { 0xff00001d, 0xff000020, false, SALT_DRAFT_29 },
    { 0xff000017, 0xff00001c, false, SALT_DRAFT_23 },
    { 0xff000015, 0xff000016, false, SALT_DRAFT_21 },
    { 0xfaceb002, 0xfaceb01f, false, SALT_DRAFT_23 },
    { 0xfaceb001, 0xfaceb001, false, SALT_DRAFT_21 },
    { 0x54303530, 0x54303530, false, SALT_T050 },
    { 0x54303531, 0x54303531, false, SALT_T051 },
    { RESERVED_VERSION, RESERVED_VERSION, false, SALT_DRAFT_29 },
};

const quic_version_t *quic_find_version(uint32_t number)
{
    if ((number & RESERVED_VERSION_MASK) == RESERVED_VERSION)
        number = RESERVED_VERSION;
    for (const quic_version_t *version = versions; version < versions + G_N_ELEMENTS(versions); version++)
        if (number >= version->first_number && number <= version->last_number)
            return version;
    return nullptr;
}

/* HKDF-Expand-Label (RFC 8446 section 7.1) with an empty context. `hmac` is keyed with the secret. The output
 * is at most one hash long, so it is a single HMAC. */
static void expand_label(struct hmac_sha256_ctx *hmac, const char *label, size_t length, uint8_t *output)
{
    uint8_t info[MAX_INFO_SIZE] = { 0, length };
    info[2] = g_strlcpy((char *)info + 3, label, sizeof(info) - 3);
    size_t context_offset = 3 + info[2];
    info[context_offset + 1] = 1; /* The block counter of HKDF-Expand. */
    hmac_sha256_update(hmac, context_offset + 2, info);
    hmac_sha256_digest(hmac, length, output);
}

void quic_derive_client_keys(const quic_version_t *version, const uint8_t *connection_id, size_t id_length,
                             quic_keys_t *keys)
{
    struct hmac_sha256_ctx hmac;
    uint8_t secret[SHA256_DIGEST_SIZE];
    hmac_sha256_set_key(&hmac, QUIC_SALT_SIZE, version->salt); /* HKDF-Extract */
    hmac_sha256_update(&hmac, id_length, connection_id);
    hmac_sha256_digest(&hmac, sizeof(secret), secret);

    hmac_sha256_set_key(&hmac, sizeof(secret), secret);
    expand_label(&hmac, "tls13 client in", sizeof(secret), secret);

    bool is_version_2 = version->is_version_2;
    hmac_sha256_set_key(&hmac, sizeof(secret), secret);
    expand_label(&hmac, is_version_2 ? "tls13 quicv2 key" : "tls13 quic key", QUIC_KEY_SIZE, keys->key);
    expand_label(&hmac, is_version_2 ? "tls13 quicv2 iv" : "tls13 quic iv", QUIC_IV_SIZE, keys->iv);
    expand_label(&hmac, is_version_2 ? "tls13 quicv2 hp" : "tls13 quic hp", QUIC_KEY_SIZE, keys->header_key);
}

bool quic_decrypt_packet(const quic_keys_t *keys, const uint8_t *packet, size_t length, size_t number_offset,
                         uint8_t *payload, size_t *payload_length)
{
    size_t sample_offset = number_offset + MAX_NUMBER_LENGTH;
    if (length < sample_offset + AES_BLOCK_SIZE)
        return false;
    struct aes128_ctx aes;
    uint8_t mask[AES_BLOCK_SIZE];
    aes128_set_encrypt_key(&aes, keys->header_key);
    aes128_encrypt(&aes, AES_BLOCK_SIZE, mask, packet + sample_offset);

    /* The unprotected header is the associated data; it is built in `payload`. */
    uint8_t *header = memcpy(payload, packet, sample_offset), nonce[QUIC_IV_SIZE];
    header[0] ^= mask[0] & 0x0f;
    size_t number_length = (header[0] & 3) + 1, header_length = number_offset + number_length;
    memcpy(nonce, keys->iv, sizeof(nonce));
    for (size_t i = 0; i < number_length; i++) {
        header[number_offset + i] ^= mask[1 + i];
        nonce[sizeof(nonce) - number_length + i] ^= header[number_offset + i];
    }

    struct gcm_aes128_ctx gcm;
    uint8_t tag[GCM_DIGEST_SIZE];
    *payload_length = length - header_length - sizeof(tag);
    gcm_aes128_set_key(&gcm, keys->key);
    gcm_aes128_set_iv(&gcm, sizeof(nonce), nonce);
    gcm_aes128_update(&gcm, header_length, header);
    gcm_aes128_decrypt(&gcm, *payload_length, payload, packet + header_length);
    gcm_aes128_digest(&gcm, sizeof(tag), tag);
    return memcmp(tag, packet + length - sizeof(tag), sizeof(tag)) == 0;
}
