/* Decoding, flow hashing, deduplication and name extraction: the part of the packet path that needs the frame
 * but not the flow table, and can therefore run on another thread. */
#pragma once

#include "base/prefetch.h"
#include "flow/dedup.h"
#include "flow/names/name_extractor.h"
#include "flow/settings.h"

/** A packet ready for the flow table, independent of its frame. It must not be moved: packet.payload points
 * to `payload`. */
typedef struct {
    uint64_t key_extension;  /* Protocol, VLANs and ICMP identifier of the flow key. */
    uint32_t hash;           /* Of the flow key; direction-independent and never 0. */
    counter_t decode_status; /* Unless COUNTER_in_flows, only the time and last_ethertype are valid. */
    dedup_status_t dedup_status;
    name_event_t *name_events; /* Usually nullptr. Freed by preprocessed_packet_release. */
    packet_t packet;
    uint32_t original_network_id; /* Set for DEDUP_OTHER_NETWORK. */
    alignas(CACHE_LINE_SIZE) uint8_t payload[PAYLOAD_INSPECTED_BYTES];
} preprocessed_packet_t;

/** The start of a preprocessed_packet_t, which is accessed for every packet. */
constexpr size_t PREPROCESSED_HEADER_SIZE = offsetof(preprocessed_packet_t, packet.datagram);
static_assert(PREPROCESSED_HEADER_SIZE <= 2 * CACHE_LINE_SIZE);

typedef struct {
    flow_settings_t settings;
    uint64_t seeds[4]; /* Random, to prevent hash flooding. */
    int64_t last_ns;
    name_extractor_t *name_extractor; /* Owned by the meter. Only one copy of a preprocessor may be in use. */
    dedup_cache_t dedup_cache;
} preprocessor_t;

/** Call before the first frame of a file. Clears dedup_cache and name_extractor if first_ns is early enough
 * to end all open flows (see flow_settings_is_clock_reset). */
void preprocessor_begin_source(preprocessor_t *preprocessor, int64_t first_ns);

void preprocessor_process_frame(preprocessor_t *preprocessor, const frame_t *frame,
                                preprocessed_packet_t *preprocessed);

/** Call once for each packet from preprocessor_process_frame, after its last use. */
static inline void preprocessed_packet_release(const preprocessed_packet_t *preprocessed)
{
    if (preprocessed->name_events)
        name_event_free_list(preprocessed->name_events);
}
