/* The two levels of an ensemble's output. A leaf votes for a subclass, which is a class and one of its
 * applications, and the votes of a class are the sum over its subclasses. The application is chosen within
 * the top class, so the two never contradict each other. Training and inference use the same functions. */
#pragma once

#include "model/input.h"
#include "model/model.h"

/** Subclasses are sorted by class, and every class has at least one. */
typedef struct {
    uint32_t class_count, subclass_count;
    uint8_t subclass_classes[MODEL_MAX_CLASSES];
    uint8_t subclass_starts[MODEL_MAX_CLASSES + 1]; /* Each class's first subclass, then subclass_count. */
} class_hierarchy_t;

enum {
    HIERARCHY_MAX_COUNTS = 2 * MODEL_MAX_CLASSES + 1
};

/** `class_index` must be the last class, or class_count to start a new class. */
static inline void hierarchy_append_subclass(class_hierarchy_t *hierarchy, size_t class_index)
{
    hierarchy->subclass_classes[hierarchy->subclass_count++] = class_index;
    hierarchy->class_count = class_index + 1;
    hierarchy->subclass_starts[hierarchy->class_count] = hierarchy->subclass_count;
}

/** Returns whether any class has several subclasses. */
static inline bool hierarchy_has_applications(const class_hierarchy_t *hierarchy)
{
    return hierarchy->subclass_count > hierarchy->class_count;
}

/** A row's vote counts are one total per class, the number of trees evaluated, and one total per subclass. */
static inline size_t hierarchy_get_counts_per_row(const class_hierarchy_t *hierarchy)
{
    return hierarchy->class_count + 1 + hierarchy->subclass_count;
}

/** Does not count the tree. */
static inline void hierarchy_add_vote(const class_hierarchy_t *hierarchy, uint32_t *vote_counts,
                                      size_t subclass, uint32_t weight)
{
    vote_counts[hierarchy->subclass_classes[subclass]] += weight;
    vote_counts[hierarchy->class_count + 1 + subclass] += weight;
}

/** Returns the index with the most votes; ties go to the lowest index. */
static inline size_t votes_argmax(const uint32_t *votes, size_t count)
{
    size_t top_index = 0;
    uint32_t max_votes = votes[0];
    for (size_t i = 1; i < count; i++) {
        top_index = votes[i] > max_votes ? i : top_index;
        max_votes = MAX(max_votes, votes[i]);
    }
    return top_index;
}

/** The condition for early exit: all votes are for one class, and over two thirds for one subclass. */
static inline bool hierarchy_is_decided(const class_hierarchy_t *hierarchy, const uint32_t *vote_counts)
{
    size_t voted_class_count = 0, voted_class = 0;
    for (size_t c = 0; c < hierarchy->class_count; c++) {
        voted_class_count += vote_counts[c] > 0;
        voted_class = vote_counts[c] > 0 ? c : voted_class;
    }
    const uint32_t *subclass_votes = vote_counts + hierarchy->class_count + 1;
    for (size_t s = hierarchy->subclass_starts[voted_class];
         voted_class_count == 1 && s < hierarchy->subclass_starts[voted_class + 1]; s++)
        if (3 * subclass_votes[s] > 2 * vote_counts[voted_class])
            return true;
    return false;
}

typedef struct {
    size_t top_class, top_subclass;
    /* Vote weight per tree, from 0 to 1. A quarter of class_fraction is the top subclass's: trees that agree
     * on a class but not on its application have probably not seen the protocol. */
    float class_fraction, subclass_fraction;
} hierarchy_result_t;

/** The tree count in `vote_counts` must be positive. */
static inline hierarchy_result_t hierarchy_find_top(const class_hierarchy_t *hierarchy,
                                                    const uint32_t *vote_counts)
{
    const uint32_t *subclass_votes = vote_counts + hierarchy->class_count + 1;
    size_t top_class = votes_argmax(vote_counts, hierarchy->class_count);
    size_t first = hierarchy->subclass_starts[top_class];
    size_t top_subclass =
        first + votes_argmax(subclass_votes + first, hierarchy->subclass_starts[top_class + 1] - first);
    float max_votes = (float)(vote_counts[hierarchy->class_count] * MAX_VOTE_WEIGHT);
    return (hierarchy_result_t){ top_class, top_subclass,
                                 (float)(3 * vote_counts[top_class] + subclass_votes[top_subclass]) /
                                     (4 * max_votes),
                                 (float)subclass_votes[top_subclass] / max_votes };
}
