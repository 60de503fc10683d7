/* The inference hot path: from a row of feature values to an ensemble's prediction. */
#include "model/ensemble.h"

#include "base/vector.h"
#include "model/contradiction.h"

enum {
    /* Trees that one row descends together. Their steps are independent, so the processor overlaps them. */
    LARGE_GROUP_SIZE = 10, /* As many as fit in registers. */
    SMALL_GROUP_SIZE = 3,
    STEPS_PER_PASS = 4, /* Between two tests for leaves. */
};

VECTORISED void ensemble_compute_inputs(const ensemble_t *ensemble, const double *row, uint32_t *inputs)
{
    const Ntc__Ensemble *message = ensemble->message;
    size_t count = message->n_features, width = message->n_classes + 1;
    double reordered[MODEL_MAX_FEATURES];
    for (size_t f = 0; f < count && ensemble->needs_reordering; f++) {
        reordered[f] = row[ensemble->model_feature[f]];
        if (*message->features[f]->denominator)
            reordered[f] = compute_ratio(reordered[f], row[ensemble->model_denominator[f]]);
    }
    const double *values = ensemble->needs_reordering ? reordered : row;
    for (size_t f = 0; f < count; f++)
        inputs[f] = value_to_ordered_bits(values[f]);

    /* The lookups run in stages, so that their cache misses overlap. */
    encoding_lookup_t lookups[MODEL_MAX_FEATURES];
    const encoding_table_t *tables = ensemble->encoding_tables;
    for (size_t s = 0; s < ensemble->encoded_count; s++)
        lookups[s] = encoding_table_start_lookup(&tables[s], values[ensemble->encoded_features[s]]);
    for (size_t s = 0; s < ensemble->encoded_count; s++)
        memcpy(inputs + count + s * width, encoding_table_finish_lookup(&tables[s], lookups[s]),
               width * sizeof(*inputs));
}

/* Adds the votes of group_size trees for one row. group_size must be a constant. */
[[gnu::always_inline]] static inline void evaluate_group(const ensemble_t *ensemble, size_t first_tree,
                                                         size_t group_size, const uint32_t *inputs,
                                                         uint32_t *vote_counts)
{
    const ensemble_node_t *nodes[LARGE_GROUP_SIZE];
#pragma GCC unroll 16
    for (size_t i = 0; i < group_size; i++)
        nodes[i] = ensemble->nodes + ensemble->roots[first_tree + i];
    for (bool has_split = true; has_split;) {
#pragma GCC unroll 64
        for (size_t i = 0; i < STEPS_PER_PASS * group_size; i++)
            nodes[i % group_size] = node_select_child(nodes[i % group_size], inputs);
        ensemble_node_t combined = 0;
#pragma GCC unroll 16
        for (size_t i = 0; i < group_size; i++)
            combined |= *nodes[i];
        has_split = node_get_child_offset(combined) > 0;
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < group_size; i++)
        hierarchy_add_vote(&ensemble->hierarchy, vote_counts, leaf_get_subclass(*nodes[i]),
                           leaf_get_vote_weight(*nodes[i]));
}

typedef struct {
    const uint32_t *inputs;
    uint32_t *vote_counts;
} voting_row_t;

/* Adds the votes of trees [first, end). All rows pass through one group of trees while it is in the cache. */
[[gnu::noinline]] static void evaluate_trees(const ensemble_t *ensemble, size_t first, size_t end,
                                             const voting_row_t *rows, size_t count)
{
    size_t tree = first;
    for (; tree + LARGE_GROUP_SIZE <= end; tree += LARGE_GROUP_SIZE)
        for (size_t r = 0; r < count; r++)
            evaluate_group(ensemble, tree, LARGE_GROUP_SIZE, rows[r].inputs, rows[r].vote_counts);
    for (; tree + SMALL_GROUP_SIZE <= end; tree += SMALL_GROUP_SIZE)
        for (size_t r = 0; r < count; r++)
            evaluate_group(ensemble, tree, SMALL_GROUP_SIZE, rows[r].inputs, rows[r].vote_counts);
    for (; tree < end; tree++)
        for (size_t r = 0; r < count; r++)
            evaluate_group(ensemble, tree, 1, rows[r].inputs, rows[r].vote_counts);
    for (size_t r = 0; r < count; r++)
        rows[r].vote_counts[ensemble->message->n_classes] = end;
}

void ensemble_vote(const ensemble_t *ensemble, const uint32_t *inputs, size_t count, uint32_t *vote_counts)
{
    const Ntc__Ensemble *message = ensemble->message;
    size_t early_exit_tree_count = MIN(message->early_exit_tree_count, message->n_trees), undecided_count = 0;
    voting_row_t rows[ENSEMBLE_BATCH_SIZE] = {};
    for (size_t r = 0; r < count; r++)
        rows[r] = (voting_row_t){ inputs + r * ensemble->input_count,
                                  vote_counts + r * ensemble_get_counts_per_row(ensemble) };
    evaluate_trees(ensemble, 0, early_exit_tree_count, rows, count);
    for (size_t r = 0; r < count; r++) {
        rows[undecided_count] = rows[r];
        undecided_count += !hierarchy_is_decided(&ensemble->hierarchy, rows[r].vote_counts);
    }
    evaluate_trees(ensemble, early_exit_tree_count, message->n_trees, rows, undecided_count);
}

static float interpolate_confidence(const Ntc__Calibration *curve, float vote_fraction)
{
    size_t i = curve->n_vote_fraction - 1;
    if (vote_fraction >= curve->vote_fraction[i])
        return curve->confidence[i];
    while (i > 0 && vote_fraction < curve->vote_fraction[i - 1])
        i--;
    if (i == 0)
        return curve->confidence[0];
    float ratio = (vote_fraction - curve->vote_fraction[i - 1]) /
                  (curve->vote_fraction[i] - curve->vote_fraction[i - 1]);
    return curve->confidence[i - 1] + ratio * (curve->confidence[i] - curve->confidence[i - 1]);
}

static bool is_contradicted(const ensemble_t *ensemble, const uint32_t *inputs, size_t class_index)
{
    const Ntc__Ensemble *message = ensemble->message;
    contradiction_t evidence = {};
    for (size_t s = 0; s < ensemble->encoded_count; s++) {
        const uint32_t *encoded = inputs + message->n_features + s * (message->n_classes + 1);
        if (message->features[ensemble->encoded_features[s]]->rejects_contradictions)
            contradiction_add_key(&evidence, (unsigned)ordered_bits_to_float(encoded[class_index]),
                                  (unsigned)ordered_bits_to_float(encoded[message->n_classes]));
    }
    return contradiction_is_found(&evidence);
}

prediction_t ensemble_predict(const ensemble_t *ensemble, const uint32_t *inputs, const uint32_t *vote_counts)
{
    const Ntc__Ensemble *message = ensemble->message;
    hierarchy_result_t result = hierarchy_find_top(&ensemble->hierarchy, vote_counts);
    prediction_t prediction = { .top_class = ensemble->model_class[result.top_class] };
    if (is_contradicted(ensemble, inputs, result.top_class))
        return prediction;
    prediction.confidence = interpolate_confidence(message->calibration, result.class_fraction);
    prediction.is_confident = result.class_fraction >= message->calibration->reject_threshold;
    if (prediction.is_confident && result.subclass_fraction >= message->application_threshold)
        prediction.application = ensemble->applications[result.top_subclass];
    return prediction;
}
