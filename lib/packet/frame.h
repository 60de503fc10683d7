/* A raw captured packet, from an interface or a file. */
#pragma once

#include <pcap/pcap.h>
#include <stdint.h>

#include "base/clock.h"

/** Timestamps are clamped to this value (year 2106), so that their sums and differences cannot overflow. */
constexpr int64_t FRAME_MAX_SECONDS = 0xffffffff;

typedef struct {
    const uint8_t *data;
    uint32_t captured_length, wire_length; /* Bytes at `data`, and bytes on the wire. */
    int64_t time_ns;
    int link_type; /* DLT_EN10MB and so on. */
    uint32_t mtu;  /* Of the capture interface; 0 if it is unknown. */
} frame_t;

/** `header` must come from a pcap handle that was opened with nanosecond precision. */
static inline frame_t frame_from_pcap(int link_type, const struct pcap_pkthdr *header, const uint8_t *data)
{
    /* The seconds field of a pcap file is unsigned, but libpcap returns it as signed. */
    int64_t time_ns = (uint32_t)header->ts.tv_sec * NS_PER_S + (uint32_t)header->ts.tv_usec;
    return (frame_t){ data, header->caplen, header->len, time_ns, link_type };
}

bool frame_is_link_type_supported(int link_type);
/** Returns NTC_EINPUT, with a message that names link_type and the supported link types. */
int frame_reject_link_type(int link_type, ntc_error_t *err);
