/* Packet deduplication: detects the duplicates produced by a mirror port or by capture on several
 * interfaces. */
#pragma once

#include "packet/packet.h"

/** Whether a packet duplicates a recent one. */
typedef enum : uint8_t {
    DEDUP_UNIQUE,
    DEDUP_DUPLICATE_IF_MIRRORED, /* Identical, but possibly a retransmission. */
    DEDUP_DUPLICATE,
    DEDUP_OTHER_NETWORK, /* Identical to a packet with another network_id. */
} dedup_status_t;

enum {
    DEDUP_SET_COUNT = 256,
    DEDUP_WAY_COUNT = 4
};

typedef struct {
    int64_t time_ns;
    uint32_t fingerprint_high;
    uint32_t network_id;
} dedup_entry_t;

typedef struct {
    uint32_t fingerprint_lows[DEDUP_WAY_COUNT]; /* Adjacent, so that one instruction compares them. */
    uint8_t occurrence_counts[DEDUP_WAY_COUNT];
    uint8_t newest_way; /* The ways are replaced in FIFO order. */
    dedup_entry_t entries[DEDUP_WAY_COUNT];
} dedup_set_t;

/** A set-associative cache of recent packet fingerprints. Zero-initialize it. */
typedef struct {
    dedup_set_t sets[DEDUP_SET_COUNT];
} dedup_cache_t;

/** Looks up `packet` in `cache` and records it. The packet's frame must still be valid. key_extension is that
 * of its preprocessed_packet_t. Sets *original_network_id for DEDUP_OTHER_NETWORK. */
dedup_status_t dedup_check_packet(dedup_cache_t *cache, const packet_t *packet, uint64_t key_extension,
                                  uint32_t *original_network_id);
