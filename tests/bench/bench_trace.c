/* Generates a benchmark trace by interleaving copies of flows from real captures, with rewritten addresses.
 * The sample captures contain only short flows, so some copies repeat their data packets to form long flows.
 * Prints the packet and flow counts as JSON. The output is deterministic. */
#include <glib.h>
#include <netinet/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <pcap/pcap.h>
#include <string.h>

enum {
    START_TIME = 1700000000,
    MAX_GAP_US = 2 * G_USEC_PER_SEC,         /* Below the idle timeout of every compared tool. */
    LONG_FLOW_US = 50 * G_USEC_PER_SEC,      /* Below the active timeout of every compared tool. */
    ARRIVAL_PERIOD_US = 60 * G_USEC_PER_SEC, /* Flows start within this period, at scale 1. */
    MAX_SEGMENT = 9000,
    HEADROOM = 128, /* Bytes reserved for the headers before a segment. */
    CLIENT_COUNT = 4093,
    SERVER_COUNT = 20011, /* Coprime to CLIENT_COUNT, so each copy has a unique address pair. */
    VXLAN_PORT = 4789,
};

typedef struct {
    const char *name;
    unsigned flows, packets; /* At scale 1. */
    unsigned long_flows;     /* The remaining packets are divided among these flows. */
    unsigned max_packets;    /* Limit per template flow. */
    bool ipv6, tunnel;
} traffic_profile_t;

static const traffic_profile_t profiles[] = {
    { "ordinary", 168000, 3000000, 400, 200 },
    { "phone", 72000, 2000000, 400, 200 },
    { "tiny", 1700000, 0, 0, 2 },
    { "huge", 8, 3000000, 8, 200 },
    { "ipv6", 168000, 3000000, 400, 200, .ipv6 = true },
    { "tunnel", 168000, 3000000, 400, 200, .tunnel = true },
};

/* A TCP or UDP header with its payload. */
typedef struct {
    uint8_t *bytes;
    unsigned length, payload, gap_us;
    uint8_t ttl;
    bool is_reply;
} trace_segment_t;

typedef struct {
    GArray *segments;
    char *first_sender;
    int64_t last_us;
    uint8_t proto;
    bool ipv6, closing, complete;
    unsigned data_begin, data_end; /* The segments that a long copy repeats. */
    uint32_t data_bytes[2];        /* Sequence number increment per repeat, for each side. */
} template_flow_t;

typedef struct {
    const template_flow_t *template_flow;
    unsigned copy_index, segment_index, repeat_count, repeat_index;
    int64_t time_us;
} flow_copy_t;

typedef struct {
    const traffic_profile_t *profile;
    GPtrArray *template_flows;
    pcap_dumper_t *out;
    uint64_t packets;
} trace_t;

static trace_segment_t *get_segment(const template_flow_t *flow, unsigned index)
{
    return &g_array_index(flow->segments, trace_segment_t, index);
}

static void free_template_flow(void *data)
{
    template_flow_t *flow = data;
    for (unsigned i = 0; i < flow->segments->len; i++)
        g_free(get_segment(flow, i)->bytes);
    g_array_unref(flow->segments);
    g_free(flow->first_sender);
    g_free(flow);
}

typedef struct {
    const uint8_t *addresses, *transport; /* Source, then destination. */
    unsigned address_size, length, payload;
    uint8_t proto, ttl, flags;
} parsed_frame_t;

/* Accepts only untruncated, unfragmented TCP and UDP packets in untagged Ethernet frames. */
static bool parse_frame(const uint8_t *bytes, unsigned size, parsed_frame_t *out)
{
    const uint8_t *ip = bytes + ETH_HLEN;
    if (size < ETH_HLEN + sizeof(struct ip) + sizeof(struct udphdr))
        return false;
    unsigned type = bytes[12] << 8 | bytes[13];
    if (type == ETHERTYPE_IP && ip[0] == 0x45 && !((ip[6] << 8 | ip[7]) & (IP_MF | IP_OFFMASK)))
        *out =
            (parsed_frame_t){ ip + 12, ip + 20, 4, (ip[2] << 8 | ip[3]) - 20, .proto = ip[9], .ttl = ip[8] };
    else if (type == ETHERTYPE_IPV6)
        *out = (parsed_frame_t){ ip + 8, ip + 40, 16, ip[4] << 8 | ip[5], .proto = ip[6], .ttl = ip[7] };
    else
        return false;
    if (out->length > MAX_SEGMENT || out->transport - bytes + out->length > size)
        return false;
    unsigned header = sizeof(struct udphdr);
    if (out->proto == IPPROTO_TCP && out->length >= sizeof(struct tcphdr)) {
        header = MAX((out->transport[12] >> 4) * 4U, sizeof(struct tcphdr));
        out->flags = out->transport[13];
    } else if (out->proto != IPPROTO_UDP) {
        return false;
    }
    out->payload = out->length - header;
    return header <= out->length;
}

