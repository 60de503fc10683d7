/* Loops over the lanes are written for auto-vectorization. The lanes are independent, so the result is the
 * same with or without SIMD instructions. */
#include "learn/tree/split.h"

#include <math.h>
#include <string.h>

#include "base/vector.h"

#define INLINE [[gnu::always_inline]] static inline

/* Without ivdep, GCC assumes that the arrays may overlap, and at -O2 leaves the loop scalar. */
#ifdef __clang__
#define FOR_EACH_LANE(l) for (size_t l = 0; (l) < LANES; (l)++)
#else
#define FOR_EACH_LANE(l) _Pragma("GCC ivdep") for (size_t l = 0; (l) < LANES; (l)++)
#endif

/* For up to MAX_DIRECT_SEARCH_SAMPLES samples, evaluating each sample's bins as thresholds is faster than
 * scanning a histogram. */
enum {
    LANES = MATRIX_LANES,
    MAX_DIRECT_SEARCH_SAMPLES = 64
};

/* LANES inputs of a node, and the best threshold so far for each. */
typedef struct {
    const uint8_t *bins;
    size_t stride, width;
    uint8_t low[LANES], high[LANES], best_bin[LANES];
    float best_cost[LANES];
} split_lanes_t;

splitter_t splitter_new(const matrix_t *matrix, const tree_parameters_t *tree_parameters, size_t class_count,
                        rng_t rng)
{
    return (splitter_t){ matrix, tree_parameters, rng, .left_weights = g_new(int32_t, class_count * LANES),
                         .histogram = tree_parameters->random_threshold_count
                                          ? nullptr
                                          : g_new0(int32_t, class_count * BIN_COUNT * LANES) };
}

void splitter_clear(splitter_t *splitter)
{
    g_free(splitter->left_weights);
    g_free(splitter->histogram);
}

/* Absolute error below 0.0003, and exact at powers of two. Unlike log2f, the result is identical on every
 * machine. */
INLINE float approximate_log2(float x)
{
    int32_t bits;
    memcpy(&bits, &x, sizeof(bits));
    float t = (float)(bits & 0x7fffff) * 0x1p-23F;
    return (float)((bits >> 23) - 127) + t + t * (1 - t) * (0.438F + t * (0.0803F * t - 0.2366F));
}

INLINE bool has_single_class(const splitter_t *splitter)
{
    return splitter->ranges[0].class_index == splitter->ranges[splitter->range_count - 1].class_index;
}

/* Computes each lane's cost for the split in splitter->left_weights (the sum of weight * entropy over both
 * sides), and updates the lane's best threshold. */
INLINE void compute_split_entropy(const splitter_t *splitter, split_lanes_t *lanes, const uint8_t *thresholds)
{
    int32_t left_total[LANES] = {}, total = 0;
    float inverse_left[LANES], inverse_right[LANES], cost[LANES] = {};
    for (size_t r = 0; r < splitter->range_count; r++) {
        total += splitter->ranges[r].weight;
        FOR_EACH_LANE (l)
            left_total[l] += splitter->left_weights[r * LANES + l];
    }
    FOR_EACH_LANE (l) {
        inverse_left[l] = 1 / (float)MAX(left_total[l], 1);
        inverse_right[l] = 1 / (float)MAX(total - left_total[l], 1);
    }
    bool merges_subclasses = !has_single_class(splitter);
    for (size_t r = 0; r < splitter->range_count; r++) {
        int32_t counts[LANES], weight = splitter->ranges[r].weight;
        memcpy(counts, splitter->left_weights + r * LANES, sizeof(counts));
        while (merges_subclasses && r + 1 < splitter->range_count &&
               splitter->ranges[r + 1].class_index == splitter->ranges[r].class_index) {
            weight += splitter->ranges[++r].weight;
            FOR_EACH_LANE (l)
                counts[l] += splitter->left_weights[r * LANES + l];
        }
        FOR_EACH_LANE (l) {
            float left = (float)counts[l], right = (float)(weight - counts[l]);
            cost[l] -= left * approximate_log2(left * inverse_left[l]) +
                       right * approximate_log2(right * inverse_right[l]);
        }
    }
    FOR_EACH_LANE (l) {
        bool is_better = (cost[l] < lanes->best_cost[l]) & (left_total[l] > 0) & (left_total[l] < total);
        uint8_t mask = -(uint8_t)is_better;
        lanes->best_cost[l] = is_better ? cost[l] : lanes->best_cost[l];
        lanes->best_bin[l] = (thresholds[l] & mask) | (lanes->best_bin[l] & ~mask);
    }
}

