#include "learn/tree/tree.h"

#include "learn/tree/split.h"
#include "model/input.h"
#include "model/model.h"

typedef struct {
    splitter_t splitter;
    weighted_index_t *scratch;
    GArray *nodes;
} tree_builder_t;

/* Sorts the samples at `indexes` into one range per non-empty class, and returns the range count. Weights
 * are scaled to integers that sum to about 2^30. */
static size_t build_class_ranges(const tree_data_t *data, const uint32_t *indexes, size_t count,
                                 weighted_index_t *entries, class_range_t *ranges)
{
    size_t class_sizes[MODEL_MAX_CLASSES] = {}, range_by_label[MODEL_MAX_CLASSES] = {}, range_count = 0;
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        class_sizes[data->samples[indexes[i]].label]++;
        total += data->samples[indexes[i]].weight;
    }
    for (size_t label = 0; label < MODEL_MAX_CLASSES; label++) {
        range_by_label[label] = range_count;
        if (class_sizes[label] > 0)
            ranges[range_count++] =
                (class_range_t){ .begin = entries,
                                 .end = entries,
                                 .weight = 0,
                                 .label = label,
                                 .class_index = data->label_classes ? data->label_classes[label] : label };
        entries += class_sizes[label];
    }
    double scale = count ? 0x1p30 / total : 0;
    for (size_t i = 0; i < count; i++) {
        const augmented_sample_t *sample = &data->samples[indexes[i]];
        class_range_t *range = &ranges[range_by_label[sample->label]];
        *range->end = (weighted_index_t){ indexes[i], 1 + (int32_t)(sample->weight * scale) };
        range->weight += range->end++->weight;
    }
    return range_count;
}

/* Votes for the heaviest subclass of the heaviest class. */
static tree_vote_t compute_leaf_vote(const tree_parameters_t *tree_parameters, const class_range_t *ranges,
                                     size_t range_count)
{
    int64_t total = 0, max_weight = 0;
    tree_vote_t vote = { 0, MAX_VOTE_WEIGHT };
    for (size_t r = 0; r < range_count;) {
        const class_range_t *heaviest = &ranges[r];
        int64_t class_weight = 0;
        for (; r < range_count && ranges[r].class_index == heaviest->class_index; r++) {
            class_weight += ranges[r].weight;
            heaviest = ranges[r].weight > heaviest->weight ? &ranges[r] : heaviest;
        }
        total += class_weight;
        if (class_weight > max_weight) {
            max_weight = class_weight;
            vote.label = heaviest->label;
        }
    }
    if (tree_parameters->weighted_votes && total > 0)
        vote.weight = MAX(MAX_VOTE_WEIGHT * max_weight / total, 1);
    return vote;
}

typedef struct {
    class_range_t *ranges;
    size_t count;
} class_range_list_t;

/* Stably partitions the entries of `node` by `split`, and lists the class ranges of each side in `left` and
 * `right`. */
static void partition_node(tree_builder_t *builder, class_range_list_t node, split_t split,
                           class_range_list_t *left, class_range_list_t *right)
{
    const uint8_t *bins = builder->splitter.matrix->bins + split.position;
    size_t stride = builder->splitter.matrix->stride;
    weighted_index_t *left_end = node.ranges[0].begin, *right_end = builder->scratch;
    for (const class_range_t *range = node.ranges; range < node.ranges + node.count; range++) {
        weighted_index_t *left_begin = left_end, *right_begin = right_end;
        int32_t left_weight = 0;
        for (const weighted_index_t *current = range->begin, *end = range->end; current < end; current++) {
            weighted_index_t entry = *current;
            __builtin_prefetch(&bins[current[PREFETCH_DISTANCE].row * stride]);
            bool goes_left = bins[entry.row * stride] <= split.bin;
            *left_end = *right_end = entry;
            left_end += goes_left;
            right_end += !goes_left;
            left_weight += entry.weight & -(int32_t)goes_left;
        }
        left->ranges[left->count] =
            (class_range_t){ left_begin, left_end, left_weight, range->label, range->class_index };
        right->ranges[right->count] = (class_range_t){ .begin = right_begin,
                                                       .end = right_end,
                                                       .weight = range->weight - left_weight,
                                                       .label = range->label,
                                                       .class_index = range->class_index };
        left->count += left_end > left_begin;
        right->count += right_end > right_begin;
    }
    memcpy(left_end, builder->scratch, (right_end - builder->scratch) * sizeof(weighted_index_t));
    for (class_range_t *range = right->ranges; range < right->ranges + right->count; range++) {
        range->begin = left_end + (range->begin - builder->scratch);
        range->end = left_end + (range->end - builder->scratch);
    }
}

