/* The task requests that the training stages send to workers, and their replies. */
#pragma once

#include "learn/tree/tree.h"

typedef enum {
    TASK_FISHER,    /* Reply: fisher_get_score_count() doubles, each the maximum over the columns. */
    TASK_CANDIDATE, /* Reply: one double, the joint score of the columns. */
    TASK_TREE,      /* Reply: a serialized task_tree_reply_t. */
    TASK_KIND_COUNT,
} task_kind_t;

/** `tree_index` is used only by TASK_TREE. */
GBytes *task_encode_request(task_kind_t kind, dataset_phase_t phase, uint32_t tree_index,
                            const uint32_t *columns, size_t count);

typedef struct {
    const tree_node_t *nodes;
    size_t node_count;
    const tree_vote_t *validation_votes; /* One per validation sample; weight 0 for in-shard samples. */
    const tree_vote_t *test_votes;       /* One per test sample, in PHASE_EVALUATION only. */
} task_tree_reply_t;

/** The result points into `reply`. */
task_tree_reply_t task_parse_tree_reply(const dataset_t *dataset, GBytes *reply);
