#include "store/write/queue.h"

#include "base/prefetch.h"
#include "store/db/packet_summary_codec.h"
#include "taxonomy/class_name.h"

enum {
    CHUNK_BYTES = 32 << 10,
    /* The queue is larger than the processor cache. These cover a typical row, two rows ahead. */
    PREFETCH_BYTES = sizeof(queued_row_t) + 3 * CACHE_LINE_SIZE,
    PREFETCH_OFFSET = 2 * PREFETCH_BYTES
};

static size_t get_entry_size(size_t data_size)
{
    const size_t align = alignof(queued_row_t);
    return (sizeof(queued_row_t) + data_size + align - 1) / align * align;
}

void row_queue_push(row_queue_t *queue, const flow_record_t *row, bool is_new)
{
    size_t text_size = record_get_text_size(row);
    size_t max_size = get_entry_size(summary_codec_get_max_size(row->flow.summary_count) + text_size);
    row_chunk_t *chunk = g_queue_peek_tail(&queue->pending);
    if (!chunk || chunk->capacity - chunk->used < max_size) {
        size_t size = MAX(max_size, CHUNK_BYTES);
        chunk = g_malloc(sizeof(*chunk) + size);
        *chunk = (row_chunk_t){ .capacity = size };
        g_queue_push_tail(&queue->pending, chunk);
        queue->pending_bytes += size;
    }
    queued_row_t *queued = (queued_row_t *)(chunk->bytes + chunk->used);
    prefetch_for_write((const char *)queued + PREFETCH_OFFSET, PREFETCH_BYTES);
    queued->record = *row;
    queued->record.predicted_class = row->predicted_class ?: CLASS_UNKNOWN;
    queued->is_new = is_new;
    chunk->set_fields |= record_get_set_fields(&queued->record);
    queued->encoded_size = row->flow.summary_count && !row->has_stored_summaries
                               ? summary_codec_encode(&row->flow, queued->encoded_summaries)
                               : 0;
    queued->text_size = text_size;
    record_copy_text(&queued->record, (char *)queued->encoded_summaries + queued->encoded_size);
    chunk->used += get_entry_size(queued->encoded_size + text_size);
}

void row_queue_acquire_chunks(row_queue_t *queue, size_t min_bytes)
{
    for (row_chunk_t *chunk;
         queue->in_flight_bytes < min_bytes && (chunk = g_queue_pop_head(&queue->pending));) {
        g_queue_push_tail(&queue->in_flight, chunk);
        queue->pending_bytes -= chunk->capacity;
        queue->in_flight_bytes += chunk->capacity;
    }
}

void row_queue_release_chunks(row_queue_t *queue)
{
    g_queue_clear_full(&queue->in_flight, g_free);
    queue->in_flight_bytes = 0;
}

const queued_row_t *row_queue_iterator_next(row_queue_iterator_t *iterator)
{
    if (!iterator->link)
        return nullptr;
    const row_chunk_t *chunk = iterator->link->data;
    const queued_row_t *queued = (const queued_row_t *)(chunk->bytes + iterator->offset);
    prefetch_for_read((const char *)queued + PREFETCH_OFFSET, PREFETCH_BYTES);
    iterator->offset += get_entry_size(queued->encoded_size + queued->text_size);
    if (iterator->offset == chunk->used)
        *iterator = (row_queue_iterator_t){ iterator->link->next };
    return queued;
}
