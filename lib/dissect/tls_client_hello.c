#include "dissect/tls_client_hello.h"

#include <string.h>

#include "packet/byte_reader.h"

enum {
    RECORD_HEADER_SIZE = 5,
    MAX_RECORD_LENGTH = 1 << 14,
    VERSION_MAJOR = 3,
    MAX_VERSION_MINOR = 4,
    HANDSHAKE_HEADER_SIZE = 4,
    HANDSHAKE_CLIENT_HELLO = 1,
    RANDOM_SIZE = 32,
    EXTENSION_SERVER_NAME = 0,
    NAME_TYPE_HOST = 0,
};

static uint16_t read_be16(byte_reader_t *reader)
{
    return load_be16(byte_reader_read(reader, 2));
}

/* Reads a 16-bit length, and limits `reader` to that many bytes. */
static void enter_vector(byte_reader_t *reader)
{
    uint16_t length = read_be16(reader);
    if (length > reader->wire_length)
        byte_reader_set_error(reader, COUNTER_malformed);
    else
        byte_reader_set_length(reader, length);
}

static dissect_status_t get_status_without_name(const byte_reader_t *reader)
{
    return reader->status == COUNTER_truncated ? DISSECT_INCOMPLETE : DISSECT_NO_NAME;
}

static dissect_status_t parse_server_name_list(byte_reader_t *reader, char name[HOST_NAME_SIZE])
{
    enter_vector(reader); /* extension_data */
    enter_vector(reader); /* server_name_list */
    while (byte_reader_is_ok(reader) && *byte_reader_read(reader, 1) != NAME_TYPE_HOST)
        byte_reader_skip(reader, read_be16(reader));
    enter_vector(reader);
    if (!byte_reader_is_ok(reader))
        return get_status_without_name(reader);
    return reader->captured_length < reader->wire_length
               ? DISSECT_INCOMPLETE
               : host_name_normalize(reader->position, reader->wire_length, name);
}

/* The reader's wire_length is the length that the message declares, and captured_length the part of it that
 * has arrived, so its status tells an incomplete message from a malformed one. */
static dissect_status_t parse_hello_body(byte_reader_t *reader, char name[HOST_NAME_SIZE])
{
    if (*byte_reader_read(reader, 2) != VERSION_MAJOR && byte_reader_is_ok(reader))
        return DISSECT_MISMATCH;
    byte_reader_skip(reader, RANDOM_SIZE);
    byte_reader_skip(reader, *byte_reader_read(reader, 1)); /* legacy_session_id */
    byte_reader_skip(reader, read_be16(reader));            /* cipher_suites */
    byte_reader_skip(reader, *byte_reader_read(reader, 1)); /* legacy_compression_methods */
    enter_vector(reader);                                   /* extensions */
    while (byte_reader_is_ok(reader) && read_be16(reader) != EXTENSION_SERVER_NAME)
        byte_reader_skip(reader, read_be16(reader));
    return parse_server_name_list(reader, name);
}

dissect_status_t tls_parse_client_hello(const uint8_t *data, size_t length, char name[HOST_NAME_SIZE])
{
    if (length > 0 && data[0] != HANDSHAKE_CLIENT_HELLO)
        return DISSECT_MISMATCH;
    if (length < HANDSHAKE_HEADER_SIZE)
        return DISSECT_INCOMPLETE;
    byte_reader_t reader = { .position = data + HANDSHAKE_HEADER_SIZE,
                             .captured_length = MIN(length, TLS_MAX_HELLO_SIZE) - HANDSHAKE_HEADER_SIZE,
                             .status = COUNTER_in_flows };
    byte_reader_set_length(&reader, load_be32(data) & 0xffffff);
    dissect_status_t status = parse_hello_body(&reader, name);
    return status == DISSECT_INCOMPLETE && length >= TLS_MAX_HELLO_SIZE ? DISSECT_TOO_LARGE : status;
}

/* Checks as many bytes of a handshake record header as `length` includes. */
static bool is_record_header_prefix(const uint8_t *data, size_t length)
{
    return (length < 1 || data[0] == TLS_CONTENT_HANDSHAKE) && (length < 2 || data[1] == VERSION_MAJOR) &&
           (length < 3 || data[2] <= MAX_VERSION_MINOR) &&
           (length < RECORD_HEADER_SIZE || load_be16(data + 3) <= MAX_RECORD_LENGTH);
}

static dissect_status_t parse_fragmented_hello(const uint8_t *data, size_t length, char name[HOST_NAME_SIZE])
{
    uint8_t message[TLS_MAX_HELLO_SIZE];
    size_t message_length = 0;
    while (length > RECORD_HEADER_SIZE && is_record_header_prefix(data, length)) {
        size_t record_size = MIN(length, RECORD_HEADER_SIZE + (size_t)load_be16(data + 3)),
               copy_length = MIN(record_size - RECORD_HEADER_SIZE, sizeof(message) - message_length);
        memcpy(message + message_length, data + RECORD_HEADER_SIZE, copy_length);
        message_length += copy_length;
        data += record_size;
        length -= record_size;
    }
    dissect_status_t status = tls_parse_client_hello(message, message_length, name);
    return status == DISSECT_INCOMPLETE && !is_record_header_prefix(data, length) ? DISSECT_NO_NAME : status;
}

dissect_status_t tls_parse_records(const uint8_t *data, size_t length, char name[HOST_NAME_SIZE])
{
    if (!is_record_header_prefix(data, length))
        return DISSECT_MISMATCH;
    if (length <= RECORD_HEADER_SIZE)
        return DISSECT_INCOMPLETE;
    size_t record_length = load_be16(data + 3), available_length = length - RECORD_HEADER_SIZE;
    dissect_status_t status =
        tls_parse_client_hello(data + RECORD_HEADER_SIZE, MIN(record_length, available_length), name);
    return status == DISSECT_INCOMPLETE && available_length > record_length
               ? parse_fragmented_hello(data, length, name)
               : status;
}
