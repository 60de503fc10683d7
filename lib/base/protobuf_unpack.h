/* Protobuf unpacking with a memory limit: a small message can unpack to a very large one. */
#pragma once

#include <protobuf-c/protobuf-c.h>

/** Returns nullptr if `data` is malformed or needs more than max_bytes of memory. Free the message with
 * protobuf-c's default allocator. */
void *protobuf_unpack_limited(const ProtobufCMessageDescriptor *type, const void *data, size_t size,
                              size_t max_bytes);
