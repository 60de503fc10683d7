#include "learn/evaluation/evaluator.h"

#include <math.h>

#include "base/log.h"
#include "learn/data/samples_layout.h"
#include "learn/evaluation/folds.h"
#include "learn/evaluation/report.h"
#include "model/ensemble.h"
#include "taxonomy/name_set.h"

typedef struct {
    name_set_t *classes;                     /* The rows and columns of the confusion matrices. */
    size_t label_classes[MODEL_MAX_CLASSES]; /* By label id in the samples. */
    forest_test_result_t total, fold;
} evaluator_t;

static size_t find_class(const evaluator_t *evaluator, const char *name)
{
    ntc_error_t ignored_err; /* Models and samples have validated their names. */
    return name_set_add(evaluator->classes, name, &ignored_err);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* `model` may be nullptr if its classes are among the labels of `samples`. */
static evaluator_t evaluator_new(const samples_t *samples, const model_t *model)
{
    evaluator_t evaluator = { name_set_new() };
    const GPtrArray *labels = samples->labels.names;
    g_autoptr(GPtrArray) names = g_ptr_array_copy((GPtrArray *)labels, nullptr, nullptr);
    for (size_t c = 0; model && c < model_get_class_count(model); c++)
        g_ptr_array_add(names, (char *)model_get_class_name(model, c));
    g_ptr_array_sort(names, compare_names);
    for (size_t i = 0; i < names->len; i++)
        find_class(&evaluator, names->pdata[i]);
    for (size_t l = 0; l < labels->len; l++)
        evaluator.label_classes[l] = find_class(&evaluator, labels->pdata[l]);
    evaluator.total = forest_new_test_result(name_set_get_count(evaluator.classes), samples);
    return evaluator;
}

static void evaluator_clear(evaluator_t *evaluator)
{
    name_set_free(evaluator->classes);
    forest_clear_test_result(&evaluator->total);
    forest_clear_test_result(&evaluator->fold);
}

static int find_feature_columns(const model_t *model, const samples_t *samples, size_t *columns,
                                ntc_error_t *err)
{
    for (size_t f = 0; f < model_get_feature_count(model); f++) {
        const char *name = model_get_feature_name(model, f);
        for (columns[f] = 0; !g_str_equal(samples->columns[columns[f]].name, name);)
            if (++columns[f] == samples->column_count)
                return ntc_fail(err, NTC_EINPUT, "model %s needs the feature \"%s\", which the input lacks",
                                model_get_id(model), name);
    }
    return NTC_OK;
}

static void add_prediction(forest_test_result_t *result, const sample_t *sample, uint32_t group,
                           const prediction_t *prediction, const size_t classes[2])
{
    forest_add_test_row(result, group, classes[0], classes[1], prediction->is_confident);
    if (!prediction->is_confident || !prediction->application)
        return;
    result->application_count++;
    result->application_correct_count +=
        g_ascii_strcasecmp(prediction->application, sample->application ?: sample->label) == 0;
}

/* Scores the test rows into evaluator->fold if that exists, and otherwise all rows. Both add to the total. */
static int score_rows(evaluator_t *evaluator, const model_t *model, const samples_t *samples,
                      ntc_error_t *err)
{
    size_t feature_count = model_get_feature_count(model), model_classes[2 * MODEL_MAX_CLASSES] = {};
    g_autofree size_t *columns = g_new0(size_t, feature_count);
    g_autofree double *values = g_new(double, feature_count * ENSEMBLE_BATCH_SIZE);
    bool is_fold = evaluator->fold.groups;
    for (size_t c = 0; c < model_get_class_count(model); c++)
        model_classes[c] = find_class(evaluator, model_get_class_name(model, c));
    int ret = find_feature_columns(model, samples, columns, err);
    for (size_t next = 0; ret == NTC_OK && next < samples->row_count;) {
        size_t rows[ENSEMBLE_BATCH_SIZE] = {}, count = 0;
        for (; next < samples->row_count && count < ENSEMBLE_BATCH_SIZE; next++)
            if (!is_fold || samples_get_row(samples, next)->is_test)
                rows[count++] = next;
        for (size_t i = 0; i < count * feature_count; i++)
            values[i] = samples_get_value(samples, rows[i / feature_count], columns[i % feature_count]);
        prediction_t predictions[ENSEMBLE_BATCH_SIZE];
        model_classify(model, values, count, predictions);
        for (size_t i = 0; i < count; i++) {
            const sample_row_t *row = samples_get_row(samples, rows[i]);
            sample_t sample = samples_get_sample(samples, rows[i]);
            size_t classes[2] = { evaluator->label_classes[row->label],
                                  model_classes[predictions[i].top_class] };
            predictions[i].is_confident &= model_class_has_kind(model, predictions[i].top_class, sample.kind);
            add_prediction(&evaluator->total, &sample, row->group, &predictions[i], classes);
            if (is_fold)
                add_prediction(&evaluator->fold, &sample, row->group, &predictions[i], classes);
        }
    }
    return ret;
}

static bool has_applications(const samples_t *samples)
{
    return samples->applications.names->len > 1;
}

static json_t *build_report(const evaluator_t *evaluator, const samples_t *samples)
{
    json_t *report =
        json_pack("{so}", "test", report_build_test(&evaluator->total, has_applications(samples)));
    g_autofree const char **names = g_new(const char *, evaluator->total.confusion.class_count);
    for (size_t c = 0; c < evaluator->total.confusion.class_count; c++)
        names[c] = name_set_get(evaluator->classes, c);
    report_add_classes(report, names, &evaluator->total.confusion);
    return report;
}

static void warn_unknown_classes(const evaluator_t *evaluator, const model_t *model, const samples_t *samples)
{
    g_autofree bool *is_known = g_new0(bool, name_set_get_count(evaluator->classes));
    for (size_t c = 0; c < model_get_class_count(model); c++)
        is_known[find_class(evaluator, model_get_class_name(model, c))] = true;
    for (size_t l = 0; l < samples->labels.names->len; l++)
        if (!is_known[evaluator->label_classes[l]])
            log_warning("the model has no class %s, so its rows count as errors",
                        (const char *)samples->labels.names->pdata[l]);
}

int evaluator_score_model(const model_t *model, const samples_t *samples, json_t **report, ntc_error_t *err)
{
    evaluator_t evaluator = evaluator_new(samples, model);
    int ret = score_rows(&evaluator, model, samples, err);
    if (ret == NTC_OK) {
        warn_unknown_classes(&evaluator, model, samples);
        *report = build_report(&evaluator, samples);
    }
    evaluator_clear(&evaluator);
    return ret;
}

/* Returns the mean and the sample standard deviation of the member `key` of `folds`. */
static json_t *summarize_metric(const json_t *folds, const char *key)
{
    double count = (double)json_array_size(folds), mean = 0, squared_deviations = 0;
    for (size_t i = 0; i < json_array_size(folds); i++) {
        double value = json_number_value(json_object_get(json_array_get(folds, i), key)),
               deviation = value - mean;
        mean += deviation / (double)(i + 1);
        squared_deviations += deviation * (value - mean);
    }
    return json_pack("{sf sf}", "mean", mean, "sd", sqrt(squared_deviations / (count - 1)));
}

static void warn_single_fold_classes(const samples_t *samples, const uint32_t *group_folds)
{
    uint32_t last_folds[MODEL_MAX_CLASSES] = {}, change_counts[MODEL_MAX_CLASSES] = {};
    for (size_t r = 0; r < samples->row_count; r++) {
        const sample_row_t *row = samples_get_row(samples, r);
        change_counts[row->label] += last_folds[row->label] != group_folds[row->group] + 1;
        last_folds[row->label] = group_folds[row->group] + 1;
    }
    for (size_t l = 0; l < samples->labels.names->len; l++)
        if (change_counts[l] == 1)
            log_warning(
                "all rows of class %s are in one fold, whose model cannot predict it; add more groups "
                "of that class",
                (const char *)samples->labels.names->pdata[l]);
}

int evaluator_cross_validate(const samples_t *samples, const learn_options_t *options,
                             const worker_pool_t *pool, uint32_t fold_count, json_t **report,
                             ntc_error_t *err)
{
    if (samples->groups.names->len < fold_count)
        return ntc_fail(err, NTC_EINPUT, "%u folds need at least %u groups, and the input has %u", fold_count,
                        fold_count, samples->groups.names->len);
    g_autofree uint32_t *group_folds = folds_assign_groups(samples, fold_count, options->seed);
    warn_single_fold_classes(samples, group_folds);
    evaluator_t evaluator = evaluator_new(samples, nullptr);
    json_auto_t *folds = json_array();
    int ret = NTC_OK;
    for (uint32_t fold = 0; fold < fold_count && ret == NTC_OK; fold++) {
        samples_t *view = folds_new_view(samples, group_folds, fold);
        model_t *model = nullptr;
        forest_clear_test_result(&evaluator.fold);
        evaluator.fold = forest_new_test_result(evaluator.total.confusion.class_count, samples);
        ret = learn_train_model(view, options, pool, &model, nullptr, err);
        if (ret == NTC_OK)
            ret = score_rows(&evaluator, model, view, err);
        if (ret == NTC_OK)
            json_array_append_new(folds, report_build_test(&evaluator.fold, has_applications(samples)));
        else
            ntc_error_set(err, "fold %u of %u: %s", fold + 1, fold_count, err->text);
        model_unref(model);
        folds_free_view(view);
    }
    if (ret == NTC_OK) {
        *report = build_report(&evaluator, samples);
        json_object_set_new(*report, "cross_validation",
                            json_pack("{sO so so}", "folds", folds, "accuracy",
                                      summarize_metric(folds, "accuracy"), "macro_f1",
                                      summarize_metric(folds, "macro_f1")));
    }
    evaluator_clear(&evaluator);
    return ret;
}
