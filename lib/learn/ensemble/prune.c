#include "learn/ensemble/prune.h"

#include <glib.h>

#include "base/vector.h"
#include "learn/evaluation/confusion.h"

/* Scores that differ by less than this are treated as equal. */
static constexpr double EPSILON = 1e-12;

typedef struct {
    uint32_t tree_index;
    double score;
} ranked_tree_t;

static int compare_score_descending(const void *a, const void *b)
{
    const ranked_tree_t *x = a, *y = b;
    if (x->score != y->score)
        return x->score < y->score ? 1 : -1;
    return (int)x->tree_index - (int)y->tree_index;
}

/* Sorts `ranked` by descending score, and returns the mean score. */
static double rank_trees(ranked_tree_t *ranked, size_t count)
{
    double sum = 0;
    qsort(ranked, count, sizeof(*ranked), compare_score_descending);
    for (size_t t = 0; t < count; t++)
        sum += ranked[t].score;
    return divide_or_zero(sum, (double)count);
}

static size_t count_trees_above(const ranked_tree_t *ranked, size_t count, double threshold)
{
    size_t above_count = 0;
    while (above_count < count && ranked[above_count].score > threshold)
        above_count++;
    return above_count;
}

static double get_bit(const uint64_t *bits, size_t sample)
{
    return (double)(bits[sample / 64] >> sample % 64 & 1);
}

/* Computes each tree's accuracy, adjusted for sample difficulty. Trees with overlapping shards are evaluated
 * on different samples, so each gets the correction: mean accuracy over all samples - mean accuracy over its
 * own samples. With a common validation set the correction is 0. */
static void compute_tree_accuracies(const correctness_bitmap_t *bitmaps, size_t tree_count,
                                    size_t sample_count, ranked_tree_t *ranked)
{
    g_autofree double *sample_accuracy = g_new0(double, sample_count + 1),
                      *evaluation_counts = g_new0(double, sample_count + 1);
    for (size_t t = 0; t < tree_count; t++) {
        for (size_t sample = 0; sample < sample_count; sample++) {
            evaluation_counts[sample] += get_bit(bitmaps[t].evaluated, sample);
            sample_accuracy[sample] += get_bit(bitmaps[t].correct, sample);
        }
    }
    double mean_accuracy = 0, evaluated_sample_count = 0;
    for (size_t sample = 0; sample < sample_count; sample++) {
        sample_accuracy[sample] = divide_or_zero(sample_accuracy[sample], evaluation_counts[sample]);
        mean_accuracy += sample_accuracy[sample];
        evaluated_sample_count += evaluation_counts[sample] > 0;
    }
    mean_accuracy = divide_or_zero(mean_accuracy, evaluated_sample_count);
    for (uint32_t t = 0; t < tree_count; t++) {
        double correct = 0, evaluated = 0, expected = 0;
        for (size_t sample = 0; sample < sample_count; sample++) {
            evaluated += get_bit(bitmaps[t].evaluated, sample);
            correct += get_bit(bitmaps[t].correct, sample);
            expected += get_bit(bitmaps[t].evaluated, sample) * sample_accuracy[sample];
        }
        ranked[t] = (ranked_tree_t){ t, divide_or_zero(correct, evaluated) +
                                            (mean_accuracy - divide_or_zero(expected, evaluated)) };
    }
}

VECTORISED double prune_compute_disagreement(const correctness_bitmap_t *a, const correctness_bitmap_t *b,
                                             size_t sample_count)
{
    uint64_t differing = 0, common = 0;
    for (size_t word = 0; word < prune_get_bitmap_words(sample_count); word++) {
        uint64_t both = a->evaluated[word] & b->evaluated[word];
        common += __builtin_popcountll(both);
        differing += __builtin_popcountll(both & (a->correct[word] ^ b->correct[word]));
    }
    return divide_or_zero((double)differing, (double)common);
}

/* Sets the score of each tree in `ranked` to the sum of its disagreements with the others, divided by
 * `count`: d_i = sum_j d_ij / t in the paper. */
static void compute_tree_diversities(const correctness_bitmap_t *bitmaps, size_t sample_count,
                                     ranked_tree_t *ranked, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ranked[i].score = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < i; j++) {
            double contribution = prune_compute_disagreement(&bitmaps[ranked[i].tree_index],
                                                             &bitmaps[ranked[j].tree_index], sample_count) /
                                  (double)count;
            ranked[i].score += contribution;
            ranked[j].score += contribution;
        }
    }
}

static size_t prune_by_accuracy(ranked_tree_t *ranked, size_t tree_count,
                                const prune_parameters_t *parameters, double *lambda)
{
    double mean = rank_trees(ranked, tree_count);
    size_t dropped_count = (size_t)(parameters->lambda_quantile * (double)tree_count);
    if (parameters->lambda >= 0) {
        *lambda = parameters->lambda;
        return count_trees_above(ranked, tree_count, *lambda + EPSILON);
    }
    if (parameters->lambda_quantile > 0) {
        *lambda = dropped_count ? ranked[tree_count - dropped_count].score : 0;
        return tree_count - dropped_count;
    }
    *lambda = mean;
    size_t above_count = count_trees_above(ranked, tree_count, mean + EPSILON);
    return above_count ? above_count : tree_count; /* No tree exceeds the mean if all are equal. */
}

prune_result_t prune_ensemble(const correctness_bitmap_t *bitmaps, size_t tree_count, size_t sample_count,
                              const prune_parameters_t *parameters)
{
    prune_result_t pruning = { g_new(uint32_t, tree_count), { tree_count } };
    g_autofree ranked_tree_t *ranked = g_new(ranked_tree_t, tree_count);
    compute_tree_accuracies(bitmaps, tree_count, sample_count, ranked);
    size_t accurate_count = prune_by_accuracy(ranked, tree_count, parameters, &pruning.lambda);
    pruning.best_accuracy = ranked[0].score;
    accurate_count = pruning.counts[VARIANT_SE] =
        parameters->counts ? parameters->counts[VARIANT_SE] : accurate_count;

    compute_tree_diversities(bitmaps, sample_count, ranked, accurate_count);
    pruning.mean_disagreement = rank_trees(ranked, accurate_count);
    size_t diverse_count = count_trees_above(ranked, accurate_count, pruning.mean_disagreement - EPSILON);
    pruning.counts[VARIANT_SE_DM] = parameters->counts ? parameters->counts[VARIANT_SE_DM]
                                                       : MIN(diverse_count, parameters->max_tree_count);
    for (size_t t = 0; t < tree_count; t++)
        pruning.tree_indexes[t] = ranked[t].tree_index;
    return pruning;
}
