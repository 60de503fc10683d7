#include "support/check.h"

#include "learn/evaluation/promotion_gate.h"

static void add_flows(promotion_gate_t *gate, gate_kind_t kind, size_t count, gate_predictions_t predictions)
{
    for (size_t i = 0; i < count; i++)
        promotion_gate_add(gate, kind, predictions.expected, predictions);
}

static void assert_regression_and_free(promotion_gate_t *gate, const char *expected_suffix)
{
    g_autofree char *regression = promotion_gate_find_regression(gate);
    assert_true(expected_suffix ? regression && g_str_has_suffix(regression, expected_suffix) : !regression);
    promotion_gate_free(gate);
}

static void test_rejected_prediction_is_not_correct(void **)
{
    promotion_gate_t *gate = promotion_gate_new();
    add_flows(gate, GATE_LABELLED_CLASS, 10, (gate_predictions_t){ "A", "A", nullptr });
    assert_int_equal(promotion_gate_get_total(gate, GATE_LABELLED_CLASS).candidate_correct_count, 0);
    assert_regression_and_free(gate, "10 of 10 recent flows labelled A");
}

static void test_gain_of_large_group_does_not_offset_regression_of_small_one(void **)
{
    for (gate_kind_t kind = 0; kind < GATE_KIND_COUNT; kind++) {
        promotion_gate_t *gate = promotion_gate_new();
        add_flows(gate, kind, 1000, (gate_predictions_t){ "LARGE", nullptr, "LARGE" });
        add_flows(gate, kind, 5, (gate_predictions_t){ "SMALL", "SMALL", "LARGE" });
        assert_regression_and_free(gate, "SMALL");
    }
}

static void test_wrong_prediction_is_worse_than_none(void **)
{
    promotion_gate_t *gate = promotion_gate_new();
    add_flows(gate, GATE_SERVICE, 10, (gate_predictions_t){ "A", nullptr, "B" });
    assert_regression_and_free(gate, "service A");
}

static void test_insignificant_loss_is_not_regression(void **)
{
    promotion_gate_t *gate = promotion_gate_new();
    add_flows(gate, GATE_LABELLED_CLASS, 80, (gate_predictions_t){ "A", "A", "A" });
    add_flows(gate, GATE_LABELLED_CLASS, 8, (gate_predictions_t){ "A", "A", nullptr });
    add_flows(gate, GATE_LABELLED_CLASS, 5, (gate_predictions_t){ "A", nullptr, "A" });
    assert_regression_and_free(gate, nullptr);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rejected_prediction_is_not_correct),
        cmocka_unit_test(test_gain_of_large_group_does_not_offset_regression_of_small_one),
        cmocka_unit_test(test_wrong_prediction_is_worse_than_none),
        cmocka_unit_test(test_insignificant_loss_is_not_regression),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
