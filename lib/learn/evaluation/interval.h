/* The confidence interval of an accuracy that was measured on grouped rows. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint32_t row_count, correct_count;
} group_score_t;

typedef struct {
    size_t group_count; /* Groups that have rows. */
    double low, high;
} accuracy_interval_t;

/** Returns a 95% Wilson interval. The rows of a group are correlated, so the sample size is not the row
 * count: it is derived from the variance between `groups`. */
accuracy_interval_t interval_compute_accuracy(const group_score_t *groups, size_t count);
