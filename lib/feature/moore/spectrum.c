/* Only SPECTRUM_BINS bins are needed and nearly all time slots are empty, so the DFT is summed directly over
 * the non-empty slots. The cost is proportional to the packet count, not the duration. */
#include "feature/moore/spectrum.h"

#include <math.h>

#include "feature/context.h"

enum {
    LANES = 4,
    SLOTS_PER_S = 1000
};

/* Powers are quantized to this fraction of bin 0's power, so that rounding errors do not decide a rank. */
static constexpr double POWER_RESOLUTION = 0x1p-33;

typedef double complex_t __attribute__((vector_size(2 * sizeof(double))));

typedef struct {
    uint64_t index, packet_count;
} time_slot_t;

static size_t count_by_slot(const packet_summary_t *packets, size_t packet_count, unsigned side,
                            time_slot_t *slots)
{
    size_t count = 0;
    int64_t origin = 0;
    for (const packet_summary_t *packet = packets; packet < packets + packet_count; packet++) {
        if (!is_sent_by(packet, side))
            continue;
        if (count == 0)
            origin = packet->time_ns;
        uint64_t index = get_elapsed_ns(origin, packet->time_ns) / NS_PER_MS;
        if (count && slots[count - 1].index == index)
            slots[count - 1].packet_count++;
        else
            slots[count++] = (time_slot_t){ index, 1 };
    }
    return count;
}

/* Accumulates LANES slots into `bins`, interleaved for instruction-level parallelism. A slot's term for each
 * bin follows from the recurrence z(j + 1) = 2 cos(angle) z(j) - z(j - 1). */
static void add_slots(complex_t *bins, const time_slot_t *slots, double angle_per_slot)
{
    complex_t previous[LANES], term[LANES];
    double factor[LANES];
    for (unsigned lane = 0; lane < LANES; lane++) {
        double weight = (double)slots[lane].packet_count, sine = 0, cosine = 1;
        if (slots[lane].index)
            sincos(angle_per_slot * (double)slots[lane].index, &sine, &cosine);
        previous[lane] = (complex_t){ cosine, -sine } * weight;
        term[lane] = (complex_t){ weight, 0 };
        factor[lane] = 2 * cosine;
    }
    for (unsigned bin = 0; bin < SPECTRUM_BINS; bin++) {
        bins[bin] += (term[0] + term[1]) + (term[2] + term[3]);
        for (unsigned lane = 0; lane < LANES; lane++) {
            complex_t next = factor[lane] * term[lane] - previous[lane];
            previous[lane] = term[lane];
            term[lane] = next;
        }
    }
}

/* Writes bin indexes to `top_bins` by descending quantized power; ties go to the lower index. */
static void rank_bins(const complex_t *bins, unsigned count, unsigned *top_bins)
{
    double scale = 1 / (POWER_RESOLUTION * bins[0][0] * bins[0][0]);
    int64_t top_keys[SPECTRUM_RANKS] = {};
    for (unsigned bin = 0; bin < count; bin++) {
        complex_t squares = bins[bin] * bins[bin];
        int64_t key = lrint((squares[0] + squares[1]) * scale) * SPECTRUM_BINS + (SPECTRUM_BINS - 1 - bin);
        for (unsigned rank = 0; rank < SPECTRUM_RANKS; rank++) {
            int64_t smaller_key = MIN(top_keys[rank], key);
            top_keys[rank] = MAX(top_keys[rank], key);
            key = smaller_key;
        }
    }
    for (unsigned rank = 0; rank < SPECTRUM_RANKS; rank++)
        top_bins[rank] = SPECTRUM_BINS - 1 - top_keys[rank] % SPECTRUM_BINS;
}

static double get_frequency_arctan(spectrum_cache_t *cache, unsigned order, unsigned bin)
{
    double *cached = &cache->arctans[order][bin];
    if (bin && *cached == 0)
        *cached = atan(ldexp(SLOTS_PER_S * bin, -(int)order));
    return *cached;
}

static void compute_spectrum(feature_context_t *context, unsigned side)
{
    size_t packet_count = context->flow->summary_count;
    const packet_summary_t *packets = feature_context_get_packets(context);
    time_slot_t *slots = feature_context_get_scratch(context, (packet_count + LANES) * sizeof(*slots));
    size_t count = count_by_slot(packets, packet_count, side, slots);
    unsigned order = 0, bin_count = 0, top_bins[SPECTRUM_RANKS] = { 0, 1, 2 };

    if (count) {
        order = g_bit_storage(4 * slots[count - 1].index + 3);
        bin_count = MIN(SPECTRUM_BINS, (UINT64_C(1) << order) / 2 + 1);
    }
    if (count > 1) { /* A single slot has equal power in its three bins. */
        complex_t bins[SPECTRUM_BINS] = {};
        double angle_per_slot = 2 * M_PI / (double)(UINT64_C(1) << order);
        memset(slots + count, 0, LANES * sizeof(*slots));
        for (size_t i = 0; i < count; i += LANES)
            add_slots(bins, slots + i, angle_per_slot);
        rank_bins(bins, bin_count, top_bins);
    }
    for (unsigned rank = 0; rank < SPECTRUM_RANKS; rank++)
        context->spectra.ranked[side][rank] =
            rank < bin_count ? get_frequency_arctan(&context->spectra, order, top_bins[rank])
                             : FEATURE_MISSING;
}

double spectrum_get_ranked_frequency(feature_context_t *context, unsigned side, unsigned rank)
{
    if (feature_context_mark_cached(context, ANALYSIS_SPECTRUM + side))
        compute_spectrum(context, side);
    return context->spectra.ranked[side][rank - 1];
}
