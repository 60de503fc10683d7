#include "learn/task.h"

#include "learn/evaluation/confusion.h"
#include "learn/pool.h"
#include "learn/selection/fisher.h"
#include "model/ensemble.h"

typedef struct {
    uint32_t kind, phase, tree_index;
    uint32_t columns[];
} task_request_t;

/* Each of a candidate's trees is trained on one fold of the sampling groups, and evaluated on the other. */
enum {
    SEARCH_FOLDS = 2,
    VOTE_BATCH_SIZE = 1024
};

GBytes *task_encode_request(task_kind_t kind, dataset_phase_t phase, uint32_t tree_index,
                            const uint32_t *columns, size_t count)
{
    size_t size = sizeof(task_request_t) + count * sizeof(*columns);
    task_request_t *request = g_malloc(size);
    *request = (task_request_t){ kind, phase, tree_index };
    memcpy(request->columns, columns, count * sizeof(*columns));
    return g_bytes_new_take(request, size);
}

static GBytes *score_columns(const column_selection_t *selection, uint32_t)
{
    double scores[MODEL_MAX_CLASSES] = {};
    for (size_t c = 0; c < selection->column_count; c++)
        fisher_score_column(selection->dataset, dataset_get_column(selection->dataset, selection->columns[c]),
                            scores);
    return g_bytes_new(scores, fisher_get_score_count(selection->dataset) * sizeof(*scores));
}

static bool is_in_training_fold(const dataset_t *dataset, rng_t fold_rng, uint32_t tree_index,
                                const dataset_row_t *row)
{
    if (dataset->hyperparameters.shard_fraction == 0)
        return row->partition == PARTITION_TRAIN;
    rng_t rng = dataset_make_group_rng(fold_rng, row->sampling_group);
    return rng_next_below(&rng, SEARCH_FOLDS) == tree_index % SEARCH_FOLDS;
}

/* All candidates use the same folds and seeds, which reduces the variance of their score differences. */
static void add_search_tree(const dataset_t *dataset, const tree_data_t *data, uint32_t tree_index,
                            uint8_t *vote_counts)
{
    const dataset_row_t *rows = dataset_get_rows(dataset, PHASE_EVALUATION);
    size_t count = dataset->search.count, train_count = 0;
    g_autofree uint32_t *train_indexes = g_new(uint32_t, count), *held_out_indexes = g_new(uint32_t, count);
    rng_t fold_rng = dataset_make_rng(dataset->seed, RNG_STREAM_FOLDS, tree_index / SEARCH_FOLDS);
    for (uint32_t i = 0; i < count; i++) {
        train_indexes[train_count] = held_out_indexes[i - train_count] = i;
        train_count += is_in_training_fold(dataset, fold_rng, tree_index, &rows[data->samples[i].row]);
    }
    g_autoptr(GArray) tree =
        tree_grow(data, train_indexes, train_count, &dataset->hyperparameters.search_tree_parameters,
                  dataset_make_rng(dataset->seed, RNG_STREAM_THRESHOLDS, ~tree_index));
    g_autofree tree_vote_t *votes = g_new(tree_vote_t, count);
    tree_predict(tree, data->matrix, held_out_indexes, count - train_count, votes);
    for (size_t i = 0; i < count - train_count; i++)
        vote_counts[(size_t)held_out_indexes[i] * data->class_count + votes[held_out_indexes[i]].label]++;
}

/* With total_votes == 1, returns 1 for a correct vote and 0 otherwise, so the mean is the accuracy. With
 * more, returns an unbiased estimate of 1 - Brier score / 2 for a large ensemble. Accuracy would change in
 * discrete steps, and would penalize the diversity of a few trees. */
static double compute_brier_score(const uint8_t *vote_counts, size_t class_count, size_t true_class,
                                  unsigned total_votes)
{
    if (total_votes == 1)
        return vote_counts[true_class];
    unsigned agreeing_pairs = 0;
    for (size_t c = 0; c < class_count; c++)
        agreeing_pairs += vote_counts[c] * (vote_counts[c] - 1);
    return 0.5 + (double)vote_counts[true_class] / total_votes -
           agreeing_pairs / (2.0 * total_votes * (total_votes - 1));
}

