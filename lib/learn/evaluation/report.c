#include "learn/evaluation/report.h"

enum {
    REAL_PRECISION = 6
};

static const char *get_candidate_name(const fsms_t *fsms, const fsms_scored_candidate_t *scored)
{
    return g_array_index(fsms->candidates, fsms_candidate_t, scored->candidate).name;
}

static json_t *label_names_to_json(const char *const *label_names, size_t count)
{
    json_t *names = json_array();
    for (size_t c = 0; c < count; c++)
        json_array_append_new(names, json_string(label_names[c]));
    return names;
}

static void add_selection(json_t *report, const training_context_t *context, const fsms_t *fsms)
{
    json_t *filter = json_array(), *search = json_array(), *features = json_array();
    for (size_t i = 0; i < fsms->filtered->len; i++) {
        const fsms_scored_candidate_t *scored = &g_array_index(fsms->filtered, fsms_scored_candidate_t, i);
        json_array_append_new(filter, json_pack("{ss sf}", "feature", get_candidate_name(fsms, scored),
                                                "score", scored->score));
    }
    for (size_t i = 0; i < fsms->rounds->len; i++) {
        const fsms_scored_candidate_t *scored = &g_array_index(fsms->rounds, fsms_scored_candidate_t, i);
        json_array_append_new(search,
                              json_pack("{ss sf si sb}", "feature", get_candidate_name(fsms, scored), "score",
                                        scored->score, "candidates", (int)scored->evaluated_count, "kept",
                                        scored->feature_count <= fsms->selected_count));
    }
    for (size_t i = 0; i < fsms->selected_count; i++)
        json_array_append_new(
            features,
            json_string(
                samples_get_column(context->samples, g_array_index(fsms->columns, uint32_t, i))->name));
    json_object_update_new(report,
                           json_pack("{so so so}", "filter", filter, "search", search, "features", features));
}

static int count_validation_rows(const dataset_t *dataset)
{
    const augmented_sample_t *samples = dataset_resolve_offset(dataset, dataset->validation.offset);
    int row_count = 0;
    for (size_t i = 0; i < dataset->validation.count; i++)
        row_count += samples[i].mask == 0;
    return row_count;
}

json_t *report_new(const training_context_t *context, const fsms_t *fsms)
{
    const data_split_t *data_split = &context->data_split;
    const dataset_t *dataset = context->dataset;
    const char *holdout_source = data_split->test_row_count ? "set aside" : "none";
    json_t *report =
        json_pack("{ss sI sI s{si si si} s{si si} ss sb so si}", "method",
                  context->options->paper ? "paper" : "default", "seed", (json_int_t)context->options->seed,
                  "window", (json_int_t)context->options->window, "rows", "train",
                  (int)(dataset->row_count - data_split->test_row_count), "validation",
                  count_validation_rows(dataset), "test", (int)data_split->test_row_count, "groups", "train",
                  (int)data_split->train_group_count, "test", (int)data_split->test_group_count,
                  "test_source", data_split->has_explicit_test_rows ? "given" : holdout_source, "refitted",
                  data_split->phase_count > 1, "classes",
                  label_names_to_json(data_split->label_names, data_split->class_count), "columns",
                  (int)context->ratios.first_column);
    add_selection(report, context, fsms);
    return report;
}

static json_t *metrics_to_json(const training_context_t *context, const forest_test_result_t *result)
{
    if (context && context->data_split.test_row_count == 0)
        return json_pack("{sn sn}", "accuracy", "macro_f1");
    return json_pack("{sf sf}", "accuracy", confusion_compute_accuracy(&result->confusion), "macro_f1",
                     confusion_compute_macro_f1(&result->confusion));
}

static json_t *variant_to_json(const training_context_t *context, size_t tree_count,
                               const forest_test_result_t *result)
{
    json_t *variant = json_pack("{si}", "trees", (int)tree_count);
    json_object_update_new(variant, metrics_to_json(context, result));
    if (context->options->test_set_count > 1) {
        json_t *sets = json_array();
        for (const calibration_bin_t *set = result->sets;
             set < result->sets + context->options->test_set_count; set++)
            if (set->weight > 0)
                json_array_append_new(sets, json_real(set->correct_weight / set->weight));
        json_object_set_new(variant, "sets", sets);
    }
    return variant;
}

