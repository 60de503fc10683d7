/* The state of the streams in which a name is searched. A stream is one direction of a TCP or UDP flow. This
 * is a set-associative cache of fixed size: a stream without a slot is recognized by its content alone. */
#pragma once

#include <glib.h>

#include "dissect/client_stream.h"
#include "dissect/quic_initial.h"
#include "packet/packet.h"

enum {
    STREAM_CACHE_MAX_MEMORY = 32 << 20 /* For the reassembly buffers of all streams. */
};

typedef struct {
    reassembly_t reassembly;
    union {
        client_stream_t tcp;
        quic_client_t quic;
    };
} stream_search_t;

typedef enum : uint8_t {
    STREAM_AWAITING_DATA, /* Its first sequence number is known. */
    STREAM_SEARCHING,
    STREAM_FINISHED
} stream_state_t;

typedef struct {
    struct stream_node *node; /* Set if STREAM_SEARCHING, unless consumed_length is all of the state. */
    union {
        uint32_t first_seq;   /* Unless STREAM_FINISHED. */
        uint32_t last_seen_s; /* If STREAM_FINISHED. */
    };
    uint16_t consumed_length; /* This and suspended_tick: of a TCP search without a node. */
    uint8_t suspended_tick;
    stream_state_t state;
} stream_slot_t;

typedef struct {
    uint32_t set_index, tag;
} stream_key_t;

typedef struct stream_cache stream_cache_t; /* Not thread-safe. */

/** Returns the key of the stream that `endpoint` (PACKET_SRC or PACKET_DST) sends. */
stream_key_t stream_key_make(const packet_key_t *key, uint32_t flow_hash, int endpoint);

/** `handler` receives a DISSECT_TOO_LARGE result for each stream that is evicted with buffered data. */
stream_cache_t *stream_cache_new(const name_handler_t *handler);
void stream_cache_free(stream_cache_t *cache); /* Accepts nullptr. */

void stream_cache_prefetch(const stream_cache_t *cache, stream_key_t key);
/** Returns nullptr if `key` has no slot. */
stream_slot_t *stream_cache_find(stream_cache_t *cache, stream_key_t key);
/** True for a search without a node that has timed out; stream_cache_suspend_search evicts only the others.
 */
bool stream_cache_has_timed_out(const stream_slot_t *slot, int64_t time_ns);
/** Returns a new slot in the state STREAM_AWAITING_DATA. `key` must not have one. */
stream_slot_t *stream_cache_insert(stream_cache_t *cache, stream_key_t key);
void stream_cache_remove(stream_cache_t *cache, stream_slot_t *slot);

/** Moves the search out of `slot`, or starts one at first_seq. The caller must then pass it to
 * stream_cache_suspend_search, or clear its reassembly. */
stream_search_t stream_cache_resume_search(stream_cache_t *cache, stream_slot_t *slot);
/** Moves `search` into `slot`. Evicts the other searches that have timed out at time_ns, or that exceed
 * STREAM_CACHE_MAX_MEMORY. */
void stream_cache_suspend_search(stream_cache_t *cache, stream_slot_t *slot, const stream_search_t *search,
                                 int64_t time_ns);
