#include "learn/evaluation/interval.h"

#include <glib.h>
#include <math.h>

static constexpr double NORMAL_QUANTILE = 1.96;

/* Approximates the 97.5% quantile of Student's t distribution. */
static double approximate_t_quantile(double degrees_of_freedom)
{
    double inverse = 1 / degrees_of_freedom;
    return NORMAL_QUANTILE + inverse * (2.372 + inverse * (2.82 + inverse * 4.2));
}

accuracy_interval_t interval_compute_accuracy(const group_score_t *groups, size_t count)
{
    accuracy_interval_t interval = { .high = 1 };
    double row_count = 0, correct_count = 0, squared_residuals = 0;
    for (size_t g = 0; g < count; g++) {
        interval.group_count += groups[g].row_count > 0;
        row_count += groups[g].row_count;
        correct_count += groups[g].correct_count;
    }
    if (interval.group_count < 2)
        return interval;
    double accuracy = correct_count / row_count, group_count = (double)interval.group_count;
    for (size_t g = 0; g < count; g++) {
        double residual = groups[g].correct_count - accuracy * groups[g].row_count;
        squared_residuals += residual * residual;
    }
    double variance = squared_residuals / (row_count * row_count) * group_count / (group_count - 1);

    /* If all rows are correct, or all wrong, the correlation is unknown: a group counts as one observation.
     */
    double sample_size = group_count, quantile = NORMAL_QUANTILE;
    if (accuracy > 0 && accuracy < 1) {
        double binomial_variance = accuracy * (1 - accuracy);
        sample_size = binomial_variance / MAX(variance, binomial_variance / row_count);
        quantile = approximate_t_quantile(group_count - 1);
    }
    double spread = quantile * quantile / sample_size;
    double centre = (accuracy + spread / 2) / (1 + spread);
    double radius = sqrt(spread * (accuracy * (1 - accuracy) + spread / 4)) / (1 + spread);
    interval.low = MAX(centre - radius, 0);
    interval.high = MIN(centre + radius, 1);
    return interval;
}
