/* The framing of the control protocol: a 4-byte big-endian length, then one message of control.proto. */
#pragma once

#include <glib.h>

#include "base/error.h"
#include "control.pb-c.h"

enum {
    CONTROL_FRAME_HEADER_SIZE = 4,
    CONTROL_FRAME_MAX_SIZE = 256 * 1024,   /* Maximum message size, excluding the header. */
    CONTROL_FRAME_CHUNK_SIZE = 192 * 1024, /* Maximum data size in one chunk of an import. */
};

/** Appends the length header and the serialized `message` to `out`. */
int control_frame_pack(const ProtobufCMessage *message, GByteArray *out, ntc_error_t *err);

/** Sets *size to the message length in `header`. Returns NTC_ELIMIT if it exceeds CONTROL_FRAME_MAX_SIZE. */
int control_frame_parse_header(const uint8_t header[CONTROL_FRAME_HEADER_SIZE], size_t *size,
                               ntc_error_t *err);

/** Decodes a message in bounded memory. Free *out with control_frame_free_message. */
int control_frame_unpack(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t size,
                         ProtobufCMessage **out, ntc_error_t *err);

/** Like control_frame_unpack, but also rejects a request with no command, invalid UTF-8, or unknown fields
 * from a newer version, which would otherwise be silently ignored. */
int control_frame_unpack_request(const uint8_t *data, size_t size, Ntc__Control__Request **out,
                                 ntc_error_t *err);

void control_frame_free_message(void *message); /* Accepts nullptr. */
