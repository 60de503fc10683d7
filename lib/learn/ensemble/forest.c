#include "learn/ensemble/forest.h"

#include "learn/data/samples_layout.h"
#include "model/contradiction.h"
#include "model/ensemble.h"

/* Samples per batch, so that their vote counts stay in the cache while each tree's votes are added. */
enum {
    TEST_BATCH_SIZE = 512
};

int forest_grow(training_context_t *context, const column_selection_t *selection, forest_t *forest,
                ntc_error_t *err)
{
    size_t count = context->options->shard_count;
    *forest = (forest_t){ .selection = *selection, .trees = g_new0(task_tree_reply_t, count) };
    g_autoptr(GPtrArray) requests = bytes_list_new();
    for (uint32_t t = 0; t < count; t++)
        g_ptr_array_add(requests, task_encode_request(TASK_TREE, selection->phase, t, selection->columns,
                                                      selection->column_count));
    int ret = training_context_run_tasks(context, requests, 0, 1, &forest->replies, err);
    for (size_t t = 0; t < count && ret == NTC_OK; t++)
        forest->trees[t] = task_parse_tree_reply(context->dataset, forest->replies->pdata[t]);
    return ret;
}

static void fill_correctness_bitmap(const tree_vote_t *votes, const augmented_sample_t *samples, size_t count,
                                    const correctness_bitmap_t *bitmap)
{
    for (size_t first = 0; first < count; first += 64) {
        uint64_t evaluated = 0, correct = 0;
        for (size_t i = first; i < MIN(first + 64, count); i++) {
            evaluated |= (uint64_t)(votes[i].weight > 0) << i % 64;
            correct |= (uint64_t)(votes[i].label == samples[i].label) << i % 64;
        }
        bitmap->evaluated[first / 64] = evaluated;
        bitmap->correct[first / 64] = correct & evaluated;
    }
}

static void count_vote(const class_hierarchy_t *hierarchy, uint32_t *vote_counts, tree_vote_t vote)
{
    hierarchy_add_vote(hierarchy, vote_counts, vote.label, vote.weight);
    vote_counts[hierarchy->class_count] += vote.weight > 0;
}

/* With overlapping shards, each tree has few out-of-bag validation samples, so calibration also uses the
 * pruned trees. */
static void calibrate_forest(forest_t *forest)
{
    const dataset_t *dataset = forest->selection.dataset;
    const augmented_sample_t *samples = dataset_resolve_offset(dataset, dataset->validation.offset);
    size_t tree_count =
        forest->pruning.counts[dataset->hyperparameters.shard_fraction > 0 ? VARIANT_PNTC : VARIANT_SE_DM];
    const class_hierarchy_t *hierarchy = &dataset->hierarchy;
    calibration_histogram_t class_histogram = {}, subclass_histogram = {};
    g_autofree hierarchy_result_t *results = g_new0(hierarchy_result_t, dataset->validation.count);
    for (size_t i = 0; i < dataset->validation.count; i++) {
        if (samples[i].mask != 0)
            continue;
        uint32_t vote_counts[HIERARCHY_MAX_COUNTS];
        memset(vote_counts, 0, hierarchy_get_counts_per_row(hierarchy) * sizeof(*vote_counts));
        for (size_t t = 0; t < tree_count; t++)
            count_vote(hierarchy, vote_counts,
                       forest->trees[forest->pruning.tree_indexes[t]].validation_votes[i]);
        if (vote_counts[hierarchy->class_count] == 0)
            continue;
        results[i] = hierarchy_find_top(hierarchy, vote_counts);
        calibration_add_prediction(&class_histogram, results[i].class_fraction,
                                   results[i].top_class == hierarchy->subclass_classes[samples[i].label],
                                   samples[i].weight);
    }
    forest->calibration = calibration_fit(&class_histogram, hierarchy_has_applications(hierarchy));
    /* An application is predicted only with its class. */
    for (size_t i = 0; i < dataset->validation.count; i++)
        if (results[i].class_fraction >= forest->calibration.reject_threshold)
            calibration_add_prediction(&subclass_histogram, results[i].subclass_fraction,
                                       results[i].top_subclass == samples[i].label, samples[i].weight);
    forest->application_threshold = calibration_select_application_threshold(&subclass_histogram);
}

