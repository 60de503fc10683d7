#include "learn/train.h"

#include "base/clock.h"
#include "learn/data/payload_anonymizer.h"
#include "learn/evaluation/report.h"

static int check_options(const learn_options_t *options, ntc_error_t *err)
{
    if (options->filter_limit == 0)
        return ntc_fail(err, NTC_EUSAGE, "the filter must keep at least one feature");
    if (options->max_features == 0 || options->max_features > MODEL_MAX_FEATURES)
        return ntc_fail(err, NTC_EUSAGE, "the maximum feature count must be from 1 to %d",
                        MODEL_MAX_FEATURES);
    if (options->shard_count == 0 || options->shard_count > LEARN_MAX_TREES)
        return ntc_fail(err, NTC_EUSAGE, "the number of shards must be from 1 to %d", LEARN_MAX_TREES);
    if (options->base_model && model_get_window(options->base_model).payload_packets != options->window)
        return ntc_fail(err, NTC_EUSAGE,
                        "the training samples and the base model have different packet windows");
    return NTC_OK;
}

static column_selection_t select_first_columns(const training_context_t *context, const fsms_t *fsms,
                                               size_t count, dataset_phase_t phase)
{
    return (column_selection_t){ context->dataset, phase, (const void *)fsms->columns->data, count };
}

/* Grows, prunes and tests an evaluation forest on the first `count` selected columns. The caller clears
 * `forest` and `results`, even after a failure. */
static int evaluate_features(training_context_t *context, const fsms_t *fsms, size_t count, forest_t *forest,
                             forest_test_result_t results[VARIANT_COUNT], ntc_error_t *err)
{
    column_selection_t selection = select_first_columns(context, fsms, count, PHASE_EVALUATION);
    training_context_enter_stage(context, LEARN_GROW);
    int ret = forest_grow(context, &selection, forest, err);
    training_context_enter_stage(context, LEARN_PRUNE);
    if (ret == NTC_OK)
        ret = forest_prune(context, forest, nullptr, err);
    training_context_enter_stage(context, LEARN_TEST);
    if (ret == NTC_OK)
        forest_test(context, forest, results);
    return ret;
}

static int compute_feature_curve(training_context_t *context, const fsms_t *fsms, json_t *report,
                                 ntc_error_t *err)
{
    int ret = NTC_OK;
    for (size_t round = 0; round < fsms->rounds->len && ret == NTC_OK; round++) {
        size_t count = g_array_index(fsms->rounds, fsms_scored_candidate_t, round).feature_count;
        forest_t forest;
        forest_test_result_t results[VARIANT_COUNT] = {};
        ret = evaluate_features(context, fsms, count, &forest, results, err);
        if (ret == NTC_OK)
            report_add_curve_point(report, count, &results[VARIANT_SE_DM]);
        forest_clear_test_results(results);
        forest_clear(&forest);
    }
    return ret;
}

/* Replaces the evaluation forest with one of the same size that is also trained on the test rows. */
static int refit_forest(training_context_t *context, const fsms_t *fsms, forest_t *forest, ntc_error_t *err)
{
    prune_result_t evaluation_pruning = forest->pruning;
    column_selection_t selection = select_first_columns(context, fsms, fsms->selected_count, PHASE_FINAL);
    training_context_enter_stage(context, LEARN_REFIT);
    forest_clear(forest);
    int ret = forest_grow(context, &selection, forest, err);
    return ret == NTC_OK ? forest_prune(context, forest, evaluation_pruning.counts, err) : ret;
}

static int serialize_model(const training_context_t *context, const forest_t *forest, json_t *report,
                           model_t **out, ntc_error_t *err)
{
    g_autofree char *text = report_finish(report, forest);
    return forest_build_model(context, forest, text, out, err);
}

static int build_model(training_context_t *context, const fsms_t *fsms, model_t **out, ntc_error_t *err)
{
    forest_t forest;
    forest_test_result_t results[VARIANT_COUNT] = {};
    json_t *report = report_new(context, fsms);
    int ret = evaluate_features(context, fsms, fsms->selected_count, &forest, results, err);
    if (ret == NTC_OK)
        report_add_test(report, context, &forest, results);
    if (ret == NTC_OK && context->options->curve && context->data_split.test_row_count > 0)
        ret = compute_feature_curve(context, fsms, report, err);
    if (ret == NTC_OK && context->options->evaluation_model)
        ret = serialize_model(context, &forest, report, context->options->evaluation_model, err);
    if (ret == NTC_OK && context->data_split.phase_count > 1)
        ret = refit_forest(context, fsms, &forest, err);
    if (ret == NTC_OK)
        ret = serialize_model(context, &forest, report, out, err);
    json_decref(report);
    forest_clear_test_results(results);
    forest_clear(&forest);
    return ret;
}

int learn_train_model(const samples_t *samples, const learn_options_t *options, const worker_pool_t *pool,
                      model_t **out, learn_timings_t *timings, ntc_error_t *err)
{
    samples_t *anonymized = payload_anonymizer_new_view(samples, options->refit);
    training_context_t context = { anonymized, options, pool, .stage = LEARN_DATASET,
                                   .stage_start_ns = clock_get_monotonic_ns() };
    fsms_t fsms = {};
    int ret = check_options(options, err);
    if (ret == NTC_OK)
        ret = data_split_compute(&context.data_split, samples, options, err);
    if (ret == NTC_OK) {
        context.ratios = ratio_features_new(anonymized, &context.data_split,
                                            options->construct_ratios ? RATIO_FEATURES_MAX_COUNT : 0);
        context.samples = context.ratios.view;
        ret = dataset_build(&context, err);
    }
    if (ret == NTC_OK)
        ret = fsms_select_features(&context, &fsms, err);
    if (ret == NTC_OK)
        ret = build_model(&context, &fsms, out, err);
    training_context_enter_stage(&context, context.stage);
    if (timings)
        *timings = context.timings;
    fsms_clear(&fsms);
    training_context_clear(&context);
    ratio_features_clear(&context.ratios);
    payload_anonymizer_free_view(anonymized);
    return ret;
}
