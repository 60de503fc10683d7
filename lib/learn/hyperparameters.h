/* The hyperparameters in which the default method differs from the published one. Both run the same code. */
#pragma once

#include <stdint.h>

/** Parameters for growing one decision tree. */
typedef struct {
    uint32_t max_depth;
    uint32_t random_threshold_count; /* Per input, for 32 sampled inputs. 0: exhaustive search. */
    uint32_t extra_threshold_count;  /* Added if the matrix has at most 32 inputs. */
    bool weighted_votes;             /* A leaf's vote weight is its purity. */
    /* Inputs sampled in a node that has one class, if more than 32. Target-encoded inputs describe classes,
     * so few inputs separate subclasses. */
    uint32_t subclass_input_count;
} tree_parameters_t;

typedef struct {
    bool target_encoding;    /* Encode categorical features as class frequencies. */
    bool learn_applications; /* Leaves vote for applications within classes. */
    bool balance_weights;    /* Down-weight the rows of large groups and classes. */
    float mask_weights[4];   /* Weight of a row's augmented copy, by FEATURE_USES_* mask. */

    bool group_feature_families; /* Related registry features form one candidate. */
    bool filter_by_class;        /* One-vs-rest Fisher scores on ranks, not the pooled score on values. */

    tree_parameters_t search_tree_parameters;
    uint32_t search_tree_count;     /* Trees grown to score a candidate. */
    uint32_t search_sample_count;   /* Approximate augmented samples for those trees. 0: all. */
    uint32_t search_width;          /* Top candidates evaluated in a partial round. 0: all. */
    uint32_t early_stopping_rounds; /* Rounds allowed after the best. 0: stop at the first decrease. */
    float cost_penalty;             /* Subtracted from the search score of an expensive feature. */
    /* A network-dependent feature scores higher on the training captures than on other networks. */
    float network_dependent_discount; /* Fraction subtracted from its Fisher score. */
    float network_dependent_penalty;  /* Subtracted from its search score. */

    tree_parameters_t tree_parameters;
    float shard_fraction;         /* Fraction of groups per shard. 0: disjoint shards and a validation set. */
    float samples_per_group;      /* Shards with more samples per group are subsampled. 0: never. */
    uint32_t max_validation_rows; /* Approximate limit. 0: no limit. */
    float lambda_quantile;        /* Fraction of trees that accuracy pruning drops. 0: lambda is the mean. */
    uint32_t early_exit_tree_count; /* See Ensemble in model.proto. */
    float max_kept_fraction;        /* Maximum fraction of the grown trees left after diversity pruning. */
} hyperparameters_t;

hyperparameters_t hyperparameters_get_published(void);
hyperparameters_t hyperparameters_get_default(void);