void report_add_classes(json_t *report, const char *const *names, const confusion_matrix_t *confusion)
{
    json_t *by_class = json_array(), *rows = json_array();
    size_t count = confusion->class_count;
    for (size_t c = 0; c < count; c++) {
        confusion_class_metrics_t metrics = confusion_compute_class_metrics(confusion, c);
        json_array_append_new(by_class, json_pack("{ss si sf sf sf}", "class", names[c], "rows",
                                                  (int)metrics.row_count, "precision", metrics.precision,
                                                  "recall", metrics.recall, "f1", metrics.f1));
        json_t *row = json_array();
        for (size_t predicted = 0; predicted < count; predicted++)
            json_array_append_new(row,
                                  json_integer((json_int_t)*confusion_get_cell(confusion, c, predicted)));
        json_array_append_new(rows, row);
    }
    json_object_update_new(report, json_pack("{so s{so so}}", "by_class", by_class, "confusion", "classes",
                                             label_names_to_json(names, count), "rows", rows));
}

json_t *report_build_test(const forest_test_result_t *result, bool has_applications)
{
    double row_count = 0;
    for (size_t g = 0; g < result->group_count; g++)
        row_count += result->groups[g].row_count;
    accuracy_interval_t interval = interval_compute_accuracy(result->groups, result->group_count);
    json_t *test =
        json_pack("{si si sf sf s[ff]}", "rows", (int)row_count, "groups", (int)interval.group_count,
                  "answered", divide_or_zero(result->confident_count, row_count), "answered_accuracy",
                  divide_or_zero(result->confident_correct_count, result->confident_count),
                  "accuracy_interval", interval.low, interval.high);
    json_object_update_new(test, metrics_to_json(nullptr, result));
    if (has_applications)
        json_object_update_new(
            test,
            json_pack("{sf sf}", "application_recall",
                      divide_or_zero(result->application_correct_count, row_count), "application_precision",
                      divide_or_zero(result->application_correct_count, result->application_count)));
    return test;
}

void report_add_test(json_t *report, const training_context_t *context, const forest_t *forest,
                     const forest_test_result_t results[VARIANT_COUNT])
{
    static const char *const names[VARIANT_COUNT] = { "pntc", "pntc_se", "pntc_se_dm" };
    const forest_test_result_t *pruned_result = &results[VARIANT_SE_DM];
    bool has_test_rows = context->data_split.test_row_count > 0;
    json_t *test =
        has_test_rows
            ? report_build_test(pruned_result, hierarchy_has_applications(&context->data_split.hierarchy))
            : json_null();
    json_t *variants = json_object();
    for (size_t v = 0; v < VARIANT_COUNT; v++)
        json_object_set_new(variants, names[v],
                            variant_to_json(context, forest->pruning.counts[v], &results[v]));
    json_object_update_new(report, json_pack("{so so}", "test", test, "variants", variants));
    report_add_classes(report, context->data_split.label_names,
                       has_test_rows ? &pruned_result->confusion : &(confusion_matrix_t){});
}

void report_add_curve_point(json_t *report, size_t feature_count, const forest_test_result_t *result)
{
    json_t *point = json_pack("{si}", "features", (int)feature_count);
    json_object_update_new(point, metrics_to_json(nullptr, result));
    json_object_update_missing_new(report, json_pack("{s[]}", "curve"));
    json_array_append_new(json_object_get(report, "curve"), point);
}

char *report_finish(json_t *report, const forest_t *forest)
{
    const prune_result_t *pruning = &forest->pruning;
    int kept_count = (int)pruning->counts[VARIANT_SE_DM];
    json_object_update_new(report, json_pack("{si s{si si si sf sf} sf}", "trees", kept_count, "pruning",
                                             "grown", (int)pruning->counts[VARIANT_PNTC],
                                             "after_accuracy_cut", (int)pruning->counts[VARIANT_SE],
                                             "after_diversity_cut", kept_count, "lambda", pruning->lambda,
                                             "mean_disagreement", pruning->mean_disagreement, "sure_support",
                                             forest->calibration.reject_threshold));
    return json_dumps(report, JSON_COMPACT | JSON_REAL_PRECISION(REAL_PRECISION));
}
