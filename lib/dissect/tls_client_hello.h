/* The server name (SNI) of a TLS ClientHello. The input may be any prefix of the message: the result is final
 * as soon as the prefix includes the whole name. */
#pragma once

#include "dissect/host_name.h"

enum {
    TLS_CONTENT_HANDSHAKE = 22,
    TLS_MAX_HELLO_SIZE = 16 << 10 /* The name must end within this many bytes of the handshake message. */
};

/** Parses a handshake message without record headers, as QUIC carries it. */
dissect_status_t tls_parse_client_hello(const uint8_t *data, size_t length, char name[HOST_NAME_SIZE]);
/** Parses a ClientHello in one or more TLS records. */
dissect_status_t tls_parse_records(const uint8_t *data, size_t length, char name[HOST_NAME_SIZE]);
