/* End-to-end training tests on synthetic rows. */
#include "support/check.h"

#include <jansson.h>

#include "base/rng.h"
#include "learn/train.h"
#include "model/format.h"
#include "support/local_pool.h"

enum {
    PORT,
    SIZE,
    FIRST_BYTES,
    NOISE,
    CONSTANT,
    COLUMNS,
    CLASSES = 3,
    ROWS = 600
};

static const feature_info_t columns[COLUMNS] = {
    { "port", .kind = FEATURE_CATEGORICAL, .flags = FEATURE_USES_PORT },
    { "size" },
    { "first", .kind = FEATURE_CATEGORICAL, .flags = FEATURE_USES_PAYLOAD },
    { "noise" },
    { "constant" },
};
static const char *const class_names[CLASSES] = { "WEB", "MAIL", "GAME" };

typedef struct {
    size_t row_count, rows_per_group;
    bool has_test_rows;         /* Every fourth group is a test group. */
    bool randomize_test_labels; /* Includes labels that no training row has. */
} dataset_spec_t;

/* Every column but the last two predicts the class, each with independent noise. Returns the label. */
static size_t make_row(size_t row, double *values)
{
    rng_t rng = rng_from_seed(7, row);
    size_t label = rng_next_below(&rng, CLASSES);
    values[PORT] = rng_next_below(&rng, 5) ? 100 * (double)(label + 1) : rng_next_below(&rng, 65536);
    values[SIZE] =
        rng_next_below(&rng, 20) ? 100 * (double)label + 130 * rng_next_double(&rng) : FEATURE_MISSING;
    values[FIRST_BYTES] =
        0x16030100 + (double)(rng_next_below(&rng, 5) ? label : rng_next_below(&rng, CLASSES));
    values[NOISE] = rng_next_double(&rng);
    values[CONSTANT] = 4;
    return label;
}

static bool is_test_row(const dataset_spec_t *spec, size_t row)
{
    return spec->has_test_rows && row / spec->rows_per_group % 4 == 0;
}

static samples_t *make_samples(const dataset_spec_t *spec)
{
    ntc_error_t err;
    samples_t *samples = nullptr;
    rng_t rng = rng_from_seed(8, 0);
    assert_int_equal(samples_new(columns, COLUMNS, &samples, &err), NTC_OK);
    for (size_t row = 0; row < spec->row_count; row++) {
        double values[COLUMNS];
        g_autofree char *group = g_strdup_printf("%zu", row / spec->rows_per_group);
        sample_t sample = { class_names[make_row(row, values)], .group = group,
                            .is_test = is_test_row(spec, row) };
        if (sample.is_test && spec->randomize_test_labels)
            sample.label = row % 9 ? class_names[rng_next_below(&rng, CLASSES)] : "A NEW ONE";
        assert_int_equal(samples_add(samples, values, &sample, &err), NTC_OK);
    }
    return samples;
}

static learn_options_t make_fast_options(bool paper)
{
    learn_options_t options = learn_get_default_options(paper);
    options.shard_count = paper ? 5 : 40;
    return options;
}

static int run_training(const dataset_spec_t *spec, const learn_options_t *options, model_t **model,
                        ntc_error_t *err)
{
    samples_t *samples = make_samples(spec);
    worker_pool_t pool = local_pool_new();
    int ret = learn_train_model(samples, options, &pool, model, nullptr, err);
    local_pool_free(&pool);
    samples_free(samples);
    return ret;
}

static model_t *train_or_fail(const dataset_spec_t *spec, learn_options_t options)
{
    ntc_error_t err;
    model_t *model = nullptr;
    if (run_training(spec, &options, &model, &err) != NTC_OK)
        fail_msg("%s", err.text);
    return model;
}

static double get_report_metric(const model_t *model, const char *section, const char *metric)
{
    json_auto_t *report = json_loads(model_get_report(model), 0, nullptr);
    json_t *number = json_object_get(json_object_get(report, section), metric);
    assert_true(json_is_number(number));
    return json_number_value(number);
}

static prediction_t classify_row(const model_t *model, const double *values)
{
    double row[COLUMNS] = {};
    for (size_t f = 0; f < model_get_feature_count(model); f++)
        for (size_t c = 0; c < COLUMNS; c++)
            row[f] = strcmp(columns[c].name, model_get_feature_name(model, f)) ? row[f] : values[c];
    prediction_t prediction;
    model_classify(model, row, 1, &prediction);
    return prediction;
}

static bool predicts_label(const model_t *model, const double *values, size_t label)
{
    return strcmp(model_get_class_name(model, classify_row(model, values).top_class), class_names[label]) ==
           0;
}

