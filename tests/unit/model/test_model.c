/* Tests of manually constructed models, whose expected votes are known exactly. */
#include "support/check.h"

#include <math.h>
#include <netinet/in.h>

#include "base/rng.h"
#include "model/classifier.h"
#include "model/format.h"

enum {
    TREE_COUNT = 3,
    NODE_COUNT = 3
};

/* Classes A and B; features x and a target-encoded port. Tree 0 votes B if x > 10, tree 1 if x > 20, and
 * tree 2 if the port's frequency of B is non-zero, which is true only of port 25. */
typedef struct {
    Ntc__Model model;
    Ntc__Ensemble ensemble;
    Ntc__EnsembleClass classes[2], *class_list[2];
    Ntc__EnsembleFeature features[2], *feature_list[2];
    Ntc__EnsembleTree trees[TREE_COUNT], *tree_list[TREE_COUNT];
    Ntc__TargetEncoding target_encoding;
    Ntc__Calibration calibration;
    int32_t targets[TREE_COUNT][NODE_COUNT];
    float values[TREE_COUNT][NODE_COUNT], vote_fraction[2], confidence[2];
    uint64_t keys[2];
    uint8_t frequencies[6];
} model_fixture_t;

static void link_fixture(model_fixture_t *fixture)
{
    for (size_t i = 0; i < 2; i++) {
        ntc__ensemble_class__init(fixture->class_list[i] = &fixture->classes[i]);
        ntc__ensemble_feature__init(fixture->feature_list[i] = &fixture->features[i]);
        fixture->classes[i].name = i ? "B" : "A";
        fixture->classes[i].flow_kinds = 1 << FLOW_KIND_ORDINARY;
        fixture->features[i].name = i ? "port" : "x";
    }
    fixture->features[1].target_encoding = &fixture->target_encoding;
    for (size_t t = 0; t < TREE_COUNT; t++) {
        ntc__ensemble_tree__init(fixture->tree_list[t] = &fixture->trees[t]);
        fixture->trees[t].n_targets = fixture->trees[t].n_values = NODE_COUNT;
        fixture->trees[t].targets = fixture->targets[t];
        fixture->trees[t].values = fixture->values[t];
    }
}

static void init_fixture(model_fixture_t *fixture)
{
    *fixture = (model_fixture_t){
        .model = { PROTOBUF_C_MESSAGE_INIT(&ntc__model__descriptor), 4, &fixture->ensemble, nullptr, "{}" },
        .ensemble = { PROTOBUF_C_MESSAGE_INIT(&ntc__ensemble__descriptor), 2, fixture->class_list, 2,
                      fixture->feature_list, TREE_COUNT, fixture->tree_list, &fixture->calibration },
        .target_encoding = { PROTOBUF_C_MESSAGE_INIT(&ntc__target_encoding__descriptor),
                             2,
                             fixture->keys,
                             { 6, fixture->frequencies } },
        .calibration = { PROTOBUF_C_MESSAGE_INIT(&ntc__calibration__descriptor), 2, fixture->vote_fraction, 2,
                         fixture->confidence, 0.9F },
        .targets = { { 0, -1, -2 }, { 0, -1, -2 }, { 3, -1, -2 } },
        .values = { { 10, 1, 1 }, { 20, 1, 1 }, { 0, 1, 1 } },
        .vote_fraction = { 0.5F, 1 },
        .confidence = { 0.3F, 0.9F },
        .keys = { 25, 80 },
        .frequencies = { 0, 16, 2, 16, 0, 2 },
    };
    link_fixture(fixture);
}

static model_t *build_model(const model_fixture_t *fixture)
{
    ntc_error_t err;
    model_t *model = nullptr;
    if (model_from_message(&fixture->model, &model, &err) != NTC_OK)
        fail_msg("%s", err.text);
    return model;
}

static prediction_t assert_prediction(const model_t *model, const double *row, const char *expected_top_class,
                                      const char *expected_class)
{
    prediction_t prediction;
    model_classify(model, row, 1, &prediction);
    assert_string_equal(model_get_class_name(model, prediction.top_class), expected_top_class);
    assert_string_equal(model_get_predicted_class(model, &prediction), expected_class);
    return prediction;
}

static void assert_fixture_predictions(const model_t *model)
{
    assert_float_equal(assert_prediction(model, (double[]){ 10, 80 }, "A", "A").confidence, 0.9, 1e-6);
    assert_float_equal(assert_prediction(model, (double[]){ 15, 80 }, "A", CLASS_UNKNOWN).confidence, 0.5,
                       1e-6);
    assert_prediction(model, (double[]){ 15, 25 }, "B", CLASS_UNKNOWN);
    assert_prediction(model, (double[]){ 15, 26 }, "A", CLASS_UNKNOWN);
    assert_prediction(model, (double[]){ 1e300, 25 }, "B", "B");
    assert_prediction(model, (double[]){ FEATURE_MISSING, FEATURE_MISSING }, "A", "A");
}

