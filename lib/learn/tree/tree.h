/* Decision tree training and prediction on binned samples. */
#pragma once

#include "learn/tree/matrix.h"

/** Weight 0 means no vote. */
typedef struct {
    uint8_t label, weight;
} tree_vote_t;

/** A leaf has child == its own index and bin == BIN_COUNT, so a traversal step from a leaf stays at the
 * leaf. */
typedef struct {
    uint32_t child;    /* Index of the left child; the right child follows it. */
    uint16_t position; /* Of the tested input, within a matrix row. */
    uint16_t bin;      /* Threshold: samples with a higher bin go to the right child. */
    tree_vote_t vote;
    uint16_t input; /* Index of the tested input, in column order. */
} tree_node_t;

typedef struct {
    size_t class_count; /* Distinct labels. */
    const matrix_t *matrix;
    const augmented_sample_t *samples; /* One per matrix row. */
    const uint8_t *label_classes; /* The class of each label, ascending. nullptr: each label is a class. */
} tree_data_t;

/** Trains a tree on the matrix rows at `indexes`. Returns an array of tree_node_t, with the root first. */
GArray *tree_grow(const tree_data_t *data, const uint32_t *indexes, size_t count,
                  const tree_parameters_t *tree_parameters, rng_t rng);

/** Sets votes[indexes[i]] to the tree's vote for matrix row indexes[i], for each i < count. */
void tree_predict(const GArray *tree, const matrix_t *matrix, const uint32_t *indexes, size_t count,
                  tree_vote_t *votes);
