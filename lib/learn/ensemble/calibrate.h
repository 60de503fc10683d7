/* Confidence calibration: maps the top class's vote fraction to the probability that the class is
 * correct. */
#pragma once

#include <stddef.h>

enum {
    CALIBRATION_STEPS = 100
};

typedef struct {
    double weight, correct_weight, vote_fraction_sum; /* The last two are weighted sums. */
} calibration_bin_t;

/** Out-of-bag predictions, binned by vote fraction. Zero-initialize before use. */
typedef struct {
    calibration_bin_t bins[CALIBRATION_STEPS + 1];
} calibration_histogram_t;

void calibration_add_prediction(calibration_histogram_t *histogram, float vote_fraction, bool is_correct,
                                double weight);

typedef struct {
    size_t count;
    float vote_fraction[CALIBRATION_STEPS + 1], confidence[CALIBRATION_STEPS + 1];
    float reject_threshold;
} calibration_t;

/** Returns the reject threshold for a histogram of subclass predictions. */
float calibration_select_application_threshold(const calibration_histogram_t *histogram);

/** Fits a monotonically increasing curve to `histogram`, and selects the reject threshold. */
calibration_t calibration_fit(const calibration_histogram_t *histogram, bool has_applications);
