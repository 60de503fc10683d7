/* The Fisher score: the ratio of between-class variance to within-class variance. */
#pragma once

#include "learn/data/dataset.h"

/** F = sum_k n_k (mean_k - mean)^2 / sum_k n_k variance_k. With zero within-class variance, returns 0 if the
 * means are equal and FISHER_MAX_SCORE otherwise. */
double fisher_compute_score(const dataset_moments_t *class_moments, size_t count);

constexpr double FISHER_MAX_SCORE = 1e12;

/** Computes the moments of each class over the non-test rows. Binning loses precision, so this runs on
 * `ordered_bits` while the dataset is built. */
void fisher_compute_moments(const uint32_t *ordered_bits, const dataset_row_t *rows, size_t row_count,
                            size_t class_count, dataset_moments_t *class_moments);

/** Returns the number of scores per column: one pooled score, or one one-vs-rest score per class. */
static inline size_t fisher_get_score_count(const dataset_t *dataset)
{
    return dataset->hyperparameters.filter_by_class ? dataset->class_count : 1;
}

/** Sets each element of `scores` to the maximum of itself and the column's score. */
void fisher_score_column(const dataset_t *dataset, const dataset_column_t *column, double *scores);
