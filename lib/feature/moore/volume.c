#include "feature/moore/volume.h"

#include <math.h>

#include "feature/context.h"

static void add_payload(volume_stats_t *volume, const packet_summary_t *packet)
{
    if (volume->counts[VOLUME_DATA_PACKETS]++ == 0) {
        volume->min_payload = packet->payload_length;
        volume->first_data_ns = packet->time_ns;
    }
    volume->last_data_ns = packet->time_ns;
    volume->counts[VOLUME_DATA_BYTES] += packet->payload_length;
    volume->min_payload = MIN(volume->min_payload, packet->payload_length);
    volume->max_payload = MAX(volume->max_payload, packet->payload_length);
    if (packet->payload_captured != SUMMARY_ALL_CAPTURED &&
        packet->payload_captured < packet->payload_length) {
        volume->counts[VOLUME_TRUNCATED_PACKETS]++;
        volume->counts[VOLUME_TRUNCATED_BYTES] += packet->payload_length - packet->payload_captured;
    }
}

static void compute_volume(feature_context_t *context)
{
    const packet_summary_t *packets = feature_context_get_packets(context);
    context->volume[SIDE_CLIENT] = context->volume[SIDE_SERVER] = (volume_stats_t){};
    for (uint32_t i = 0, count = context->flow->summary_count; i < count; i++) {
        volume_stats_t *volume = &context->volume[packet_summary_get_side(&packets[i])];
        volume->counts[VOLUME_PACKETS]++;
        if (packets[i].payload_length)
            add_payload(volume, &packets[i]);
    }
}

static const volume_stats_t *get_volume(feature_context_t *context, unsigned side)
{
    if (feature_context_mark_cached(context, ANALYSIS_VOLUME))
        compute_volume(context);
    return &context->volume[side];
}

double volume_get_counter(feature_context_t *context, unsigned side, unsigned counter)
{
    return (double)get_volume(context, side)->counts[counter];
}

double volume_get_max_payload(feature_context_t *context, unsigned side, unsigned)
{
    const volume_stats_t *volume = get_volume(context, side);
    return volume->counts[VOLUME_PACKETS] ? volume->max_payload : FEATURE_MISSING;
}

double volume_get_min_payload(feature_context_t *context, unsigned side, unsigned)
{
    const volume_stats_t *volume = get_volume(context, side);
    return volume->min_payload ? volume->min_payload : FEATURE_MISSING;
}

double volume_get_mean_payload(feature_context_t *context, unsigned side, unsigned)
{
    const uint64_t *counts = get_volume(context, side)->counts;
    if (counts[VOLUME_DATA_PACKETS] == 0)
        return FEATURE_MISSING;
    /* The 0.001 in the divisor is part of the published definition. */
    return floor((double)counts[VOLUME_DATA_BYTES] / ((double)counts[VOLUME_DATA_PACKETS] + 0.001));
}

double volume_get_data_duration(feature_context_t *context, unsigned side, unsigned)
{
    const volume_stats_t *volume = get_volume(context, side);
    if (volume->counts[VOLUME_DATA_PACKETS] == 0)
        return FEATURE_MISSING;
    return ns_to_seconds(get_elapsed_ns(volume->first_data_ns, volume->last_data_ns));
}
