#include "feature/first_packets.h"

#include "feature/context.h"

/* Returns payload packet `packet_number` (1-based) of `side`, or nullptr. */
static const packet_summary_t *get_payload_packet(feature_context_t *context, unsigned side,
                                                  unsigned packet_number)
{
    first_packets_t *cache = &context->first_packets;
    if (feature_context_mark_cached(context, ANALYSIS_FIRST_PACKETS)) {
        *cache = (first_packets_t){};
        unsigned count[SIDE_SELECTOR_COUNT] = {};
        const packet_summary_t *packets = feature_context_get_packets(context);
        for (uint32_t i = 0; i < context->flow->summary_count; i++) {
            const packet_summary_t *packet = &packets[i];
            side_t sender = packet_summary_get_side(packet);
            if (packet->payload_length && count[sender] < FIRST_PACKET_COUNT)
                cache->packets[sender][count[sender]++] = packet;
            if (packet->payload_length && count[SIDE_BOTH] < FIRST_PACKET_COUNT)
                cache->packets[SIDE_BOTH][count[SIDE_BOTH]++] = packet;
        }
    }
    return cache->packets[side][packet_number - 1];
}

static double compute_protocol(feature_context_t *context, unsigned, unsigned)
{
    return context->flow->proto;
}

static bool has_ports(const flow_t *flow)
{
    return flow->proto == IPPROTO_TCP || flow->proto == IPPROTO_UDP;
}

static double compute_port_key(feature_context_t *context, unsigned side, unsigned bucket_width)
{
    const flow_t *flow = context->flow;
    return has_ports(flow) ? make_transport_key(context, flow->port[side] / bucket_width) : FEATURE_MISSING;
}

static double compute_ports_equal(feature_context_t *context, unsigned, unsigned)
{
    const flow_t *flow = context->flow;
    return has_ports(flow) ? flow->port[SIDE_CLIENT] == flow->port[SIDE_SERVER] : FEATURE_MISSING;
}

static double compute_is_multicast(feature_context_t *context, unsigned side, unsigned)
{
    return addr_is_multicast_or_broadcast(&context->flow->addr[side]);
}

static double compute_payload_size(feature_context_t *context, unsigned side, unsigned packet_number)
{
    const packet_summary_t *packet = get_payload_packet(context, side, packet_number);
    if (!packet)
        return FEATURE_MISSING;
    return side == SIDE_BOTH && packet_summary_get_side(packet) == SIDE_SERVER
               ? -(double)packet->payload_length
               : packet->payload_length;
}

static double compute_size_remainder(feature_context_t *context, unsigned side, unsigned divisor)
{
    const packet_summary_t *packet = get_payload_packet(context, side, 1);
    return packet ? packet->payload_length % divisor : FEATURE_MISSING;
}

static double compute_size_difference(feature_context_t *context, unsigned, unsigned packet_number)
{
    const packet_summary_t *client = get_payload_packet(context, SIDE_CLIENT, packet_number);
    const packet_summary_t *server = get_payload_packet(context, SIDE_SERVER, packet_number);
    return client && server ? (double)server->payload_length - client->payload_length : FEATURE_MISSING;
}

enum {
    SIZE_STAT_MIN,
    SIZE_STAT_MAX,
    SIZE_STAT_RANGE
};

static double compute_size_statistic(feature_context_t *context, unsigned side, unsigned statistic)
{
    unsigned min_size = UINT_MAX, max_size = 0;
    for (unsigned packet_number = 1;
         packet_number <= FIRST_PACKET_COUNT && get_payload_packet(context, side, packet_number);
         packet_number++) {
        unsigned payload = get_payload_packet(context, side, packet_number)->payload_length;
        min_size = MIN(min_size, payload);
        max_size = MAX(max_size, payload);
    }
    if (!max_size)
        return FEATURE_MISSING;
    return statistic == SIZE_STAT_MIN ? min_size : max_size - (statistic == SIZE_STAT_RANGE ? min_size : 0);
}

