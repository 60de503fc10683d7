/* The per-flow context of feature computation. It caches the analyses that several features use; each is
 * computed on first use. */
#pragma once

#include <glib.h>
#include <netinet/in.h>

#include "base/clock.h"
#include "feature/first_packets.h"
#include "feature/moore/sequence.h"
#include "feature/moore/series.h"
#include "feature/moore/spectrum.h"
#include "feature/moore/tcp.h"
#include "feature/moore/timing.h"
#include "feature/moore/volume.h"
#include "feature/registry.h"

/* Bit indexes of cached_mask. An analysis that is cached per side or per series has one index for each. */
typedef enum {
    ANALYSIS_PACKETS,
    ANALYSIS_FIRST_PACKETS,
    ANALYSIS_VOLUME,
    ANALYSIS_TCP,
    ANALYSIS_SEQUENCE,
    ANALYSIS_MODES,
    ANALYSIS_SPECTRUM,
    ANALYSIS_MOMENTS = ANALYSIS_SPECTRUM + SIDE_SELECTOR_COUNT,
    ANALYSIS_QUARTILES = ANALYSIS_MOMENTS + SERIES_COUNT,
    ANALYSIS_COUNT = ANALYSIS_QUARTILES + SERIES_COUNT,
} feature_analysis_t;

/** A buffer that is reused across flows. */
typedef struct {
    void *data;
    size_t size;
} feature_scratch_t;

struct feature_context {
    const flow_t *flow;
    uint64_t cached_mask; /* One bit per feature_analysis_t. */
    const packet_summary_t *packets;
    feature_scratch_t reordered, scratch_buffer;

    first_packets_t first_packets;
    volume_stats_t volume[SIDE_COUNT];
    tcp_side_stats_t tcp[SIDE_COUNT];
    sequence_stats_t sequence[SIDE_COUNT];
    timing_modes_t modes;
    series_t series[SERIES_COUNT];
    spectrum_cache_t spectra;
};

static_assert(ANALYSIS_COUNT <= 64, "cached_mask needs one bit per analysis");

static inline bool feature_context_is_cached(const feature_context_t *context, feature_analysis_t analysis)
{
    return context->cached_mask >> analysis & 1;
}

/** Marks `analysis` as cached. Returns true if it was not cached before; the caller must then compute it. */
static inline bool feature_context_mark_cached(feature_context_t *context, feature_analysis_t analysis)
{
    if (feature_context_is_cached(context, analysis))
        return false;
    context->cached_mask |= UINT64_C(1) << analysis;
    return true;
}

/** Returns the flow's packet summaries with non-decreasing timestamps. Each side's packets stay in capture
 * order and are assigned that side's timestamps in ascending order; the two sides are then merged by
 * time. */
const packet_summary_t *feature_context_get_packets(feature_context_t *context);

/** Returns a buffer of at least `size` bytes, valid until the next call. */
void *feature_context_get_scratch(feature_context_t *context, size_t size);
void feature_context_clear(feature_context_t *context);

static inline bool is_sent_by(const packet_summary_t *packet, unsigned side)
{
    return packet_summary_get_side(packet) != (side ^ 1);
}

/** Encodes `number` as a categorical value that differs between TCP and UDP, where equal numbers are
 * unrelated. */
static inline double make_transport_key(const feature_context_t *context, unsigned number)
{
    return 2 * number + (context->flow->proto == IPPROTO_UDP);
}

static inline double ns_to_seconds(uint64_t ns)
{
    return (double)ns / NS_PER_S;
}

/** Returns end_ns - start_ns in unsigned arithmetic, so no timestamps cause signed overflow. */
static inline uint64_t get_elapsed_ns(int64_t start_ns, int64_t end_ns)
{
    return (uint64_t)end_ns - (uint64_t)start_ns;
}