int forest_prune(const training_context_t *context, forest_t *forest, const size_t *counts, ntc_error_t *err)
{
    const dataset_t *dataset = context->dataset;
    size_t tree_count = dataset->shard_count, sample_count = dataset->validation.count,
           word_count = prune_get_bitmap_words(sample_count);
    g_autofree uint64_t *bits = g_new(uint64_t, 2 * tree_count * word_count + 1);
    g_autofree correctness_bitmap_t *bitmaps = g_new(correctness_bitmap_t, tree_count);
    for (size_t t = 0; t < tree_count; t++) {
        bitmaps[t] = (correctness_bitmap_t){ bits + 2 * t * word_count, bits + (2 * t + 1) * word_count };
        fill_correctness_bitmap(forest->trees[t].validation_votes,
                                dataset_resolve_offset(dataset, dataset->validation.offset), sample_count,
                                &bitmaps[t]);
    }
    prune_parameters_t parameters = {
        context->options->lambda, dataset->hyperparameters.lambda_quantile,
        MAX((size_t)(dataset->hyperparameters.max_kept_fraction * (float)tree_count), 1), counts
    };
    forest->pruning = prune_ensemble(bitmaps, tree_count, sample_count, &parameters);
    if (forest->pruning.counts[VARIANT_SE_DM] == 0)
        return ntc_fail(err, NTC_EINPUT,
                        "no tree is more accurate than lambda = %g (best accuracy %.4f); lower it",
                        parameters.lambda, forest->pruning.best_accuracy);
    calibrate_forest(forest);
    return NTC_OK;
}

void forest_clear(forest_t *forest)
{
    if (forest->replies)
        g_ptr_array_unref(forest->replies);
    g_free(forest->trees);
    g_free(forest->pruning.tree_indexes);
    *forest = (forest_t){};
}

bool forest_column_rejects_contradictions(const training_context_t *context, size_t column)
{
    return dataset_get_column(context->dataset, column)->input_count > 1 &&
           samples_get_column(context->samples, column)->flags & FEATURE_IDENTIFIES_PROTOCOL;
}

static bool is_row_contradicted(const training_context_t *context, const column_selection_t *selection,
                                uint32_t row, size_t class_index)
{
    const dataset_t *dataset = context->dataset;
    contradiction_t evidence = {};
    for (size_t c = 0; c < selection->column_count; c++) {
        const dataset_column_t *column = dataset_get_column(dataset, selection->columns[c]);
        if (forest_column_rejects_contradictions(context, selection->columns[c]))
            contradiction_add_key(
                &evidence, dataset_get_bins(dataset, column, selection->phase, 1 + class_index)[row],
                dataset_get_bins(dataset, column, selection->phase, 1 + dataset->class_count)[row]);
    }
    return contradiction_is_found(&evidence);
}

forest_test_result_t forest_new_test_result(size_t class_count, const samples_t *samples)
{
    size_t group_count = samples->groups.names->len;
    return (forest_test_result_t){ confusion_new(class_count), .groups = g_new0(group_score_t, group_count),
                                   .group_count = group_count };
}

void forest_add_test_row(forest_test_result_t *result, uint32_t group, size_t true_class, size_t predicted,
                         bool is_confident)
{
    ++*confusion_get_cell(&result->confusion, true_class, predicted);
    result->confident_count += is_confident;
    result->confident_correct_count += is_confident && predicted == true_class;
    result->groups[group].row_count++;
    result->groups[group].correct_count += predicted == true_class;
}

void forest_clear_test_result(forest_test_result_t *result)
{
    confusion_clear(&result->confusion);
    g_free(result->sets);
    g_free(result->groups);
    *result = (forest_test_result_t){};
}

