#include "dissect/client_stream.h"

#include <glib.h>

#include "dissect/http_request.h"
#include "dissect/proxy_header.h"
#include "dissect/tls_client_hello.h"

typedef struct {
    client_stream_t *stream;
    const name_handler_t *handler;
    bool has_ended;
} client_search_t;

bool client_stream_is_message_start(const uint8_t *data, size_t length)
{
    char name[HOST_NAME_SIZE];
    size_t header_length;
    bool is_connect;
    if (data[0] == TLS_CONTENT_HANDSHAKE)
        return tls_parse_records(data, length, name) != DISSECT_MISMATCH;
    if (!g_ascii_isupper(data[0]) && !proxy_header_can_start_with(data[0]))
        return false;
    return proxy_header_parse(data, length, &header_length) != DISSECT_MISMATCH ||
           http_parse_request(data, length, name, &is_connect) != DISSECT_MISMATCH;
}

static size_t consume_connect_request(client_stream_t *stream, const uint8_t *data, size_t length)
{
    size_t header_length = http_get_header_length(data, length);
    stream->is_connect_reported = header_length == 0;
    return header_length;
}

/* Returns the length of the message at `data`, 0 if it is incomplete, or REASSEMBLY_STOP. */
static size_t consume_message(const client_search_t *search, const uint8_t *data, size_t length)
{
    if (search->stream->is_connect_reported)
        return consume_connect_request(search->stream, data, length);
    size_t header_length;
    dissect_status_t status = proxy_header_parse(data, length, &header_length);
    if (status != DISSECT_MISMATCH)
        return status == DISSECT_FOUND ? header_length : 0;

    char name[HOST_NAME_SIZE];
    bool is_tls = data[0] == TLS_CONTENT_HANDSHAKE, is_connect = false;
    status =
        is_tls ? tls_parse_records(data, length, name) : http_parse_request(data, length, name, &is_connect);
    if (status == DISSECT_MISMATCH)
        return length;
    if (status == DISSECT_INCOMPLETE)
        return 0;
    name_handler_report(search->handler, is_tls ? DISSECTOR_TLS : DISSECTOR_HTTP, status, name);
    return is_connect ? consume_connect_request(search->stream, data, length) : REASSEMBLY_STOP;
}

static size_t consume_messages(void *context, const uint8_t *data, size_t length)
{
    client_search_t *search = context;
    size_t offset = 0, message_length;
    while (offset < length &&
           (message_length = consume_message(search, data + offset, length - offset)) > 0) {
        search->has_ended = message_length >= CLIENT_STREAM_SEARCH_LIMIT - search->stream->consumed_length;
        if (search->has_ended)
            return REASSEMBLY_STOP;
        search->stream->consumed_length += message_length;
        offset += message_length;
    }
    return offset;
}

bool client_stream_add_segment(client_stream_t *stream, reassembly_t *reassembly, uint32_t seq,
                               const uint8_t *data, size_t length, const name_handler_t *handler)
{
    /* A ClientHello does not depend on the bytes before it, which the capture may have lost. */
    char name[HOST_NAME_SIZE];
    if (reassembly_is_after_gap(reassembly, seq) && tls_parse_records(data, length, name) == DISSECT_FOUND) {
        name_handler_report(handler, DISSECTOR_TLS, DISSECT_FOUND, name);
        return false;
    }
    client_search_t search = { stream, handler };
    if (reassembly_add(reassembly, seq, data, length, consume_messages, &search))
        return !search.has_ended;
    name_handler_report(handler, DISSECTOR_TLS, DISSECT_TOO_LARGE, nullptr);
    return false;
}