static char *format_endpoint(const parsed_frame_t *frame, unsigned side)
{
    g_autofree char *address =
        g_base64_encode(frame->addresses + side * frame->address_size, frame->address_size);
    const uint8_t *port = frame->transport + 2 * side;
    return g_strdup_printf("%u %s %u", frame->proto, address, port[0] << 8 | port[1]);
}

static void add_segment(template_flow_t *flow, const parsed_frame_t *frame, bool is_reply, int64_t time_us)
{
    trace_segment_t segment = { g_memdup2(frame->transport, frame->length),    frame->length, frame->payload,
                                CLAMP(time_us - flow->last_us, 1, MAX_GAP_US), frame->ttl,    is_reply };
    g_array_append_val(flow->segments, segment);
    flow->last_us = time_us;
    flow->closing |= frame->flags & (TH_FIN | TH_RST);
    if (flow->closing || (frame->flags & TH_SYN) || (frame->payload == 0 && flow->data_end == 0))
        return;
    if (flow->data_end == 0)
        flow->data_begin = flow->segments->len - 1;
    flow->data_end = flow->segments->len;
    flow->data_bytes[is_reply] += frame->payload;
}

static void add_frame(trace_t *trace, GHashTable *flows, const parsed_frame_t *frame, int64_t time_us)
{
    g_autofree char *source = format_endpoint(frame, 0), *destination = format_endpoint(frame, 1);
    g_autofree char *key = strcmp(source, destination) < 0 ? g_strjoin(" ", source, destination, nullptr)
                                                           : g_strjoin(" ", destination, source, nullptr);
    template_flow_t *flow = g_hash_table_lookup(flows, key);
    if (!flow) {
        flow = g_new(template_flow_t, 1);
        *flow = (template_flow_t){ g_array_new(false, false, sizeof(trace_segment_t)), g_strdup(source),
                                   time_us, frame->proto, .ipv6 = frame->address_size == 16 };
        g_ptr_array_add(trace->template_flows, flow);
        g_hash_table_insert(flows, g_steal_pointer(&key), flow);
    }
    bool reused_ports = (frame->flags & TH_SYN) && (flow->closing || flow->data_end > 0);
    flow->complete |= reused_ports || flow->segments->len == trace->profile->max_packets;
    if (!flow->complete)
        add_segment(flow, frame, strcmp(source, flow->first_sender) != 0, time_us);
}

static void read_capture(trace_t *trace, const char *path)
{
    char error[PCAP_ERRBUF_SIZE];
    pcap_t *capture = pcap_open_offline(path, error);
    if (!capture) {
        g_printerr("skipping %s: %s\n", path, error);
        return;
    }
    g_autoptr(GHashTable) flows = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    struct pcap_pkthdr *header;
    const uint8_t *bytes;
    parsed_frame_t frame;
    while (pcap_datalink(capture) == DLT_EN10MB && pcap_next_ex(capture, &header, &bytes) == 1)
        if (parse_frame(bytes, header->caplen, &frame))
            add_frame(trace, flows, &frame,
                      (uint32_t)header->ts.tv_sec * (int64_t)G_USEC_PER_SEC + header->ts.tv_usec);
    pcap_close(capture);
}

/* Builds a frame from the innermost layer outwards by prepending headers. */
typedef struct {
    uint8_t *start;
    unsigned length;
} frame_builder_t;

static void prepend(frame_builder_t *frame, const void *bytes, unsigned length)
{
    frame->start -= length;
    frame->length += length;
    memcpy(frame->start, bytes, length);
}

static void prepend_ethernet(frame_builder_t *frame, uint16_t type)
{
    struct ether_header header = { { 2, 0, 0, 0, 0, 1 }, { 2, 0, 0, 0, 0, 2 }, htons(type) };
    prepend(frame, &header, sizeof(header));
}

static void prepend_ipv4(frame_builder_t *frame, uint8_t proto, uint8_t ttl, uint16_t id,
                         const uint32_t addresses[2])
{
    union {
        struct iphdr ip;
        uint16_t words[10];
    } header = { .ip = { .version = 4,
                         .ihl = 5,
                         .tot_len = htons(frame->length + 20),
                         .id = htons(id),
                         .frag_off = htons(IP_DF),
                         .ttl = ttl,
                         .protocol = proto,
                         .saddr = addresses[0],
                         .daddr = addresses[1] } };
    uint32_t sum = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(header.words); i++)
        sum += header.words[i];
    header.ip.check = 0xffff - sum % 0xffff;
    prepend(frame, &header, sizeof(header));
    prepend_ethernet(frame, ETHERTYPE_IP);
}