static void score_sample(const training_context_t *context, const forest_t *forest, uint32_t row,
                         const uint32_t *vote_counts, forest_test_result_t *result)
{
    hierarchy_result_t top = hierarchy_find_top(&context->dataset->hierarchy, vote_counts);
    const dataset_row_t *truth = &dataset_get_rows(context->dataset, PHASE_EVALUATION)[row];
    size_t predicted = top.top_class, true_class = truth->label;
    bool is_confident = top.class_fraction >= forest->calibration.reject_threshold &&
                        !is_row_contradicted(context, &forest->selection, row, predicted);
    bool has_application = is_confident && top.subclass_fraction >= forest->application_threshold;
    result->application_count += has_application;
    result->application_correct_count += has_application && top.top_subclass == truth->subclass;
    forest_add_test_row(result, samples_get_row(context->samples, row)->group, true_class, predicted,
                        is_confident);

    rng_t rng =
        dataset_make_group_rng(dataset_make_rng(context->dataset->seed, RNG_STREAM_SPLIT, PARTITION_TRAIN),
                               samples_get_row(context->samples, row)->group);
    calibration_bin_t *set = &result->sets[rng_next_below(&rng, MAX(context->options->test_set_count, 1))];
    set->weight++;
    set->correct_weight += predicted == true_class;
}

static void add_test_votes(const forest_t *forest, size_t first_tree, size_t end_tree, size_t first,
                           size_t count, uint32_t *vote_counts)
{
    const class_hierarchy_t *hierarchy = &forest->selection.dataset->hierarchy;
    size_t counts_per_row = hierarchy_get_counts_per_row(hierarchy);
    for (size_t t = first_tree; t < end_tree; t++) {
        const tree_vote_t *votes = forest->trees[forest->pruning.tree_indexes[t]].test_votes + first;
        for (size_t i = 0; i < count; i++)
            count_vote(hierarchy, vote_counts + i * counts_per_row, votes[i]);
    }
}

/* The pruned ensemble is evaluated as at inference, with early exit. */
static void test_batch(const training_context_t *context, const forest_t *forest, size_t first, size_t count,
                       forest_test_result_t results[VARIANT_COUNT])
{
    const dataset_t *dataset = context->dataset;
    const augmented_sample_t *samples =
        (const augmented_sample_t *)dataset_resolve_offset(dataset, dataset->test.offset) + first;
    size_t counts_per_row = hierarchy_get_counts_per_row(&dataset->hierarchy);
    size_t early_exit_tree_count =
               MIN(dataset->hyperparameters.early_exit_tree_count, forest->pruning.counts[VARIANT_SE_DM]),
           voted_tree_count = early_exit_tree_count;
    g_autofree uint32_t *early_vote_counts = g_new0(uint32_t, count * counts_per_row);
    add_test_votes(forest, 0, early_exit_tree_count, first, count, early_vote_counts);
    g_autofree uint32_t *vote_counts =
        g_memdup2(early_vote_counts, count * counts_per_row * sizeof(*early_vote_counts));
    for (size_t v = VARIANT_COUNT; v-- > 0;) {
        add_test_votes(forest, voted_tree_count, forest->pruning.counts[v], first, count, vote_counts);
        voted_tree_count = forest->pruning.counts[v];
        for (size_t i = 0; i < count; i++) {
            bool exits_early =
                v == VARIANT_SE_DM &&
                hierarchy_is_decided(&dataset->hierarchy, early_vote_counts + i * counts_per_row);
            score_sample(context, forest, samples[i].row,
                         (exits_early ? early_vote_counts : vote_counts) + i * counts_per_row, &results[v]);
        }
    }
}

void forest_test(const training_context_t *context, const forest_t *forest,
                 forest_test_result_t results[VARIANT_COUNT])
{
    size_t count = context->dataset->test.count;
    for (size_t v = 0; v < VARIANT_COUNT; v++) {
        results[v] = forest_new_test_result(context->data_split.label_count, context->samples);
        results[v].sets = g_new0(calibration_bin_t, MAX(context->options->test_set_count, 1));
    }
    for (size_t first = 0; first < count; first += TEST_BATCH_SIZE)
        test_batch(context, forest, first, MIN(count - first, TEST_BATCH_SIZE), results);
}

void forest_clear_test_results(forest_test_result_t results[VARIANT_COUNT])
{
    for (size_t v = 0; v < VARIANT_COUNT; v++)
        forest_clear_test_result(&results[v]);
}
