/* The header fields that are retained for each packet in a flow's window. */
#pragma once

#include <stdint.h>

typedef enum {
    SIDE_CLIENT,
    SIDE_SERVER,
    SIDE_COUNT
} side_t;

/** As a bit mask of 1 << side_t. */
constexpr unsigned BOTH_SIDES = 1 << SIDE_CLIENT | 1 << SIDE_SERVER;

enum {
    SUMMARY_FROM_SERVER = 1 << 0,       /* Equals SIDE_SERVER. */
    SUMMARY_NO_TCP = 1 << 1,            /* No TCP fields: not TCP, a non-first fragment, or truncated. */
    SUMMARY_OPTIONS_TRUNCATED = 1 << 2, /* The snap length truncated the TCP options. */
    SUMMARY_MSS = 1 << 3,               /* This and the following flags: TCP options present. */
    SUMMARY_WINDOW_SCALE = 1 << 4,
    SUMMARY_TIMESTAMP = 1 << 5,
    SUMMARY_SACK_PERMITTED = 1 << 6,
    SUMMARY_DSACK = 1 << 7, /* The first SACK block is a D-SACK (RFC 2883). */
};

enum {
    SUMMARY_ALL_CAPTURED = UINT16_MAX
};

typedef struct {
    int64_t time_ns;
    uint32_t seq, ack;
    uint32_t payload_length; /* Transport payload bytes, according to the headers. */
    uint16_t header_length;  /* IP and transport headers; the rest of the IP length is payload. */
    uint16_t window;
    uint16_t payload_captured; /* Payload bytes captured, or SUMMARY_ALL_CAPTURED. */
    uint16_t mss_or_urgent;    /* The MSS if SUMMARY_MSS, else the urgent pointer if URG is set. */
    uint8_t tcp_flags;         /* As on the wire: TH_SYN and so on. */
    uint8_t flags;
    uint8_t ttl;
    uint8_t window_scale : 4;
    uint8_t sack_blocks : 3;
    uint8_t is_later_fragment : 1;
} packet_summary_t;

static_assert(sizeof(packet_summary_t) == 32, "two packet summaries fill a cache line");

static inline side_t packet_summary_get_side(const packet_summary_t *summary)
{
    return summary->flags & SUMMARY_FROM_SERVER;
}