/* Returns the accuracy on 1000 unseen rows, with `column` set to `value`. */
static double measure_accuracy_with_value(const model_t *model, size_t column, double value)
{
    double correct = 0, values[COLUMNS];
    for (size_t row = 10000; row < 11000; row++) {
        size_t label = make_row(row, values);
        values[column] = value;
        correct += predicts_label(model, values, label);
    }
    return correct / 1000;
}

static GBytes *serialize_without_report(const model_t *model)
{
    Ntc__Model message = *model_get_message(model);
    message.report = "";
    return model_format_pack(&message);
}

static void test_test_labels_do_not_affect_trees(void **)
{
    for (int paper = 0; paper < 2; paper++) {
        model_t *baseline = train_or_fail(&(dataset_spec_t){ ROWS, 3, true }, make_fast_options(paper));
        model_t *randomized =
            train_or_fail(&(dataset_spec_t){ ROWS, 3, true, true }, make_fast_options(paper));
        g_autoptr(GBytes) first = serialize_without_report(baseline),
                          second = serialize_without_report(randomized);
        assert_true(g_bytes_equal(first, second));
        assert_true(get_report_metric(baseline, "test", "accuracy") > 0.85);
        assert_true(get_report_metric(randomized, "test", "accuracy") < 0.5);
        model_unref(baseline);
        model_unref(randomized);
    }
}

static void test_report_metrics_match_model(void **)
{
    const dataset_spec_t spec = { ROWS, 3, true };
    for (int paper = 0; paper < 2; paper++) {
        model_t *model = train_or_fail(&spec, make_fast_options(paper));
        double correct = 0, confident_count = 0, rows = 0, values[COLUMNS];
        for (size_t row = 0; row < ROWS; row++) {
            size_t label = make_row(row, values);
            rows += is_test_row(&spec, row);
            correct += is_test_row(&spec, row) && predicts_label(model, values, label);
            confident_count += is_test_row(&spec, row) && classify_row(model, values).is_confident;
        }
        assert_float_equal(get_report_metric(model, "test", "rows"), rows, 0);
        assert_float_equal(get_report_metric(model, "test", "accuracy"), correct / rows, 1e-5);
        assert_float_equal(get_report_metric(model, "test", "answered"), confident_count / rows, 1e-5);
        assert_float_equal(get_report_metric(model, "pruning", "after_diversity_cut"),
                           model_get_tree_count(model), 0);
        model_unref(model);
    }
}

static void test_default_method_tolerates_masked_port_or_payload(void **)
{
    model_t *model = train_or_fail(&(dataset_spec_t){ ROWS, 3 }, make_fast_options(false));
    assert_true(measure_accuracy_with_value(model, CONSTANT, 4) > 0.93);
    assert_true(measure_accuracy_with_value(model, PORT, 10107) > 0.85);
    assert_true(measure_accuracy_with_value(model, FIRST_BYTES, FEATURE_MISSING) > 0.9);
    assert_true(2 * model_get_tree_count(model) <= get_report_metric(model, "pruning", "grown"));
    for (size_t f = 0; f < model_get_feature_count(model); f++)
        assert_string_not_equal(model_get_feature_name(model, f), "constant");
    model_unref(model);
}

static void test_confidence_is_calibrated(void **)
{
    model_t *model = train_or_fail(&(dataset_spec_t){ 2000, 2 }, make_fast_options(false));
    double rows[2] = {}, confidence[2] = {}, correct[2] = {}, values[COLUMNS];
    for (size_t row = 10000; row < 16000; row++) {
        size_t label = make_row(row, values);
        prediction_t prediction = classify_row(model, values);
        bool is_high_confidence = prediction.confidence > 0.9;
        rows[is_high_confidence]++;
        confidence[is_high_confidence] += prediction.confidence;
        correct[is_high_confidence] += predicts_label(model, values, label);
    }
    assert_float_equal(confidence[0] / rows[0], correct[0] / rows[0], 0.12);
    assert_float_equal(confidence[1] / rows[1], correct[1] / rows[1], 0.02);
    model_unref(model);
}

static void test_training_succeeds_with_one_group(void **)
{
    model_t *model = train_or_fail(&(dataset_spec_t){ ROWS, ROWS }, make_fast_options(false));
    assert_non_null(strstr(model_get_report(model), "\"test\":null"));
    assert_true(measure_accuracy_with_value(model, CONSTANT, 4) > 0.9);
    model_unref(model);
}