/* Returns the mean of the class score and the subclass score. The two are equal without applications. */
static double compute_sample_score(const class_hierarchy_t *hierarchy, const uint8_t *subclass_votes,
                                   size_t true_subclass, unsigned total_votes)
{
    double subclass_score =
        compute_brier_score(subclass_votes, hierarchy->subclass_count, true_subclass, total_votes);
    if (!hierarchy_has_applications(hierarchy))
        return subclass_score;
    uint8_t class_votes[MODEL_MAX_CLASSES] = {};
    for (size_t c = 0; c < hierarchy->class_count; c++) {
        uint8_t sum = 0;
        for (size_t s = hierarchy->subclass_starts[c]; s < hierarchy->subclass_starts[c + 1]; s++)
            sum += subclass_votes[s];
        class_votes[c] = sum;
    }
    return (subclass_score + compute_brier_score(class_votes, hierarchy->class_count,
                                                 hierarchy->subclass_classes[true_subclass], total_votes)) /
           2;
}

static GBytes *score_candidate(const column_selection_t *selection, uint32_t)
{
    const dataset_t *dataset = selection->dataset;
    size_t count = dataset->search.count, class_count = dataset->hierarchy.subclass_count;
    matrix_t matrix = matrix_new(selection, count);
    tree_data_t data = { class_count, &matrix, dataset_resolve_offset(dataset, dataset->search.offset),
                         dataset->hierarchy.subclass_classes };
    matrix_gather(&matrix, selection, data.samples, count);
    g_autofree uint8_t *vote_counts = g_new0(uint8_t, count * class_count);
    for (uint32_t tree_index = 0; tree_index < dataset->hyperparameters.search_tree_count; tree_index++)
        add_search_tree(dataset, &data, tree_index, vote_counts);

    double weighted_score = 0, total_weight = 0;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *sample_vote_counts = vote_counts + i * class_count;
        unsigned total_votes = 0;
        for (size_t c = 0; c < class_count; c++)
            total_votes += sample_vote_counts[c];
        if (total_votes > 0) {
            weighted_score +=
                data.samples[i].weight * compute_sample_score(&dataset->hierarchy, sample_vote_counts,
                                                              data.samples[i].label, total_votes);
            total_weight += data.samples[i].weight;
        }
    }
    double score = divide_or_zero(weighted_score, total_weight);
    matrix_clear(&matrix);
    return g_bytes_new(&score, sizeof(score));
}