/* Computes each lane's minimum and maximum bin. Returns false if every lane is constant. */
INLINE bool find_bin_ranges(const splitter_t *splitter, split_lanes_t *lanes)
{
    uint8_t low[LANES], high[LANES] = {};
    memset(low, 0xff, sizeof(low));
    for (const weighted_index_t *entry = splitter->ranges[0].begin;
         entry < splitter->ranges[splitter->range_count - 1].end; entry++) {
        const uint8_t *bins = lanes->bins + entry->row * lanes->stride;
        FOR_EACH_LANE (l) {
            low[l] = MIN(low[l], bins[l]);
            high[l] = MAX(high[l], bins[l]);
        }
    }
    memcpy(lanes->low, low, sizeof(low));
    memcpy(lanes->high, high, sizeof(high));
    return memcmp(low, high, sizeof(low)) != 0;
}

INLINE void evaluate_thresholds(const splitter_t *splitter, split_lanes_t *lanes, const uint8_t *thresholds)
{
    for (size_t r = 0; r < splitter->range_count; r++) {
        int32_t left[LANES] = {};
        for (const weighted_index_t *entry = splitter->ranges[r].begin; entry < splitter->ranges[r].end;
             entry++) {
            const uint8_t *bins = lanes->bins + entry->row * lanes->stride;
            FOR_EACH_LANE (l)
                left[l] += entry->weight & -(int32_t)(bins[l] <= thresholds[l]);
        }
        memcpy(splitter->left_weights + r * LANES, left, sizeof(left));
    }
    compute_split_entropy(splitter, lanes, thresholds);
}

INLINE void fill_random_bytes(rng_t *rng, uint8_t *bytes)
{
    for (size_t l = 0; l < LANES; l += sizeof(uint64_t)) {
        uint64_t word = GUINT64_TO_LE(rng_next(rng));
        memcpy(bytes + l, &word, sizeof(word));
    }
}

INLINE void evaluate_random_thresholds(splitter_t *splitter, split_lanes_t *lanes)
{
    uint8_t thresholds[LANES];
    fill_random_bytes(&splitter->rng, thresholds);
    FOR_EACH_LANE (l)
        thresholds[l] = lanes->low[l] + (thresholds[l] * (uint8_t)(lanes->high[l] - lanes->low[l]) >> 8);
    evaluate_thresholds(splitter, lanes, thresholds);
}

/* splitter->histogram is all zero on entry and on return. */
INLINE void scan_histogram(splitter_t *splitter, split_lanes_t *lanes)
{
    for (size_t r = 0; r < splitter->range_count; r++) {
        int32_t *histogram = splitter->histogram + r * BIN_COUNT * LANES;
        for (const weighted_index_t *entry = splitter->ranges[r].begin; entry < splitter->ranges[r].end;
             entry++) {
            const uint8_t *bins = lanes->bins + entry->row * lanes->stride;
            int32_t weight = entry->weight;
            __builtin_prefetch(lanes->bins + entry[PREFETCH_DISTANCE].row * lanes->stride);
#pragma GCC unroll 4
            for (size_t l = 0; l < lanes->width; l++)
                histogram[bins[l] * LANES + l] += weight;
        }
    }
    memset(splitter->left_weights, 0, splitter->range_count * LANES * sizeof(int32_t));
    for (size_t bin = 0; bin < BIN_COUNT; bin++) {
        int32_t nonzero = 0;
        for (size_t r = 0; r < splitter->range_count; r++) {
            int32_t *restrict counts = splitter->histogram + (r * BIN_COUNT + bin) * LANES;
            int32_t *restrict left = splitter->left_weights + r * LANES;
            FOR_EACH_LANE (l) {
                nonzero |= counts[l];
                left[l] += counts[l];
                counts[l] = 0;
            }
        }
        uint8_t thresholds[LANES];
        memset(thresholds, (int)bin, sizeof(thresholds));
        if (nonzero)
            compute_split_entropy(splitter, lanes, thresholds);
    }
}

