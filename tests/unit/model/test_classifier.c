#include "model/classifier.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/rng.h"
#include "support/check.h"
#include "support/test_store.h"

enum {
    FLOW_COUNT = 1000
};

/* classifier_explain uses no cache. Flows with and without payload alternate at random, and ports repeat. */
static void test_cached_predictions_equal_computed_ones(void **)
{
    static const uint16_t ports[] = { 22, 25, 53, 80, 443, 502, 1883, 3306, 5060, 40000 };
    static packet_summary_t packets[FLOW_COUNT];
    static flow_t flows[FLOW_COUNT];
    const flow_t *pointers[FLOW_COUNT];
    rng_t rng = { 1 };
    for (size_t i = 0; i < FLOW_COUNT; i++) {
        packets[i] =
            (packet_summary_t){ .header_length = 40,
                                .tcp_flags = TH_SYN,
                                .payload_length = rng_next_below(&rng, 2) * rng_next_below(&rng, 1400) };
        flows[i] = (flow_t){ .port = { 50000, ports[rng_next_below(&rng, G_N_ELEMENTS(ports))] },
                             .proto = IPPROTO_TCP,
                             .summary_count = 1,
                             .packet_summaries = &packets[i] };
        pointers[i] = &flows[i];
    }
    model_t *model;
    classifier_t *classifier;
    assert_ok(model_load_bundled(&model, &err));
    assert_ok(classifier_new(model, &classifier, &err));
    prediction_t predictions[FLOW_COUNT];
    classifier_classify(classifier, pointers, FLOW_COUNT, predictions);

    size_t change_count = 0;
    for (size_t i = 0; i < FLOW_COUNT; i++) {
        model_explanation_t explanation;
        classifier_explain(classifier, &flows[i], &explanation);
        assert_int_equal(predictions[i].top_class, explanation.prediction.top_class);
        assert_true(predictions[i].confidence == explanation.prediction.confidence);
        model_explanation_clear(&explanation);
        change_count +=
            packets[i].payload_length == 0 && predictions[i].top_class != predictions[0].top_class;
    }
    assert_true(change_count > 0);
    classifier_free(classifier);
    model_unref(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(test_cached_predictions_equal_computed_ones) };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
