#include "base/protobuf_unpack.h"

#include <stdlib.h>

static void *allocate_limited(void *context, size_t size)
{
    size_t *remaining_bytes = context;
    if (size > *remaining_bytes)
        return nullptr;
    *remaining_bytes -= size;
    return malloc(size);
}

static void free_memory(void *, void *memory)
{
    free(memory);
}

void *protobuf_unpack_limited(const ProtobufCMessageDescriptor *type, const void *data, size_t size,
                              size_t max_bytes)
{
    return protobuf_c_message_unpack(type, &(ProtobufCAllocator){ allocate_limited, free_memory, &max_bytes },
                                     size, data);
}
