#include "learn/ensemble/calibrate.h"

#include <glib.h>

/* Target accuracy of the predictions that are not rejected. */
static constexpr double TARGET_PRECISION = 0.985;
/* Lower, because applications are about 0.007 more precise on new captures than out of bag. */
static constexpr double APPLICATION_TARGET_PRECISION = 0.98;

/* Bounds of the reject threshold, in percent. The validation data has no traffic of unseen classes, so a low
 * vote fraction is rejected regardless of its validation accuracy. */
enum {
    MIN_THRESHOLD_STEP = 60,
    MIN_HIERARCHICAL_THRESHOLD_STEP = 48, /* The subclass votes lower the fraction of unseen traffic. */
    MIN_APPLICATION_THRESHOLD_STEP = 30,
    MAX_THRESHOLD_STEP = 90
};

static void merge_bins(calibration_bin_t *sum, const calibration_bin_t *addend)
{
    sum->weight += addend->weight;
    sum->correct_weight += addend->correct_weight;
    sum->vote_fraction_sum += addend->vote_fraction_sum;
}

void calibration_add_prediction(calibration_histogram_t *histogram, float vote_fraction, bool is_correct,
                                double weight)
{
    merge_bins(&histogram->bins[(size_t)(vote_fraction * CALIBRATION_STEPS)],
               &(calibration_bin_t){ weight, is_correct * weight, vote_fraction * weight });
}

/* Adds one pseudo-observation, correct with probability 0.99 * the bin's mean vote fraction, so that a few
 * samples never give a confidence of 1. */
static double compute_smoothed_accuracy(const calibration_bin_t *bin)
{
    return (bin->correct_weight + 0.99 * bin->vote_fraction_sum / bin->weight) / (bin->weight + 1);
}

/* Isotonic regression: merges adjacent bins whose accuracy does not increase. Returns the number of
 * pools. */
static size_t pool_adjacent_violators(const calibration_histogram_t *histogram, calibration_bin_t *pools)
{
    size_t count = 0;
    for (size_t step = 0; step <= CALIBRATION_STEPS; step++) {
        if (histogram->bins[step].weight == 0)
            continue;
        pools[count++] = histogram->bins[step];
        for (; count > 1 &&
               compute_smoothed_accuracy(&pools[count - 2]) >= compute_smoothed_accuracy(&pools[count - 1]);
             count--)
            merge_bins(&pools[count - 2], &pools[count - 1]);
    }
    return count;
}

static float select_reject_threshold(const calibration_histogram_t *histogram, size_t min_step,
                                     double target_precision)
{
    calibration_bin_t accepted = {};
    size_t threshold_step = MAX_THRESHOLD_STEP;
    for (size_t step = CALIBRATION_STEPS; step >= min_step; step--) {
        merge_bins(&accepted, &histogram->bins[step]);
        if (accepted.correct_weight >= target_precision * accepted.weight)
            threshold_step = MIN(threshold_step, step);
    }
    return (float)threshold_step / CALIBRATION_STEPS;
}

float calibration_select_application_threshold(const calibration_histogram_t *histogram)
{
    return select_reject_threshold(histogram, MIN_APPLICATION_THRESHOLD_STEP, APPLICATION_TARGET_PRECISION);
}

calibration_t calibration_fit(const calibration_histogram_t *histogram, bool has_applications)
{
    calibration_bin_t pools[CALIBRATION_STEPS + 1];
    size_t count = pool_adjacent_violators(histogram, pools);
    calibration_t calibration = { .count = 1,
                                  .reject_threshold = select_reject_threshold(
                                      histogram,
                                      has_applications ? MIN_HIERARCHICAL_THRESHOLD_STEP : MIN_THRESHOLD_STEP,
                                      TARGET_PRECISION) };
    for (size_t p = 0; p < count; p++) {
        float vote_fraction = (float)MIN(pools[p].vote_fraction_sum / pools[p].weight, 1);
        if (vote_fraction > calibration.vote_fraction[calibration.count - 1] &&
            calibration.count <= CALIBRATION_STEPS) {
            calibration.vote_fraction[calibration.count] = vote_fraction;
            calibration.confidence[calibration.count++] = (float)MIN(compute_smoothed_accuracy(&pools[p]), 1);
        }
    }
    return calibration;
}
