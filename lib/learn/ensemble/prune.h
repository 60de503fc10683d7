/* Ensemble pruning of PNTC-SE-DM: keeps the accurate trees, then the most diverse of those. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/** One tree's results, one bit per validation sample. Only out-of-bag samples are evaluated. */
typedef struct {
    uint64_t *evaluated, *correct;
} correctness_bitmap_t;

/** The voting trees: all, those left after accuracy pruning, and those left after diversity pruning as
 * well. */
typedef enum {
    VARIANT_PNTC,
    VARIANT_SE,
    VARIANT_SE_DM,
    VARIANT_COUNT
} prune_variant_t;

typedef struct {
    double lambda; /* Negative: use lambda_quantile, or the mean accuracy if that is 0. */
    double lambda_quantile;
    size_t max_tree_count;
    const size_t *counts; /* If not nullptr, the tree count of each variant; overrides the thresholds. */
} prune_parameters_t;

typedef struct {
    uint32_t *tree_indexes; /* Ordered so that each variant is a prefix. The caller frees it. */
    size_t counts[VARIANT_COUNT];
    double lambda, best_accuracy, mean_disagreement;
} prune_result_t;

/** d_ij = (N01 + N10) / N, over the samples on which both trees were evaluated. */
double prune_compute_disagreement(const correctness_bitmap_t *a, const correctness_bitmap_t *b,
                                  size_t sample_count);

/** The result is empty only if no tree's accuracy exceeds an explicit parameters->lambda. */
prune_result_t prune_ensemble(const correctness_bitmap_t *bitmaps, size_t tree_count, size_t sample_count,
                              const prune_parameters_t *parameters);

static inline size_t prune_get_bitmap_words(size_t sample_count)
{
    return (sample_count + 63) / 64;
}
