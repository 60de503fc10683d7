#include "feature/moore/series.h"

#include "feature/context.h"
#include "feature/moore/sort.h"

/* Writes the `measure` of each packet of `side` to `values` and returns their count. The filter is
 * branchless, because the direction of a packet is unpredictable. */
static size_t collect_values(const packet_summary_t *packets, size_t packet_count, series_measure_t measure,
                             unsigned side, uint64_t *values)
{
    size_t count = 0;
    for (const packet_summary_t *packet = packets; packet < packets + packet_count; packet++) {
        values[count] = measure == MEASURE_INTERARRIVAL_TIME ? (uint64_t)packet->time_ns
                        : measure == MEASURE_IP_LENGTH       ? get_ip_length(packet)
                                                             : packet->header_length;
        count += is_sent_by(packet, side);
    }
    if (measure != MEASURE_INTERARRIVAL_TIME || count == 0)
        return count;
    for (size_t i = 1; i < count; i++)
        values[i - 1] = values[i] - values[i - 1];
    return count - 1;
}

static double compute_quartile(const uint64_t *sorted, size_t count, unsigned quartile)
{
    size_t position = (count - 1) * quartile, lower = position / 4, upper = (position + 3) / 4;
    return (double)sorted[lower] + (double)(sorted[upper] - sorted[lower]) * (double)(position % 4) / 4;
}

static void compute_statistics(feature_context_t *context, series_measure_t measure, unsigned side,
                               bool with_quartiles)
{
    unsigned series_index = measure * SIDE_SELECTOR_COUNT + side;
    series_t *series = &context->series[series_index];
    size_t packet_count = context->flow->summary_count;
    const packet_summary_t *packets = feature_context_get_packets(context);
    uint64_t *values = feature_context_get_scratch(context, 2 * packet_count * sizeof(*values));
    size_t count = collect_values(packets, packet_count, measure, side, values);

    if (feature_context_mark_cached(context, ANALYSIS_MOMENTS + series_index)) {
        moments_t moments = {};
        for (size_t i = 0; i < count; i++)
            moments_add(&moments, values[i]);
        series->moments = moments;
    }
    if (with_quartiles && count) {
        sort_values(values, values + packet_count, count);
        for (unsigned i = 0; i < G_N_ELEMENTS(series->quartiles); i++)
            series->quartiles[i] = compute_quartile(values, count, i + 1);
    }
}

static inline double get_statistic(feature_context_t *context, series_measure_t measure, unsigned side,
                                   series_statistic_t statistic)
{
    unsigned series_index = measure * SIDE_SELECTOR_COUNT + side;
    bool is_quartile = statistic >= STAT_Q1 && statistic <= STAT_Q3;
    if (is_quartile ? feature_context_mark_cached(context, ANALYSIS_QUARTILES + series_index)
                    : !feature_context_is_cached(context, ANALYSIS_MOMENTS + series_index))
        compute_statistics(context, measure, side, is_quartile);

    const series_t *series = &context->series[series_index];
    if (series->moments.count == 0)
        return FEATURE_MISSING;
    switch (statistic) {
    case STAT_MIN:
        return (double)series->moments.min;
    case STAT_MAX:
        return (double)series->moments.max;
    case STAT_MEAN:
        return moments_get_mean(&series->moments);
    case STAT_VARIANCE:
        return moments_get_variance(&series->moments);
    default:
        return series->quartiles[statistic - STAT_Q1];
    }
}

double series_compute_interarrival(feature_context_t *context, unsigned side, unsigned statistic)
{
    double value = get_statistic(context, MEASURE_INTERARRIVAL_TIME, side, statistic);
    if (value == FEATURE_MISSING)
        return value;
    return value / (statistic == STAT_VARIANCE ? NS_PER_S * NS_PER_S : NS_PER_S);
}

double series_compute_ip_length(feature_context_t *context, unsigned side, unsigned statistic)
{
    return get_statistic(context, MEASURE_IP_LENGTH, side, statistic);
}

double series_compute_wire_length(feature_context_t *context, unsigned side, unsigned statistic)
{
    double value = series_compute_ip_length(context, side, statistic);
    return value == FEATURE_MISSING || statistic == STAT_VARIANCE ? value : value + WIRE_HEADER_BYTES;
}

double series_compute_header_length(feature_context_t *context, unsigned side, unsigned statistic)
{
    return get_statistic(context, MEASURE_HEADER_LENGTH, side, statistic);
}