static void prepend_ipv6(frame_builder_t *frame, uint8_t proto, uint8_t ttl, const uint32_t addresses[2])
{
    struct ip6_hdr header = { .ip6_flow = htonl(6 << 28),
                              .ip6_plen = htons(frame->length),
                              .ip6_nxt = proto,
                              .ip6_hlim = ttl,
                              .ip6_src.s6_addr32 = { htonl(0x20010db8), 0, 0, addresses[0] },
                              .ip6_dst.s6_addr32 = { htonl(0x20010db8), 0, 0, addresses[1] } };
    prepend(frame, &header, sizeof(header));
    prepend_ethernet(frame, ETHERTYPE_IPV6);
}

static void prepend_vxlan(frame_builder_t *frame, unsigned copy_index, uint16_t id)
{
    const uint8_t vxlan[8] = { 0x08, [6] = 42 };
    prepend(frame, vxlan, sizeof(vxlan));
    struct udphdr udp = { .source = htons(49152 + copy_index % 16384),
                          .dest = htons(VXLAN_PORT),
                          .len = htons(frame->length + sizeof(udp)) };
    prepend(frame, &udp, sizeof(udp));
    prepend_ipv4(frame, IPPROTO_UDP, 64, id, (uint32_t[]){ htonl(0xc0000201), htonl(0xc0000202) });
}

static void add_to_be32(uint8_t *field, uint32_t increment)
{
    uint32_t value;
    memcpy(&value, field, sizeof(value));
    value = htonl(ntohl(value) + increment);
    memcpy(field, &value, sizeof(value));
}

static void write_packet(trace_t *trace, const flow_copy_t *copy)
{
    const template_flow_t *flow = copy->template_flow;
    const trace_segment_t *segment = get_segment(flow, copy->segment_index);
    uint8_t buffer[HEADROOM + MAX_SEGMENT];
    frame_builder_t frame = { buffer + sizeof(buffer) };
    prepend(&frame, segment->bytes, segment->length);
    if (flow->proto == IPPROTO_TCP) {
        add_to_be32(frame.start + offsetof(struct tcphdr, seq),
                    copy->repeat_index * flow->data_bytes[segment->is_reply]);
        add_to_be32(frame.start + offsetof(struct tcphdr, ack_seq),
                    copy->repeat_index * flow->data_bytes[!segment->is_reply]);
    }
    uint32_t addresses[2];
    addresses[segment->is_reply] =
        htonl(0xc6120001 + copy->copy_index % CLIENT_COUNT); /* 198.18.0.0/15 is for benchmarks. */
    addresses[!segment->is_reply] = htonl(0xc6130001 + copy->copy_index % SERVER_COUNT);
    uint16_t id = copy->segment_index + copy->repeat_index * flow->segments->len;
    if (flow->ipv6 || trace->profile->ipv6)
        prepend_ipv6(&frame, flow->proto, segment->ttl, addresses);
    else
        prepend_ipv4(&frame, flow->proto, segment->ttl, id, addresses);
    if (trace->profile->tunnel)
        prepend_vxlan(&frame, copy->copy_index, id);
    struct pcap_pkthdr header = { { START_TIME + copy->time_us / G_USEC_PER_SEC,
                                    copy->time_us % G_USEC_PER_SEC },
                                  frame.length,
                                  frame.length };
    pcap_dump((uint8_t *)trace->out, &header, frame.start);
    trace->packets++;
}

/* Advances `copy` to its next packet. Returns false if there is none. */
static bool advance_copy(flow_copy_t *copy)
{
    const template_flow_t *flow = copy->template_flow;
    if (++copy->segment_index == flow->data_end && copy->repeat_index < copy->repeat_count) {
        copy->segment_index = flow->data_begin;
        copy->repeat_index++;
    }
    if (copy->segment_index == flow->segments->len)
        return false;
    unsigned gap_us = get_segment(flow, copy->segment_index)->gap_us;
    if (copy->repeat_count > 0)
        gap_us = MIN(gap_us, LONG_FLOW_US / (copy->repeat_count + 1) / flow->segments->len);
    copy->time_us += MAX(gap_us, 1);
    return true;
}

static const template_flow_t *select_random_flow(GRand *random, const GPtrArray *flows)
{
    return g_ptr_array_index(flows, g_rand_int_range(random, 0, flows->len));
}

/* Returns `count` copies in order of start time, or nullptr if no template flow has enough data segments to
 * repeat. */
