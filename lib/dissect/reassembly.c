#include "dissect/reassembly.h"

#include <glib.h>
#include <string.h>

typedef struct reassembly_segment {
    struct reassembly_segment *next;
    uint32_t offset, length;
    uint8_t data[];
} reassembly_segment_t;

/* The list node and the allocator's header. */
static constexpr size_t SEGMENT_OVERHEAD = 2 * sizeof(reassembly_segment_t);

typedef enum {
    DELIVERY_CONTINUES,
    DELIVERY_STOPPED,
    DELIVERY_OVERFLOWED
} delivery_status_t;

static size_t get_buffer_capacity(size_t length)
{
    return length == 0 ? 0 : (size_t)1 << g_bit_storage(length - 1); /* The next power of two. */
}

/* Keeps the first `length` bytes of the buffer, or extends it to `length`. */
static void resize_buffer(reassembly_t *reassembly, size_t length)
{
    size_t capacity = get_buffer_capacity(length),
           old_capacity = get_buffer_capacity(reassembly->buffer_length);
    if (capacity != old_capacity)
        reassembly->buffer = g_realloc(reassembly->buffer, capacity);
    reassembly->memory_size += capacity - old_capacity;
    reassembly->buffer_length = length;
}

/* `offset` must not be after next_offset. Bytes that were delivered before are ignored. */
static delivery_status_t deliver_segment(reassembly_t *reassembly, uint32_t offset, const uint8_t *data,
                                         size_t length, reassembly_consume_fn *consume, void *context)
{
    uint32_t overlap_length = reassembly->next_offset - offset;
    if (overlap_length >= length)
        return DELIVERY_CONTINUES;
    data += overlap_length;
    length -= overlap_length;
    reassembly->next_offset += length;

    size_t buffered_length = reassembly->buffer_length;
    if (buffered_length > 0) {
        resize_buffer(reassembly, buffered_length + length);
        memcpy(reassembly->buffer + buffered_length, data, length);
        data = reassembly->buffer;
        length += buffered_length;
    }
    size_t consumed_length = consume(context, data, length);
    if (consumed_length == REASSEMBLY_STOP)
        return DELIVERY_STOPPED;
    size_t remaining_length = length - consumed_length;
    if (remaining_length > REASSEMBLY_WINDOW)
        return DELIVERY_OVERFLOWED;
    if (buffered_length == 0)
        resize_buffer(reassembly, remaining_length);
    if (remaining_length > 0 && data + consumed_length != reassembly->buffer)
        memmove(reassembly->buffer, data + consumed_length, remaining_length);
    resize_buffer(reassembly, remaining_length);
    return DELIVERY_CONTINUES;
}

static bool insert_segment(reassembly_t *reassembly, uint32_t offset, const uint8_t *data, size_t length)
{
    uint32_t distance = offset - reassembly->next_offset;
    if (distance >= REASSEMBLY_WINDOW)
        return false;
    length = MIN(length, REASSEMBLY_WINDOW);
    reassembly_segment_t **link = &reassembly->segments;
    for (; *link && (int32_t)((*link)->offset - offset) <= 0; link = &(*link)->next)
        if ((*link)->offset == offset && (*link)->length >= length)
            return true;
    if (reassembly->memory_size + SEGMENT_OVERHEAD + length > REASSEMBLY_MAX_MEMORY)
        return false;

    reassembly_segment_t *segment = g_malloc(sizeof(*segment) + length);
    *segment = (reassembly_segment_t){ *link, offset, length };
    memcpy(segment->data, data, length);
    *link = segment;
    reassembly->memory_size += SEGMENT_OVERHEAD + length;
    return true;
}

static void remove_first_segment(reassembly_t *reassembly)
{
    reassembly_segment_t *segment = reassembly->segments;
    reassembly->segments = segment->next;
    reassembly->memory_size -= SEGMENT_OVERHEAD + segment->length;
    g_free(segment);
}

bool reassembly_add(reassembly_t *reassembly, uint32_t offset, const uint8_t *data, size_t length,
                    reassembly_consume_fn *consume, void *context)
{
    if (reassembly_is_after_gap(reassembly, offset))
        return length == 0 || insert_segment(reassembly, offset, data, length);
    delivery_status_t status = deliver_segment(reassembly, offset, data, length, consume, context);
    while (status == DELIVERY_CONTINUES && reassembly->segments &&
           !reassembly_is_after_gap(reassembly, reassembly->segments->offset)) {
        const reassembly_segment_t *segment = reassembly->segments;
        status =
            deliver_segment(reassembly, segment->offset, segment->data, segment->length, consume, context);
        remove_first_segment(reassembly);
    }
    return status != DELIVERY_OVERFLOWED;
}

void reassembly_clear(reassembly_t *reassembly)
{
    while (reassembly->segments)
        remove_first_segment(reassembly);
    resize_buffer(reassembly, 0);
    reassembly->next_offset = 0;
}
