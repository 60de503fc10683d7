/* Searches the bytes that a TCP client sends for a TLS ClientHello or an HTTP request. Either may follow a
 * PROXY protocol header or a CONNECT request. After data of any other protocol, such as a STARTTLS or SOCKS
 * exchange, it must start a segment; it does, because the client first waits for the server's reply. */
#pragma once

#include "dissect/name_handler.h"
#include "dissect/reassembly.h"

enum {
    CLIENT_STREAM_SEARCH_LIMIT = 16 << 10 /* The message must start within this many bytes of the stream. */
};

/** Zero-initialize it. */
typedef struct {
    uint32_t consumed_length;
    bool is_connect_reported; /* The unconsumed bytes start with a CONNECT request that was reported. */
} client_stream_t;

/** True if `data` may be the start of a message that the search recognizes. `length` must not be 0. */
bool client_stream_is_message_start(const uint8_t *data, size_t length);

/** Adds the segment with the sequence number `seq`. Returns false if the search has ended. */
bool client_stream_add_segment(client_stream_t *stream, reassembly_t *reassembly, uint32_t seq,
                               const uint8_t *data, size_t length, const name_handler_t *handler);
