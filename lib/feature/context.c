#include "feature/context.h"

#include "feature/moore/sort.h"

static void *reserve_scratch(feature_scratch_t *scratch, size_t size)
{
    if (size > scratch->size) {
        g_free(scratch->data);
        scratch->size = MAX(size, 2 * scratch->size);
        scratch->data = g_malloc(scratch->size);
    }
    return scratch->data;
}

void *feature_context_get_scratch(feature_context_t *context, size_t size)
{
    return reserve_scratch(&context->scratch_buffer, size);
}

void feature_context_clear(feature_context_t *context)
{
    g_free(context->reordered.data);
    g_free(context->scratch_buffer.data);
}

/* Iterates over one side's packets in capture order. */
typedef struct {
    const packet_summary_t *packet;
    const uint64_t *times, *end; /* Ascending, as offsets from INT64_MIN. */
} side_iterator_t;

static side_iterator_t make_side_iterator(const flow_t *flow, side_t side, uint64_t *times, uint64_t *scratch)
{
    size_t count = 0;
    for (uint32_t i = 0; i < flow->summary_count; i++)
        if (is_sent_by(&flow->packet_summaries[i], side))
            times[count++] = get_elapsed_ns(INT64_MIN, flow->packet_summaries[i].time_ns);
    sort_values(times, scratch, count);
    return (side_iterator_t){ flow->packet_summaries, times, times + count };
}

/* Advances to the next packet sent by `side`. Returns false if there is none. */
static bool seek_next_packet(side_iterator_t *iterator, side_t side)
{
    if (iterator->times == iterator->end)
        return false;
    while (!is_sent_by(iterator->packet, side))
        iterator->packet++;
    return true;
}

static side_iterator_t *select_earlier_side(side_iterator_t *client, side_iterator_t *server)
{
    bool client_has_next = seek_next_packet(client, SIDE_CLIENT),
         server_has_next = seek_next_packet(server, SIDE_SERVER);
    if (!client_has_next || !server_has_next)
        return client_has_next ? client : server;
    if (*client->times == *server->times)
        return client->packet < server->packet ? client : server;
    return *client->times < *server->times ? client : server;
}

/* Sorts the timestamps, not the packets: sorting packets would make a backward clock step look like
 * out-of-order TCP segments. */
static const packet_summary_t *reorder_packets(feature_context_t *context)
{
    size_t count = context->flow->summary_count;
    uint64_t *times = feature_context_get_scratch(context, 2 * count * sizeof(*times));
    side_iterator_t client = make_side_iterator(context->flow, SIDE_CLIENT, times, times + count);
    side_iterator_t server =
        make_side_iterator(context->flow, SIDE_SERVER, times + (client.end - times), times + count);

    packet_summary_t *packets = reserve_scratch(&context->reordered, count * sizeof(*packets));
    for (size_t i = 0; i < count; i++) {
        side_iterator_t *iterator = select_earlier_side(&client, &server);
        packets[i] = *iterator->packet++;
        packets[i].time_ns = (int64_t)(*iterator->times++ + (uint64_t)INT64_MIN);
    }
    return packets;
}

const packet_summary_t *feature_context_get_packets(feature_context_t *context)
{
    if (feature_context_mark_cached(context, ANALYSIS_PACKETS)) {
        const packet_summary_t *summaries = context->flow->packet_summaries;
        bool has_time_reversal = false;
        for (uint32_t i = 1; i < context->flow->summary_count; i++)
            has_time_reversal |= summaries[i].time_ns < summaries[i - 1].time_ns;
        context->packets = has_time_reversal ? reorder_packets(context) : summaries;
    }
    return context->packets;
}