static uint32_t *make_identity_indexes(size_t count)
{
    uint32_t *indexes = g_new(uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        indexes[i] = i;
    return indexes;
}

static GArray *grow_on_shard(const column_selection_t *selection, uint32_t tree_index)
{
    const dataset_t *dataset = selection->dataset;
    const dataset_row_t *rows = dataset_get_rows(dataset, selection->phase);
    rng_t shard_rng = dataset_make_rng(dataset->seed, RNG_STREAM_SHARD, tree_index),
          rng = dataset_make_rng(dataset->seed, RNG_STREAM_SUBSAMPLE, tree_index);
    /* Sized for the worst case: untouched pages use no physical memory. */
    g_autofree augmented_sample_t *samples =
        g_new(augmented_sample_t, (size_t)dataset->row_count * MASK_COUNT);
    size_t count = 0;
    for (uint32_t r = 0; r < dataset->row_count; r++)
        if (dataset_is_in_shard(dataset, shard_rng, tree_index, &rows[r]))
            count += dataset_augment_sample(&dataset->hyperparameters, dataset_make_unmasked_sample(rows, r),
                                            dataset->min_weight[selection->phase], &rng, samples + count);
    matrix_t matrix = matrix_new(selection, count);
    matrix_gather(&matrix, selection, samples, count);
    g_autofree uint32_t *all_indexes = make_identity_indexes(count);
    GArray *tree = tree_grow(&(tree_data_t){ .class_count = dataset->hierarchy.subclass_count,
                                             .matrix = &matrix,
                                             .samples = samples,
                                             .label_classes = dataset->hierarchy.subclass_classes },
                             all_indexes, count, &dataset->hyperparameters.tree_parameters,
                             dataset_make_rng(dataset->seed, RNG_STREAM_THRESHOLDS, tree_index));
    matrix_clear(&matrix);
    return tree;
}

/* Writes the tree's votes for the samples of `list` that are outside its shard. */
static void vote_out_of_bag(const column_selection_t *selection, const GArray *tree, uint32_t tree_index,
                            dataset_span_t list, tree_vote_t *votes)
{
    const dataset_t *dataset = selection->dataset;
    const augmented_sample_t *samples = dataset_resolve_offset(dataset, list.offset);
    const dataset_row_t *rows = dataset_get_rows(dataset, selection->phase);
    rng_t shard_rng = dataset_make_rng(dataset->seed, RNG_STREAM_SHARD, tree_index);
    matrix_t matrix = matrix_new(selection, VOTE_BATCH_SIZE);
    g_autofree uint32_t *all_indexes = make_identity_indexes(VOTE_BATCH_SIZE);
    for (uint32_t next = 0; next < list.count;) {
        augmented_sample_t batch[VOTE_BATCH_SIZE];
        uint32_t sample_indexes[VOTE_BATCH_SIZE] = {};
        tree_vote_t batch_votes[VOTE_BATCH_SIZE];
        size_t count = 0;
        for (; next < list.count && count < VOTE_BATCH_SIZE; next++) {
            batch[count] = samples[next];
            sample_indexes[count] = next;
            count += !dataset_is_in_shard(dataset, shard_rng, tree_index, &rows[samples[next].row]);
        }
        matrix_gather(&matrix, selection, batch, count);
        tree_predict(tree, &matrix, all_indexes, count, batch_votes);
        for (size_t i = 0; i < count; i++)
            votes[sample_indexes[i]] = batch_votes[i];
    }
    matrix_clear(&matrix);
}

/* Reply layout: the node count, the nodes, the validation votes, the test votes. */
static GBytes *grow_tree(const column_selection_t *selection, uint32_t tree_index)
{
    const dataset_t *dataset = selection->dataset;
    g_autoptr(GArray) tree = grow_on_shard(selection, tree_index);
    dataset_span_t test = selection->phase == PHASE_EVALUATION ? dataset->test : (dataset_span_t){};
    size_t tree_size = tree->len * sizeof(tree_node_t);
    size_t size =
        sizeof(uint32_t) + tree_size + (dataset->validation.count + test.count) * sizeof(tree_vote_t);
    uint32_t *reply = g_malloc0(size);
    *reply = tree->len;
    tree_vote_t *votes = mempcpy(reply + 1, tree->data, tree_size);
    vote_out_of_bag(selection, tree, tree_index, dataset->validation, votes);
    vote_out_of_bag(selection, tree, tree_index, test, votes + dataset->validation.count);
    return g_bytes_new_take(reply, size);
}

task_tree_reply_t task_parse_tree_reply(const dataset_t *dataset, GBytes *reply)
{
    const uint32_t *words = g_bytes_get_data(reply, nullptr);
    task_tree_reply_t tree = { (const tree_node_t *)(words + 1), *words };
    tree.validation_votes = (const tree_vote_t *)(tree.nodes + tree.node_count);
    tree.test_votes = tree.validation_votes + dataset->validation.count;
    return tree;
}

int task_run(const void *dataset, size_t dataset_size, const void *request, size_t request_size,
             GBytes **reply, ntc_error_t *err)
{
    static GBytes *(*const handlers[TASK_KIND_COUNT])(const column_selection_t *, uint32_t) = {
        [TASK_FISHER] = score_columns, [TASK_CANDIDATE] = score_candidate, [TASK_TREE] = grow_tree
    };
    const dataset_t *header = dataset;
    if (dataset_size < sizeof(*header) || dataset_size < header->size)
        return ntc_fail(err, NTC_EINPUT, "the dataset is truncated");
    if (request_size < sizeof(task_request_t) + sizeof(uint32_t))
        return ntc_fail(err, NTC_EINPUT, "the task request is truncated");

    g_autofree task_request_t *task = g_memdup2(request, request_size);
    column_selection_t selection = { header, task->phase, task->columns,
                                     (request_size - sizeof(*task)) / sizeof(uint32_t) };
    bool valid =
        task->kind < TASK_KIND_COUNT && task->phase < PHASE_COUNT && header->rows_offsets[task->phase];
    for (size_t c = 0; c < selection.column_count; c++)
        valid &= task->columns[c] < header->column_count;
    if (!valid)
        return ntc_fail(err, NTC_EINPUT, "the task request has an invalid kind, phase or column index");
    *reply = handlers[task->kind](&selection, task->tree_index);
    return NTC_OK;
}
