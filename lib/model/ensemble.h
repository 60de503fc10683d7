/* One ensemble of a model, validated and compiled for fast inference. Class indexes are local to the
 * ensemble. */
#pragma once

#include "model.pb-c.h"
#include "model/encoding_table.h"
#include "model/hierarchy.h"

enum {
    ENSEMBLE_BATCH_SIZE = 64
};

/** From the highest bit: the offset of the first child (20 bits), the complement of the threshold's ordered
 * bits (32), and the input index (12). Adding an input that exceeds the threshold carries into the offset,
 * which selects the second child without a comparison. A leaf has offset 0 and a threshold that no input
 * exceeds, so it selects itself; the low bits of that threshold hold its subclass and vote weight. */
typedef uint64_t ensemble_node_t;

enum {
    NODE_THRESHOLD_SHIFT = 12,
    NODE_OFFSET_SHIFT = NODE_THRESHOLD_SHIFT + 32
};
static_assert(ENSEMBLE_MAX_INPUTS == 1 << NODE_THRESHOLD_SHIFT &&
              TREE_MAX_NODES == 1 << (64 - NODE_OFFSET_SHIFT));

typedef struct {
    const Ntc__Ensemble *message;
    size_t input_count;
    size_t encoded_count;
    uint16_t encoded_features[MODEL_MAX_FEATURES]; /* Indexes of the target-encoded features. */
    encoding_table_t *encoding_tables;             /* One for each of them. */
    class_hierarchy_t hierarchy;
    const char *applications[MODEL_MAX_CLASSES]; /* Interned, by subclass; nullptr in a version 1 ensemble. */
    ensemble_node_t *nodes;
    uint32_t *roots; /* Index in `nodes` of each tree's root, then the node count. */

    /* Set by the model: the model-level index of each class and feature. */
    uint16_t model_class[MODEL_MAX_CLASSES];
    uint16_t model_feature[MODEL_MAX_FEATURES];
    uint16_t model_denominator[MODEL_MAX_FEATURES]; /* For a ratio, whose numerator is model_feature. */
    bool needs_reordering; /* model_feature is not the identity mapping, or a feature is a ratio. */
} ensemble_t;

/** Validates and compiles `message`, which must outlive the ensemble. Call ensemble_clear also after a
 * failure. */
int ensemble_init(ensemble_t *ensemble, const Ntc__Ensemble *message, ntc_error_t *err);
void ensemble_clear(ensemble_t *ensemble);

/** Returns whether `name` is a valid class or feature name. */
bool ensemble_name_is_valid(const char *name);

/** Converts `row`, in the model's feature order, to input_count inputs as ordered bits. */
void ensemble_compute_inputs(const ensemble_t *ensemble, const double *row, uint32_t *inputs);

/** See hierarchy_get_counts_per_row for the layout. */
static inline size_t ensemble_get_counts_per_row(const ensemble_t *ensemble)
{
    return hierarchy_get_counts_per_row(&ensemble->hierarchy);
}

/** Accumulates the votes for `count` <= ENSEMBLE_BATCH_SIZE rows of `inputs`. `vote_counts` must be
 * zeroed. */
void ensemble_vote(const ensemble_t *ensemble, const uint32_t *inputs, size_t count, uint32_t *vote_counts);

prediction_t ensemble_predict(const ensemble_t *ensemble, const uint32_t *inputs,
                              const uint32_t *vote_counts);

/** Sets all fields of `explanation` except the prediction, using model-level indexes. */
void ensemble_explain(const ensemble_t *ensemble, const double *row, model_explanation_t *explanation);

static inline ensemble_node_t node_make_split(size_t input_index, float threshold, uint64_t child_offset)
{
    return child_offset << NODE_OFFSET_SHIFT |
           (uint64_t)~float_to_ordered_bits(threshold) << NODE_THRESHOLD_SHIFT | input_index;
}

static inline ensemble_node_t node_make_leaf(uint8_t subclass, uint8_t vote_weight)
{
    return (uint64_t)(subclass << 8 | vote_weight) << NODE_THRESHOLD_SHIFT;
}

/** Returns 0 for a leaf. */
static inline size_t node_get_child_offset(ensemble_node_t node)
{
    return node >> NODE_OFFSET_SHIFT;
}

static inline size_t node_get_input_index(ensemble_node_t node)
{
    return node % ENSEMBLE_MAX_INPUTS;
}

static inline const ensemble_node_t *node_select_child(const ensemble_node_t *node, const uint32_t *inputs)
{
    return node + node_get_child_offset(
                      *node + ((uint64_t)inputs[node_get_input_index(*node)] << NODE_THRESHOLD_SHIFT));
}

static inline uint8_t leaf_get_subclass(ensemble_node_t leaf)
{
    return (uint8_t)(leaf >> (NODE_THRESHOLD_SHIFT + 8));
}

static inline uint8_t leaf_get_vote_weight(ensemble_node_t leaf)
{
    return (uint8_t)(leaf >> NODE_THRESHOLD_SHIFT);
}
