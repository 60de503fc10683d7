/* Internal to lib/store: the queue of rows for the writer thread, serialized into chunks. store->lock
 * protects the queue; the writer thread owns the in-flight chunks. */
#pragma once

#include <glib.h>

#include "record/fields.h"
#include "store/write/store.h"

typedef struct {
    flow_record_t record; /* Its pointer to the packet summaries is invalid; they are encoded below. */
    uint32_t encoded_size;
    uint32_t text_size; /* The strings of `record` follow encoded_summaries. */
    bool is_new;
    uint8_t encoded_summaries[];
} queued_row_t;

typedef struct {
    size_t capacity, used;
    record_field_mask_t set_fields; /* In any of its rows. */
    alignas(queued_row_t) uint8_t bytes[];
} row_chunk_t;

/** Zero-initialize before use. */
typedef struct {
    GQueue pending, in_flight;
    size_t pending_bytes, in_flight_bytes;
} row_queue_t;

static inline size_t row_queue_get_bytes(const row_queue_t *queue)
{
    return queue->pending_bytes + queue->in_flight_bytes;
}

void row_queue_push(row_queue_t *queue, const flow_record_t *row, bool is_new);
/** Moves the oldest pending chunks to in_flight until in_flight_bytes >= min_bytes or none is pending. */
void row_queue_acquire_chunks(row_queue_t *queue, size_t min_bytes);
/** Frees the in-flight chunks. */
void row_queue_release_chunks(row_queue_t *queue);

/** Iterator over the rows in a list of chunks. Initialize with { chunks->head }. */
typedef struct {
    const GList *link;
    size_t offset;
} row_queue_iterator_t;

/** Returns the next row, or nullptr at the end. */
const queued_row_t *row_queue_iterator_next(row_queue_iterator_t *iterator);