static flow_copy_t *plan_copies(const trace_t *trace, unsigned count, double scale)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GPtrArray) repeatable_flows = g_ptr_array_new();
    for (unsigned i = 0; i < trace->template_flows->len; i++) {
        template_flow_t *flow = g_ptr_array_index(trace->template_flows, i);
        if (flow->data_end - flow->data_begin >= MIN(8, trace->profile->max_packets))
            g_ptr_array_add(repeatable_flows, flow);
    }
    if (repeatable_flows->len == 0)
        return nullptr;
    flow_copy_t *copies = g_new(flow_copy_t, count);
    double remaining_packets = trace->profile->packets * scale;
    for (unsigned i = 0; i < count; i++) {
        copies[i] = (flow_copy_t){ select_random_flow(random, trace->template_flows), i,
                                   .time_us = ARRIVAL_PERIOD_US * scale * i / count };
        remaining_packets -= copies[i].template_flow->segments->len;
    }
    unsigned long_flows = (uint64_t)count * trace->profile->long_flows / trace->profile->flows;
    for (unsigned i = 0; i < long_flows && remaining_packets > 0; i++) {
        flow_copy_t *copy = &copies[(uint64_t)i * count / long_flows];
        copy->template_flow = select_random_flow(random, repeatable_flows);
        double packets = remaining_packets / (long_flows - i) *
                         (i + 1 < long_flows ? g_rand_double_range(random, 0.1, 1.9) : 1);
        copy->repeat_count = packets / (copy->template_flow->data_end - copy->template_flow->data_begin);
        remaining_packets -= packets;
    }
    return copies;
}

static int compare_time(const void *a, const void *b, void *)
{
    int64_t left = ((const flow_copy_t *)a)->time_us, right = ((const flow_copy_t *)b)->time_us;
    return (left > right) - (left < right);
}

static void interleave_copies(trace_t *trace, flow_copy_t *copies, unsigned count)
{
    g_autoptr(GSequence) active_copies = g_sequence_new(nullptr);
    for (unsigned started_count = 0; started_count < count || !g_sequence_is_empty(active_copies);) {
        GSequenceIter *first = g_sequence_get_begin_iter(active_copies);
        flow_copy_t *copy = g_sequence_iter_is_end(first) ? nullptr : g_sequence_get(first);
        if (!copy || (started_count < count && copies[started_count].time_us <= copy->time_us))
            copy = &copies[started_count++];
        else
            g_sequence_remove(first);
        write_packet(trace, copy);
        if (advance_copy(copy))
            g_sequence_insert_sorted(active_copies, copy, compare_time, nullptr);
    }
}

static const char *write_trace(trace_t *trace, const char *path, double scale)
{
    unsigned count = MAX(1, trace->profile->flows * scale);
    g_autofree flow_copy_t *copies = plan_copies(trace, count, scale);
    if (!copies)
        return "the captures contain no TCP or UDP flow with eight packets over Ethernet";
    pcap_t *dead_handle = pcap_open_dead(DLT_EN10MB, UINT16_MAX);
    trace->out = pcap_dump_open(dead_handle, path);
    pcap_close(dead_handle);
    if (!trace->out)
        return "cannot create the trace";
    interleave_copies(trace, copies, count);
    bool failed = pcap_dump_flush(trace->out) != 0 || ferror(pcap_dump_file(trace->out));
    pcap_dump_close(trace->out);
    if (failed)
        return "cannot write the trace: is the disk full?";
    g_print("{\"packets\": %" G_GUINT64_FORMAT ", \"flows\": %u}\n", trace->packets, count);
    return nullptr;
}

int main(int argc, char **argv)
{
    trace_t trace = {};
    for (size_t i = 0; argc > 4 && i < G_N_ELEMENTS(profiles); i++)
        if (strcmp(argv[2], profiles[i].name) == 0)
            trace.profile = &profiles[i];
    double scale = trace.profile ? g_ascii_strtod(argv[3], nullptr) : 0;
    if (!(scale > 0 && scale <= 40)) {
        g_printerr("usage: bench_trace OUT.pcap ordinary|phone|tiny|huge|ipv6|tunnel SCALE CAPTURE...\n"
                   "SCALE, at most 40, is the trace size in units of about 3 million packets.\n");
        return 2;
    }
    trace.template_flows = g_ptr_array_new_with_free_func(free_template_flow);
    for (int i = 4; i < argc; i++)
        read_capture(&trace, argv[i]);
    const char *error_message = write_trace(&trace, argv[1], scale);
    g_ptr_array_unref(trace.template_flows);
    if (error_message)
        g_printerr("%s: %s\n", argv[1], error_message);
    return error_message != nullptr;
}