VECTORISED static void search_lanes(splitter_t *splitter, split_lanes_t *lanes)
{
    const weighted_index_t *begin = splitter->ranges[0].begin,
                           *end = splitter->ranges[splitter->range_count - 1].end;
    FOR_EACH_LANE (l)
        lanes->best_cost[l] = INFINITY;
    const tree_parameters_t *tree_parameters = splitter->tree_parameters;
    if (tree_parameters->random_threshold_count) {
        size_t threshold_count =
            tree_parameters->random_threshold_count +
            (splitter->matrix->width <= LANES ? tree_parameters->extra_threshold_count : 0);
        if (find_bin_ranges(splitter, lanes))
            for (size_t i = 0; i < threshold_count; i++)
                evaluate_random_thresholds(splitter, lanes);
    } else if (end - begin <= MAX_DIRECT_SEARCH_SAMPLES) {
        for (const weighted_index_t *entry = begin; entry < end; entry++)
            evaluate_thresholds(splitter, lanes, lanes->bins + entry->row * lanes->stride);
    } else {
        scan_histogram(splitter, lanes);
    }
}

/* split->bin is the highest bin on the left side. Moves it to the middle of the gap between the sides, which
 * generalizes better. */
static void centre_threshold(const splitter_t *splitter, split_t *split)
{
    const uint8_t *bins = splitter->matrix->bins + split->position;
    uint8_t gap = UINT8_MAX;
    for (const weighted_index_t *entry = splitter->ranges[0].begin;
         entry < splitter->ranges[splitter->range_count - 1].end && gap > 1; entry++) {
        uint8_t distance =
            bins[entry->row * splitter->matrix->stride] - split->bin - 1; /* Wraps for left samples. */
        gap = MIN(gap, distance);
    }
    split->bin += gap / 2;
}

/* With random thresholds, the sampled inputs are consecutive inputs from a random position. The other inputs
 * are evaluated only if those give no valid split. */
bool splitter_find_split(splitter_t *splitter, split_t *split)
{
    const matrix_t *matrix = splitter->matrix;
    bool is_random = splitter->tree_parameters->random_threshold_count > 0;
    size_t start = is_random && matrix->width > LANES ? rng_next_below(&splitter->rng, matrix->width) : 0;
    size_t sampled_count =
        has_single_class(splitter) ? splitter->tree_parameters->subclass_input_count : LANES;
    float best_cost = INFINITY;
    for (size_t offset = 0;
         offset < matrix->width && !(is_random && offset >= sampled_count && best_cost < INFINITY);
         offset += LANES) {
        size_t first = (start + offset) % matrix->width;
        split_lanes_t lanes = { matrix->bins + first, matrix->stride, MIN(matrix->width - offset, LANES) };
        search_lanes(splitter, &lanes);
        for (size_t l = 0; l < lanes.width; l++) {
            if (lanes.best_cost[l] < best_cost) {
                best_cost = lanes.best_cost[l];
                *split = (split_t){ (first + l) % matrix->width, lanes.best_bin[l] };
            }
        }
    }
    if (best_cost == INFINITY)
        return false;
    if (!is_random)
        centre_threshold(splitter, split);
    return true;
}