static void test_majority_vote_and_rejection(void **)
{
    model_fixture_t fixture;
    init_fixture(&fixture);
    model_t *model = build_model(&fixture);
    assert_fixture_predictions(model);
    model_unref(model);
}

static void test_serialization_round_trip(void **)
{
    model_fixture_t fixture;
    ntc_error_t err;
    model_t *model = nullptr;
    init_fixture(&fixture);
    g_autoptr(GBytes) file = model_format_pack(&fixture.model);
    assert_int_equal(model_decode(g_bytes_get_data(file, nullptr), g_bytes_get_size(file), &model, &err),
                     NTC_OK);
    assert_fixture_predictions(model);
    model_unref(model);
}

static void test_unanimous_first_trees_exit_early(void **)
{
    model_fixture_t fixture;
    init_fixture(&fixture);
    fixture.ensemble.early_exit_tree_count = 2;
    model_t *model = build_model(&fixture);
    assert_prediction(model, (double[]){ 5, 25 }, "A", "A");
    assert_prediction(model, (double[]){ 15, 25 }, "B", CLASS_UNKNOWN);
    model_unref(model);
}

static void test_override_ensemble_predicts_or_falls_back(void **)
{
    model_fixture_t base, override;
    init_fixture(&base);
    init_fixture(&override);
    override.classes[0].name = CLASS_UNKNOWN;
    override.classes[1].name = "C";
    override.features[0].name = "y";
    base.model.override_ensemble = &override.ensemble;
    model_t *model = build_model(&base);
    assert_int_equal(model_get_class_count(model), 3);
    assert_string_equal(model_get_feature_name(model, 2), "y");
    assert_true(assert_prediction(model, (double[]){ 0, 25, 30 }, "C", "C").from_override);
    assert_false(assert_prediction(model, (double[]){ 30, 25, 0 }, "B", "B").from_override);
    model_unref(model);
}

static void test_explanation_lists_votes_and_contributions(void **)
{
    model_fixture_t fixture;
    init_fixture(&fixture);
    model_t *model = build_model(&fixture);
    model_explanation_t explanation;
    model_explain(model, (double[]){ 15, 25 }, &explanation);
    assert_true(explanation.tree_count == 3 && explanation.vote_count == 2 &&
                explanation.votes[0].class_index == 1);
    assert_float_equal(explanation.votes[0].fraction, 2.0 / 3, 1e-6);
    /* The contributions of the two splits on x cancel out. */
    assert_true(explanation.contribution_count == 1 && explanation.contributions[0].feature == 1 &&
                explanation.contributions[0].value == 25);
    assert_float_equal(explanation.contributions[0].weight, 0.5 / 3, 1e-6);
    model_explanation_clear(&explanation);
    model_unref(model);
}

static void test_prediction_is_independent_of_batch(void **)
{
    enum {
        ROW_COUNT = 333
    };
    ntc_error_t err;
    model_t *model = nullptr;
    assert_int_equal(model_load_bundled(&model, &err), NTC_OK);
    size_t feature_count = model_get_feature_count(model);
    g_autofree double *rows = g_new(double, ROW_COUNT * feature_count);
    rng_t rng = rng_from_seed(1, 0);
    for (size_t i = 0; i < ROW_COUNT * feature_count; i++)
        rows[i] = rng_next_below(&rng, 4) ? rng_next_below(&rng, 1 << i % 11) : FEATURE_MISSING;
    prediction_t batched[ROW_COUNT], single;
    model_classify(model, rows, ROW_COUNT, batched);
    for (size_t r = 0; r < ROW_COUNT; r++) {
        model_classify(model, rows + r * feature_count, 1, &single);
        assert_memory_equal(&single, &batched[r], sizeof(single));
    }
    model_unref(model);
}

static void assert_decode_fails(const void *data, size_t size, const char *expected_message)
{
    ntc_error_t err;
    model_t *model = nullptr;
    assert_int_equal(model_decode(data, size, &model, &err), NTC_EINPUT);
    assert_non_null(strstr(err.text, expected_message));
}

static void test_truncation_and_bit_flips_are_detected(void **)
{
    model_fixture_t fixture;
    init_fixture(&fixture);
    size_t size;
    g_autofree uint8_t *file = g_bytes_unref_to_data(model_format_pack(&fixture.model), &size);
    for (size_t offset = 0; offset < size; offset++) {
        assert_decode_fails(file, offset, offset < 8 ? "not an ntcd model" : "corrupt");
        file[offset] ^= 64;
        assert_decode_fails(file, size,
                            offset < 8    ? "not an ntcd model"
                            : offset < 12 ? "upgrade"
                                          : "corrupt");
        file[offset] ^= 64;
    }
}