static void test_small_dataset_gives_model_or_input_error(void **)
{
    for (size_t rows = 0; rows < 14; rows++) {
        for (int paper = 0; paper < 2; paper++) {
            ntc_error_t err = { "" };
            model_t *model = nullptr;
            learn_options_t options = learn_get_default_options(paper);
            int ret = run_training(&(dataset_spec_t){ rows, 1 }, &options, &model, &err);
            assert_true(ret == NTC_OK ? model != nullptr : ret == NTC_EINPUT && *err.text && rows < 10);
            model_unref(model);
        }
    }
}

static int run_tasks_in_reverse(void *context, GBytes *const *requests, size_t count,
                                worker_pool_reply_fn *on_reply, void *user_data, ntc_error_t *err)
{
    GBytes *const *dataset = context;
    int ret = NTC_OK;
    for (size_t i = count; i-- > 0 && ret == NTC_OK;) {
        g_autoptr(GBytes) reply = nullptr;
        ret = task_run(g_bytes_get_data(*dataset, nullptr), g_bytes_get_size(*dataset),
                       g_bytes_get_data(requests[i], nullptr), g_bytes_get_size(requests[i]), &reply, err);
        if (ret == NTC_OK)
            ret = on_reply(user_data, i, g_bytes_get_data(reply, nullptr), g_bytes_get_size(reply), err);
    }
    return ret;
}

static int allocate_dataset(void *context, size_t size, void **block, ntc_error_t *)
{
    *block = g_malloc0(size);
    *(GBytes **)context = g_bytes_new_take(*block, size);
    return NTC_OK;
}

static int seal_dataset_by_copy(void *context, const void **block, ntc_error_t *)
{
    GBytes **dataset = context;
    g_autoptr(GBytes) original = *dataset;
    *dataset = g_bytes_new(g_bytes_get_data(original, nullptr), g_bytes_get_size(original));
    *block = g_bytes_get_data(*dataset, nullptr);
    return NTC_OK;
}

static void test_model_depends_on_seed_but_not_on_pool(void **)
{
    const dataset_spec_t spec = { ROWS, 3 };
    learn_options_t options = make_fast_options(false);
    model_t *local = train_or_fail(&spec, options), *relocated = nullptr;
    g_autoptr(GBytes) dataset = nullptr;
    samples_t *samples = make_samples(&spec);
    ntc_error_t err;
    options.thread_count = 3;
    assert_int_equal(learn_train_model(samples, &options,
                                       &(worker_pool_t){ &dataset, allocate_dataset, seal_dataset_by_copy,
                                                         run_tasks_in_reverse },
                                       &relocated, nullptr, &err),
                     NTC_OK);
    options.seed++;
    model_t *reseeded = train_or_fail(&spec, options);
    assert_true(g_bytes_equal(model_get_bytes(local), model_get_bytes(relocated)));
    assert_string_not_equal(model_get_id(local), model_get_id(reseeded));
    samples_free(samples);
    model_unref(local);
    model_unref(relocated);
    model_unref(reseeded);
}

static bool cancel_at_stage(void *context, const char *stage, uint64_t completed, uint64_t total)
{
    assert_true(completed <= total);
    return strcmp(stage, context) != 0;
}

static void test_every_long_stage_can_be_cancelled(void **)
{
    static const learn_stage_t stages[] = { LEARN_DATASET, LEARN_FILTER, LEARN_SEARCH, LEARN_GROW,
                                            LEARN_REFIT };
    for (size_t s = 0; s < G_N_ELEMENTS(stages); s++) {
        ntc_error_t err;
        model_t *model = nullptr;
        learn_options_t options = make_fast_options(false);
        options.progress = cancel_at_stage;
        options.progress_context = (char *)learn_get_stage_name(stages[s]);
        assert_int_equal(run_training(&(dataset_spec_t){ 100, 1 }, &options, &model, &err), -ECANCELED);
        assert_null(model);
    }
}

static void test_excessive_lambda_is_reported(void **)
{
    ntc_error_t err;
    model_t *model = nullptr;
    learn_options_t options = make_fast_options(true);
    options.lambda = 1;
    assert_int_equal(run_training(&(dataset_spec_t){ ROWS, 3 }, &options, &model, &err), NTC_EINPUT);
    assert_non_null(strstr(err.text, "lambda"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_test_labels_do_not_affect_trees),
        cmocka_unit_test(test_report_metrics_match_model),
        cmocka_unit_test(test_default_method_tolerates_masked_port_or_payload),
        cmocka_unit_test(test_confidence_is_calibrated),
        cmocka_unit_test(test_training_succeeds_with_one_group),
        cmocka_unit_test(test_small_dataset_gives_model_or_input_error),
        cmocka_unit_test(test_model_depends_on_seed_but_not_on_pool),
        cmocka_unit_test(test_every_long_stage_can_be_cancelled),
        cmocka_unit_test(test_excessive_lambda_is_reported),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
