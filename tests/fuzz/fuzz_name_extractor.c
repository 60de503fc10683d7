/* Fuzzes stream tracking and reassembly. The input is a sequence of packets, each with a 5-byte header:
 * flags, time delta, sequence number (2 bytes) and payload length. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "flow/names/name_extractor.h"
#include "fuzz/fuzzer.h"
#include "fuzz/name_checks.h"
#include "packet/byte_reader.h"

enum {
    RECORD_HEADER_SIZE = 5,
    /* The low bits of the flags byte are the TCP flags FIN, SYN and RST; TH_ACK is also in its own position.
     */
    FLAG_TRUNCATED = 1 << 3,
    FLAG_REVERSED = 1 << 5,
    FLAG_DNS = 1 << 6,
    FLAG_UDP = 1 << 7
};

static packet_t decode_packet(const uint8_t *header, uint32_t length, int64_t time_ns)
{
    uint8_t flags = header[0];
    bool is_reversed = flags & FLAG_REVERSED;
    packet_t packet = { .key.proto = flags & FLAG_UDP ? IPPROTO_UDP : IPPROTO_TCP,
                        .summary = { .time_ns = time_ns,
                                     .seq = load_be16(header + 2) - UINT32_C(100), /* It wraps around. */
                                     .payload_length = length + !!(flags & FLAG_TRUNCATED),
                                     .tcp_flags = flags & (TH_FIN | TH_SYN | TH_RST | TH_ACK),
                                     .flags = flags & FLAG_UDP ? SUMMARY_NO_TCP : 0 },
                        .payload = header + RECORD_HEADER_SIZE,
                        .payload_captured = length };
    packet.key.port[is_reversed] = 40000;
    packet.key.port[!is_reversed] = flags & FLAG_DNS ? 53 : 443;
    return packet;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    name_extractor_t *extractor = name_extractor_new();
    int64_t time_ns = 0;
    for (size_t offset = 0; offset + RECORD_HEADER_SIZE <= size;) {
        const uint8_t *header = data + offset;
        offset += RECORD_HEADER_SIZE;
        time_ns += header[1] * NS_PER_S;
        packet_t packet = decode_packet(header, MIN(header[4], size - offset), time_ns);
        offset += packet.payload_captured;
        name_event_t *events = name_extractor_add_packet(extractor, &packet, 0);
        for (const name_event_t *event = events; event; event = event->next)
            check_result(nullptr, &event->result);
        name_event_free_list(events);
    }
    name_extractor_free(extractor);
    return 0;
}
