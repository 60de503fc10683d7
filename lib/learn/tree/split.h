/* Finds the split of a node's samples with the lowest entropy, evaluating MATRIX_LANES inputs in
 * parallel. The entropy is over classes until the node has only one, and then over its subclasses: splitting
 * by subclass from the root would separate related applications, and classify unseen ones less accurately. */
#pragma once

#include "learn/tree/matrix.h"

typedef struct {
    uint32_t row;   /* Matrix row index. */
    int32_t weight; /* An integer, so sums are exact. The total for a tree is below 2^31. */
} weighted_index_t;

/** An array of weighted_index_t is padded with this many entries, each with a valid row, for prefetching. */
enum {
    PREFETCH_DISTANCE = 16
};

/** The contiguous entries of one subclass. */
typedef struct {
    weighted_index_t *begin, *end;
    int32_t weight;
    uint8_t label;       /* The subclass. */
    uint8_t class_index; /* Ranges of one class are adjacent. */
} class_range_t;

typedef struct {
    const matrix_t *matrix;
    const tree_parameters_t *tree_parameters;
    rng_t rng;
    const class_range_t *ranges; /* The current node's ranges, contiguous. Set by the caller. */
    size_t range_count;
    int32_t *left_weights, *histogram; /* Scratch buffers. */
} splitter_t;

typedef struct {
    uint32_t position; /* Of the input, within a matrix row. */
    uint8_t bin;       /* Samples with this bin or a lower one go left. Neither side is empty. */
} split_t;

splitter_t splitter_new(const matrix_t *matrix, const tree_parameters_t *tree_parameters, size_t class_count,
                        rng_t rng);
void splitter_clear(splitter_t *splitter);

/** Returns false if all the samples have identical inputs. */
bool splitter_find_split(splitter_t *splitter, split_t *split);