#define ASSERT_CORRUPT(change)                                                                   \
    do {                                                                                         \
        init_fixture(&fixture);                                                                  \
        (change);                                                                                \
        g_autoptr(GBytes) file = model_format_pack(&fixture.model);                              \
        assert_decode_fails(g_bytes_get_data(file, nullptr), g_bytes_get_size(file), "corrupt"); \
    } while (0)

static void test_invalid_model_with_valid_checksum_is_rejected(void **)
{
    model_fixture_t fixture;
    ASSERT_CORRUPT(fixture.targets[0][0] = 5);
    ASSERT_CORRUPT(fixture.targets[0][0] = -1);
    ASSERT_CORRUPT(fixture.targets[0][1] = -3);
    ASSERT_CORRUPT(fixture.targets[0][1] = INT32_MIN);
    ASSERT_CORRUPT(fixture.targets[0][2] = 0);
    ASSERT_CORRUPT(fixture.values[1][0] = NAN);
    ASSERT_CORRUPT(fixture.values[1][1] = 2);
    ASSERT_CORRUPT(fixture.trees[2].n_values = 2);
    ASSERT_CORRUPT(fixture.ensemble.n_trees = 0);
    ASSERT_CORRUPT(fixture.keys[0] = 80);
    ASSERT_CORRUPT(fixture.target_encoding.frequencies.len = 5);
    ASSERT_CORRUPT(fixture.vote_fraction[0] = 1);
    ASSERT_CORRUPT(fixture.classes[0].name = "B");
    ASSERT_CORRUPT(fixture.classes[0].name = "\xff");
    ASSERT_CORRUPT(fixture.classes[0].name = CLASS_UNKNOWN);
    ASSERT_CORRUPT(fixture.ensemble.calibration = nullptr);
    ASSERT_CORRUPT(fixture.model.base_ensemble = nullptr);
    ASSERT_CORRUPT(fixture.model.report = "[");
}

static void test_error_names_unsupported_feature(void **)
{
    size_t export_only = 0;
    while (!(feature_get_info(export_only)->flags & FEATURE_EXPORT_ONLY))
        export_only++;
    const char *names[] = { "flowBytesPerSecond", feature_get_info(export_only)->name };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        model_fixture_t fixture;
        ntc_error_t err;
        init_fixture(&fixture);
        fixture.features[0].name = (char *)names[i];
        model_t *model = build_model(&fixture);
        assert_int_equal(classifier_check_model(model, &err), NTC_EINPUT);
        assert_non_null(strstr(err.text, names[i]));
        model_unref(model);
    }
}

static void test_untrained_flow_kind_is_unknown(void **)
{
    model_fixture_t fixture;
    init_fixture(&fixture);
    fixture.features[0].name = "size_1";
    fixture.features[1].name = "service";
    model_t *model = build_model(&fixture);
    classifier_t *classifier = nullptr;
    ntc_error_t err;
    assert_int_equal(classifier_new(model, &classifier, &err), NTC_OK);
    flow_t payload_flow = { .proto = IPPROTO_UDP,
                            .summary_count = 1,
                            .packet_summaries = &(packet_summary_t){ .payload_length = 5 } };
    flow_t empty_flow = payload_flow, icmp_flow = payload_flow;
    empty_flow.packet_summaries = &(packet_summary_t){};
    icmp_flow.proto = IPPROTO_ICMP;
    prediction_t predictions[3];
    classifier_classify(classifier, (const flow_t *[]){ &payload_flow, &empty_flow, &icmp_flow }, 3,
                        predictions);
    assert_true(predictions[0].is_confident && !predictions[1].is_confident && !predictions[2].is_confident);
    classifier_free(classifier);
    model_unref(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_majority_vote_and_rejection),
        cmocka_unit_test(test_serialization_round_trip),
        cmocka_unit_test(test_unanimous_first_trees_exit_early),
        cmocka_unit_test(test_override_ensemble_predicts_or_falls_back),
        cmocka_unit_test(test_explanation_lists_votes_and_contributions),
        cmocka_unit_test(test_prediction_is_independent_of_batch),
        cmocka_unit_test(test_truncation_and_bit_flips_are_detected),
        cmocka_unit_test(test_invalid_model_with_valid_checksum_is_rejected),
        cmocka_unit_test(test_error_names_unsupported_feature),
        cmocka_unit_test(test_untrained_flow_kind_is_unknown),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