/* `stack` is scratch space for the class ranges of all the node's descendants. */
static void grow_node(tree_builder_t *builder, uint32_t index, class_range_list_t node, class_range_t *stack,
                      size_t depth)
{
    splitter_t *splitter = &builder->splitter;
    split_t split = {};
    splitter->ranges = node.ranges;
    splitter->range_count = node.count;
    if (node.count < 2 || depth == splitter->tree_parameters->max_depth ||
        builder->nodes->len + 2 > TREE_MAX_NODES || !splitter_find_split(splitter, &split)) {
        g_array_index(builder->nodes, tree_node_t, index) =
            (tree_node_t){ .child = index,
                           .position = 0,
                           .bin = BIN_COUNT,
                           .vote = compute_leaf_vote(splitter->tree_parameters, node.ranges, node.count) };
        return;
    }
    uint32_t child = builder->nodes->len;
    g_array_set_size(builder->nodes, child + 2);
    g_array_index(builder->nodes, tree_node_t, index) =
        (tree_node_t){ child, split.position, split.bin, .input = splitter->matrix->inputs[split.position] };
    class_range_list_t left = { stack }, right = { stack + node.count };
    partition_node(builder, node, split, &left, &right);
    grow_node(builder, child, left, stack + 2 * node.count, depth + 1);
    grow_node(builder, child + 1, right, stack + 2 * node.count, depth + 1);
}

GArray *tree_grow(const tree_data_t *data, const uint32_t *indexes, size_t count,
                  const tree_parameters_t *tree_parameters, rng_t rng)
{
    g_autofree weighted_index_t *entries = g_new0(weighted_index_t, count + PREFETCH_DISTANCE);
    g_autofree class_range_t *ranges =
        g_new(class_range_t, (2 * tree_parameters->max_depth + 1) * data->class_count);
    class_range_list_t root = { ranges, build_class_ranges(data, indexes, count, entries, ranges) };
    tree_builder_t builder = { splitter_new(data->matrix, tree_parameters, data->class_count, rng),
                               g_new(weighted_index_t, count + 1),
                               g_array_new(false, false, sizeof(tree_node_t)) };
    g_array_set_size(builder.nodes, 1);
    grow_node(&builder, 0, root, ranges + root.count, 0);
    splitter_clear(&builder.splitter);
    g_free(builder.scratch);
    return builder.nodes;
}

enum {
    TRAVERSAL_BATCH_SIZE = 256
};

/* Traverses the tree for a batch of rows in lockstep, so that the CPU overlaps their memory loads. */
void tree_predict(const GArray *tree, const matrix_t *matrix, const uint32_t *indexes, size_t count,
                  tree_vote_t *votes)
{
    const tree_node_t *nodes = (const void *)tree->data;
    for (size_t first = 0; first < count; first += TRAVERSAL_BATCH_SIZE) {
        uint32_t rows[TRAVERSAL_BATCH_SIZE], node_indexes[TRAVERSAL_BATCH_SIZE] = {};
        size_t active_count = MIN(count - first, TRAVERSAL_BATCH_SIZE);
        memcpy(rows, indexes + first, active_count * sizeof(*rows));
        while (active_count > 0) {
            size_t traversal_count = active_count;
            active_count = 0;
            for (size_t t = 0; t < traversal_count; t++) {
                const uint8_t *bins = matrix->bins + rows[t] * matrix->stride;
                const tree_node_t *node = &nodes[node_indexes[t]];
                for (int step = 0; step < 3; step++)
                    node = &nodes[node->child + (bins[node->position] > node->bin)];
                votes[rows[t]] = node->vote;
                rows[active_count] = rows[t];
                node_indexes[active_count] = node - nodes;
                active_count += node->bin != BIN_COUNT;
            }
        }
    }
}
