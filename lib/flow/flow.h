/* A flow as seen by later stages: its endpoints, its counters and the packet summaries of its window. */
#pragma once

#include <stdint.h>

#include "base/addr.h"
#include "base/error.h"
#include "flow/dialogue.h"
#include "flow/message_sizes.h"
#include "flow/payload_summary.h"
#include "packet/packet_summary.h"

/** The initial packets of a flow that are summarized: until payload_packets of them have carried payload, and
 * at most max_packets. */
typedef struct {
    uint32_t payload_packets; /* FLOW_WINDOW_ALL (0): the entire flow. */
    uint32_t max_packets;
} flow_window_t;

enum {
    FLOW_WINDOW_DEFAULT = 4,
    FLOW_WINDOW_ALL = 0,
    FLOW_WINDOW_MAX_PACKETS = 4000000
};

static inline flow_window_t flow_window_make(uint32_t payload_packets)
{
    uint64_t max_packets = payload_packets ? 16 + 4 * (uint64_t)payload_packets : FLOW_WINDOW_MAX_PACKETS;
    return (flow_window_t){ payload_packets,
                            max_packets < FLOW_WINDOW_MAX_PACKETS ? max_packets : FLOW_WINDOW_MAX_PACKETS };
}

/** Parses a number of payload packets, or "all". */
int flow_window_parse(const char *text, uint32_t *payload_packets, ntc_error_t *err);

/* The numeric values of end reasons and quality flags are stored in the database: append only. */
#define FLOW_END_REASONS(X) \
    X(FIN, "fin")           \
    X(RST, "rst")           \
    X(IDLE, "idle")         \
    X(ACTIVE, "active")     \
    X(EVICTED, "evicted")   \
    X(SHUTDOWN, "shutdown") \
    X(EOF, "eof")           \
    X(REUSED, "reused")     \
    X(CLOCK, "clock")       \
    X(CRASH, "crash")       \
    X(LOST, "lost")

#define FLOW_QUALITY_FLAGS(X)   \
    X(MID_STREAM, "mid-stream") \
    X(ONE_WAY, "one-way")       \
    X(TRUNCATED, "truncated")   \
    X(OFFLOADED, "offloaded")   \
    X(CONTINUED, "continued")   \
    X(NO_SYN, "no-syn")         \
    X(CAPPED, "capped")

#define AS_END(name, text) FLOW_END_##name,
typedef enum : uint8_t {
    FLOW_OPEN,
    FLOW_END_REASONS(AS_END) FLOW_END_COUNT
} flow_end_reason_t;
#undef AS_END

#define AS_BIT_NUMBER(name, text) FLOW_QUALITY_BIT_##name,
#define AS_BIT(name, text) FLOW_##name = 1 << FLOW_QUALITY_BIT_##name,
enum {
    FLOW_QUALITY_FLAGS(AS_BIT_NUMBER) FLOW_QUALITY_COUNT
};
enum {
    FLOW_QUALITY_FLAGS(AS_BIT)
};
#undef AS_BIT_NUMBER
#undef AS_BIT

/** The numbers are stored. */
typedef enum : uint8_t {
    NAME_SOURCE_NONE,
    NAME_SOURCE_TLS,
    NAME_SOURCE_QUIC,
    NAME_SOURCE_HTTP,
    NAME_SOURCE_DNS
} name_source_t;

/** Two-element arrays are indexed by side_t. The provider of a flow_t defines the lifetime of
 * server_name and packet_summaries. */
typedef struct {
    addr_t addr[SIDE_COUNT];
    uint16_t port[SIDE_COUNT];
    uint16_t vlan; /* 0: untagged. */
    uint8_t proto;
    flow_end_reason_t end_reason;
    uint16_t quality; /* Bit mask of FLOW_QUALITY_FLAGS. */
    name_source_t server_name_source;
    int64_t first_ns, last_ns;
    uint64_t packets[SIDE_COUNT], bytes[SIDE_COUNT], payload_bytes[SIDE_COUNT];
    dialogue_t dialogue;
    message_sizes_t message_sizes;
    const char *server_name; /* A lower-case host name, or nullptr. */

    /* Features use only the fields below, the protocol, the ports, and whether the server address is
     * multicast or broadcast. */
    payload_summary_t payload_summary[SIDE_COUNT];
    uint32_t summary_count;
    const packet_summary_t *packet_summaries; /* In capture order; timestamps may decrease. */
} flow_t;

enum {
    FLOW_GROUP_SIZE = ADDR_TEXT_SIZE + 16
};

/** Formats the default group of a flow for data splits: its server address, protocol and port. */
const char *flow_format_group(const flow_t *flow, char name[FLOW_GROUP_SIZE]);
