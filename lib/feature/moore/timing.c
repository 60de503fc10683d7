#include "feature/moore/timing.h"

#include <math.h>
#include <netinet/in.h>

#include "feature/context.h"

enum {
    BULK_MIN_PACKETS = 3,
    IDLE_THRESHOLD_NS = 2 * NS_PER_S,
    BANDWIDTH_INTERVAL_NS = 100 * NS_PER_MS
};

/* Consecutive payload packets from one side. */
typedef struct {
    const packet_summary_t *first, *last;
    uint32_t packet_count;
} payload_run_t;

static void end_run(timing_modes_t *modes, const payload_run_t *run)
{
    if (run->packet_count >= BULK_MIN_PACKETS) {
        modes->transitions++;
        modes->time_ns[MODE_BULK] += get_elapsed_ns(run->first->time_ns, run->last->time_ns);
    }
}

static timing_modes_t compute_modes(const packet_summary_t *packets, size_t count)
{
    timing_modes_t modes = {};
    payload_run_t run = {};
    for (const packet_summary_t *packet = packets; packet < packets + count; packet++) {
        uint64_t interarrival_ns = packet > packets ? get_elapsed_ns(packet[-1].time_ns, packet->time_ns) : 0;
        modes.time_ns[MODE_IDLE] += interarrival_ns > IDLE_THRESHOLD_NS ? interarrival_ns : 0;
        if (!packet->payload_length)
            continue;
        if (!run.first || packet_summary_get_side(run.first) != packet_summary_get_side(packet)) {
            end_run(&modes, &run);
            run = (payload_run_t){ .first = packet };
        }
        run.last = packet;
        run.packet_count++;
    }
    end_run(&modes, &run);
    modes.transitions += modes.transitions && run.packet_count < BULK_MIN_PACKETS;
    return modes;
}

static const timing_modes_t *get_modes(feature_context_t *context)
{
    if (feature_context_mark_cached(context, ANALYSIS_MODES))
        context->modes = compute_modes(feature_context_get_packets(context), context->flow->summary_count);
    return &context->modes;
}

double timing_compute_transitions(feature_context_t *context, unsigned, unsigned)
{
    return get_modes(context)->transitions;
}

double timing_compute_mode_time(feature_context_t *context, unsigned, unsigned mode)
{
    return ns_to_seconds(get_modes(context)->time_ns[mode]);
}

double timing_compute_duration(feature_context_t *context, unsigned, unsigned)
{
    const packet_summary_t *packets = feature_context_get_packets(context);
    size_t count = context->flow->summary_count;
    return count ? ns_to_seconds(get_elapsed_ns(packets[0].time_ns, packets[count - 1].time_ns))
                 : FEATURE_MISSING;
}

double timing_compute_mode_percent(feature_context_t *context, unsigned side, unsigned mode)
{
    double duration = timing_compute_duration(context, side, 0);
    return duration > 0 ? 100 * timing_compute_mode_time(context, side, mode) / duration : FEATURE_MISSING;
}

double timing_compute_max_idle_time(feature_context_t *context, unsigned side, unsigned)
{
    return volume_get_counter(context, side, VOLUME_PACKETS) == 1
               ? 0
               : series_compute_interarrival(context, side, STAT_MAX);
}

double timing_compute_throughput(feature_context_t *context, unsigned side, unsigned)
{
    double duration = timing_compute_duration(context, side, 0);
    double bytes = context->flow->proto == IPPROTO_TCP
                       ? sequence_get_counter(context, side, SEQUENCE_UNIQUE_BYTES)
                       : volume_get_counter(context, side, VOLUME_DATA_BYTES);
    return duration > 0 && bytes != FEATURE_MISSING ? rint(bytes / duration) : FEATURE_MISSING;
}

double timing_compute_bandwidth(feature_context_t *context, unsigned side, unsigned)
{
    const packet_summary_t *packets = feature_context_get_packets(context), *interval_start = nullptr;
    double max_rate = FEATURE_MISSING;
    uint64_t bytes = 0;
    for (const packet_summary_t *packet = packets; packet < packets + context->flow->summary_count;
         packet++) {
        if (!is_sent_by(packet, side))
            continue;
        if (!interval_start) {
            interval_start = packet;
            continue;
        }
        bytes += WIRE_HEADER_BYTES + get_ip_length(packet);
        uint64_t elapsed = get_elapsed_ns(interval_start->time_ns, packet->time_ns);
        if (elapsed >= BANDWIDTH_INTERVAL_NS) {
            max_rate = MAX(max_rate, (double)bytes / ns_to_seconds(elapsed));
            interval_start = packet;
            bytes = 0;
        }
    }
    return max_rate;
}