static double compute_interarrival_time(feature_context_t *context, unsigned side, unsigned packet_number)
{
    const packet_summary_t *packet = get_payload_packet(context, side, packet_number);
    if (!packet)
        return FEATURE_MISSING;
    return ns_to_seconds(
        get_elapsed_ns(get_payload_packet(context, side, packet_number - 1)->time_ns, packet->time_ns));
}

// clang-format off
#define NUMERIC(name, unit, text) { name, unit, text, FEATURE_NUMERIC, FEATURE_NETWORK_INVARIANT, 1 }
#define SIGNED_SIZE(n) \
    { NUMERIC("size_" #n, "bytes", "Payload of payload packet " #n "; negative if the server sent it."), \
      compute_payload_size, SIDE_BOTH, n }
#define SIDE_SIZE(role, side, n) \
    { NUMERIC("size_" #role #n, "bytes", "Payload of the " #role "'s payload packet " #n "."), \
      compute_payload_size, side, n }
#define INTERARRIVAL_TIME(n) \
    { { "gap_" #n, "s", "Time to payload packet " #n " from the one before.", FEATURE_NUMERIC, 0, 1 }, \
      compute_interarrival_time, SIDE_BOTH, n }

static const feature_definition_t definitions[] = {
    { { "protocol", "number", "The IP protocol.", FEATURE_NUMERIC, FEATURE_NETWORK_INVARIANT },
      compute_protocol },
    { { "service", FEATURE_UNIT_TRANSPORT_KEY,
        "The server's port; missing for other protocols than TCP and UDP.",
        FEATURE_CATEGORICAL, FEATURE_USES_PORT | FEATURE_NETWORK_INVARIANT },
      compute_port_key, SIDE_SERVER, 1 },
    /* Not network-invariant: unrelated servers on non-standard ports often fall in a trained range. */
    { { "service_range", FEATURE_UNIT_TRANSPORT_KEY, "The server's port divided by 16, rounded down.",
        FEATURE_CATEGORICAL, FEATURE_USES_PORT },
      compute_port_key, SIDE_SERVER, 16 },
    { { "same_ports", "Y/N", "Whether both ends use the same port.", FEATURE_BOOLEAN,
        FEATURE_NETWORK_INVARIANT }, compute_ports_equal },
    { { "multicast", "Y/N", "Whether the server is a multicast address or 255.255.255.255.", FEATURE_BOOLEAN,
        FEATURE_NETWORK_INVARIANT }, compute_is_multicast, SIDE_SERVER },
    SIGNED_SIZE(1), SIGNED_SIZE(2), SIGNED_SIZE(3), SIGNED_SIZE(4),
    SIDE_SIZE(client, SIDE_CLIENT, 1), SIDE_SIZE(client, SIDE_CLIENT, 2),
    SIDE_SIZE(server, SIDE_SERVER, 1), SIDE_SIZE(server, SIDE_SERVER, 2),
    { NUMERIC("size_remainder", "bytes", "The first payload's size modulo 4."),
      compute_size_remainder, SIDE_BOTH, 4 },
    { NUMERIC("size_difference", "bytes", "The server's first payload size minus the client's."),
      compute_size_difference, SIDE_BOTH, 1 },
    { NUMERIC("size_least", "bytes", "The smallest of the first four payloads."),
      compute_size_statistic, SIDE_BOTH, SIZE_STAT_MIN },
    { NUMERIC("size_most", "bytes", "The largest of the first four payloads."),
      compute_size_statistic, SIDE_BOTH, SIZE_STAT_MAX },
    { NUMERIC("size_range", "bytes", "The largest of the first four payloads minus the smallest."),
      compute_size_statistic, SIDE_BOTH, SIZE_STAT_RANGE },
    INTERARRIVAL_TIME(2), INTERARRIVAL_TIME(3), INTERARRIVAL_TIME(4),
};
// clang-format on

const feature_set_t first_packets_features = { definitions, G_N_ELEMENTS(definitions) };
