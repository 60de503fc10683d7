/* The state of one open flow, and the per-flow logic: client and server assignment, and TCP connection
 * tracking. */
#pragma once

#include "flow/flow.h"
#include "flow/tcp_stream.h"
#include "flow/timeline.h"
#include "flow/window_pool.h"
#include "packet/packet.h"

/** The networks in which a flow is seen; see network_match.h. */
typedef struct {
    uint32_t ids[SIDE_COUNT]; /* This and ttls: of each side's first packet. */
    uint32_t alias_id;        /* If has_alias: a further network that carries the same packets. */
    uint16_t first_ip_id;
    uint8_t ttls[SIDE_COUNT];
    uint8_t known_sides; /* Bit mask of 1 << side_t. */
    bool has_alias;
    bool is_suspected_copy; /* It started with NETWORK_MATCH_SUSPECTED_COPY. */
} flow_networks_t;

/** Fields accessed for every packet come first, for cache locality. */
typedef struct {
    uint64_t key_extension;   /* Protocol, VLANs and ICMP identifier of the flow key. */
    int64_t last_activity_ns; /* This and started_ns are on the table's packet clock. */
    union {
        int64_t started_ns;
        struct {
            uint32_t older, newer; /* If is_dormant: the adjacent slots in the table's list. */
        } dormant_links;
    };
    uint16_t mss;                            /* The largest MSS announced by either side. */
    uint8_t syn_sides, fin_sides, isn_sides; /* Bit masks of 1 << side_t. */
    message_sizes_state_t message_sizes_state;
    bool has_rst : 1;
    bool past_handshake : 1; /* TCP: a non-SYN, non-RST segment was seen. Otherwise: a second packet. */
    bool is_mirrored : 1;    /* Duplicates of its packets were detected. */
    bool window_full : 1;
    bool window_changed : 1; /* This and has_unreported_packets: since the last event. */
    bool has_unreported_packets : 1;
    bool was_reported : 1;
    bool in_established_queue : 1;   /* Its expiry timer is in the wheel that is evicted last. */
    bool active_since_scheduled : 1; /* A packet arrived after its expiry timer was set. */
    bool needs_dns_lookup : 1;       /* The flow is new, or its client and server were swapped. */
    bool is_dormant : 1;          /* Its record ended at the idle timeout; a later packet may continue it. */
    bool has_earlier_payload : 1; /* An earlier record of this connection had payload in its window. */
    /* An ordinary packet changes only its counters; see table.c. Every event clears it. */
    bool is_steady : 1;
    tcp_stream_t stream;
    flow_networks_t networks;
    flow_t flow;              /* The entry owns its server_name and packet_summaries. */
    uint32_t isn[SIDE_COUNT]; /* If no SYN was seen: the first sequence number - 1. */
    uint32_t summary_capacity, window_payload_packets;
    uint32_t source_index, hash;
    payload_prefix_t payload_prefixes[SIDE_COUNT];
    flow_timeline_t *timeline; /* nullptr while all packets are in one minute. */
} flow_entry_t;

/** What all entries of a table share. */
typedef struct {
    flow_window_t window;
    unsigned payload_bytes;
    window_pool_t window_pool;
} flow_entry_context_t;

/** Initializes `entry` from the key of `packet`, without adding the packet. Returns the sender's side. */
side_t flow_entry_init(flow_entry_t *entry, const packet_t *packet, uint64_t key_extension);
/** After the active or idle timeout: resets the counters and the window, and keeps the key, the server name
 * and the TCP state. */
void flow_entry_start_continuation(flow_entry_t *entry, flow_entry_context_t *context);
void flow_entry_free_buffers(flow_entry_t *entry, flow_entry_context_t *context);

/** True if the packet starts a new TCP connection between the same endpoints. */
bool flow_entry_is_superseded(const flow_entry_t *entry, side_t side, const packet_summary_t *summary);

/** True if the packet continues the connection of a dormant entry. */
bool flow_entry_is_resumed_by(const flow_entry_t *entry, side_t side, const packet_summary_t *summary);

/** Adds `packet`, sent by `side`. Returns the packet's quality flags (FLOW_TRUNCATED, FLOW_OFFLOADED). */
unsigned flow_entry_add_packet(flow_entry_t *entry, side_t side, const packet_t *packet,
                               flow_entry_context_t *context);

/** The part of flow_entry_add_packet that every packet needs: the counters and the stream positions. */
unsigned flow_entry_count_packet(flow_entry_t *entry, side_t side, const packet_t *packet,
                                 flow_entry_context_t *context);

/** True while packets are added to the window or to the message sizes. */
static inline bool flow_entry_is_recording(const flow_entry_t *entry)
{
    return !(entry->window_full && entry->message_sizes_state.is_finished);
}

static inline bool flow_entry_has_both_fins(const flow_entry_t *entry)
{
    return entry->fin_sides == BOTH_SIDES;
}

/** Returns FLOW_END_FIN or FLOW_END_RST if the connection is closed, else FLOW_OPEN. */
static inline flow_end_reason_t flow_entry_get_close_reason(const flow_entry_t *entry)
{
    return flow_entry_has_both_fins(entry) ? FLOW_END_FIN : entry->has_rst ? FLOW_END_RST : FLOW_OPEN;
}

/** Recomputes FLOW_ONE_WAY, FLOW_MID_STREAM and FLOW_NO_SYN. Call it before emitting a flow event. */
void flow_entry_update_quality(flow_entry_t *entry);
