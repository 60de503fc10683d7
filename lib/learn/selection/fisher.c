#include "learn/selection/fisher.h"

#include "model/input.h"
#include "model/model.h"

double fisher_compute_score(const dataset_moments_t *class_moments, size_t count)
{
    double weight = 0, offset = 0, between_class = 0, within_class = 0, origin = 0;
    for (size_t k = 0; k < count; k++) {
        /* Relative to one class mean, so that equal means give exactly 0. */
        origin = weight > 0 ? origin : class_moments[k].mean;
        weight += class_moments[k].weight;
        offset += class_moments[k].weight * (class_moments[k].mean - origin);
    }
    for (size_t k = 0; k < count && weight > 0; k++) {
        double distance = class_moments[k].mean - origin - offset / weight;
        between_class += class_moments[k].weight * distance * distance;
        within_class += class_moments[k].weight * class_moments[k].variance;
    }
    if (between_class == 0)
        return 0;
    return between_class < within_class * FISHER_MAX_SCORE ? between_class / within_class : FISHER_MAX_SCORE;
}

/* Sums are relative to the first value (`origin`), which avoids cancellation when values are large and
 * close. */
typedef struct {
    double origin, weight, sum, sum_of_squares;
} moment_accumulator_t;

static void accumulate_value(moment_accumulator_t *accumulator, double value, double weight)
{
    if (accumulator->weight == 0)
        accumulator->origin = value;
    value -= accumulator->origin;
    accumulator->weight += weight;
    accumulator->sum += weight * value;
    accumulator->sum_of_squares += weight * value * value;
}

static dataset_moments_t get_moments(const moment_accumulator_t *accumulator)
{
    if (accumulator->weight == 0)
        return (dataset_moments_t){};
    double mean = accumulator->sum / accumulator->weight;
    return (dataset_moments_t){ accumulator->weight, accumulator->origin + mean,
                                MAX(accumulator->sum_of_squares / accumulator->weight - mean * mean, 0) };
}

void fisher_compute_moments(const uint32_t *ordered_bits, const dataset_row_t *rows, size_t row_count,
                            size_t class_count, dataset_moments_t *class_moments)
{
    moment_accumulator_t accumulators[MODEL_MAX_CLASSES] = {};
    for (size_t r = 0; r < row_count; r++)
        if (rows[r].partition != PARTITION_TEST && ordered_bits[r] != float_to_ordered_bits(INPUT_MISSING))
            accumulate_value(&accumulators[rows[r].label], ordered_bits_to_float(ordered_bits[r]),
                             rows[r].weight);
    for (size_t k = 0; k < class_count; k++)
        class_moments[k] = get_moments(&accumulators[k]);
}

/* The class and the rest get equal weight; otherwise a small class could not affect the score. Missing
 * values are excluded; otherwise every TCP feature would score for separating TCP from UDP. */
static double score_one_vs_rest(const double *class_weights, const double *total_weights, size_t first_bin)
{
    moment_accumulator_t sides[2] = {};
    double cumulative_weight = 0;
    for (size_t bin = first_bin; bin < BIN_COUNT; bin++) {
        double rank = cumulative_weight + total_weights[bin] / 2;
        cumulative_weight += total_weights[bin];
        if (class_weights[bin] > 0)
            accumulate_value(&sides[0], rank, class_weights[bin]);
        if (total_weights[bin] > class_weights[bin])
            accumulate_value(&sides[1], rank, total_weights[bin] - class_weights[bin]);
    }
    double present_fraction =
        sides[0].weight > 0 ? sides[0].weight / (sides[0].weight + class_weights[0] * (double)first_bin) : 0;
    dataset_moments_t moments[2] = { get_moments(&sides[0]), get_moments(&sides[1]) };
    for (size_t side = 0; side < 2; side++)
        moments[side].weight = moments[side].weight > 0;
    return fisher_compute_score(moments, 2) * present_fraction;
}

static void score_input(const dataset_t *dataset, const uint8_t *bins, size_t first_bin, double *scores)
{
    const dataset_row_t *rows = dataset_get_rows(dataset, PHASE_EVALUATION);
    g_autofree double *weights = g_new0(double, (size_t)dataset->class_count * BIN_COUNT);
    double total_weights[BIN_COUNT] = {};
    for (size_t r = 0; r < dataset->row_count; r++)
        if (rows[r].partition != PARTITION_TEST)
            weights[rows[r].label * BIN_COUNT + bins[r]] += rows[r].weight;
    for (size_t i = 0; i < (size_t)dataset->class_count * BIN_COUNT; i++)
        total_weights[i % BIN_COUNT] += weights[i];
    for (size_t k = 0; k < dataset->class_count; k++) {
        double score = score_one_vs_rest(weights + k * BIN_COUNT, total_weights, first_bin);
        scores[k] = MAX(scores[k], score);
    }
}

void fisher_score_column(const dataset_t *dataset, const dataset_column_t *column, double *scores)
{
    if (!dataset->hyperparameters.filter_by_class) {
        double score = fisher_compute_score(dataset_resolve_offset(dataset, column->moments_offset),
                                            dataset->class_count);
        *scores = MAX(*scores, score);
        return;
    }

    for (size_t input = 0; input < column->input_count; input++)
        score_input(dataset, dataset_get_bins(dataset, column, PHASE_EVALUATION, input), input == 0, scores);
}
