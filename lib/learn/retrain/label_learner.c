#include "learn/retrain/label_learner.h"

#include "learn/retrain/retraining_set.h"
#include "model/format.h"

static constexpr float MIN_REJECT_THRESHOLD = 0.6F;

/* Limits of a new class's false positives, per true positive. The model sees no addresses, so a label for one
 * or two servers must take almost no flows from other servers. */
static constexpr double MAX_FALSE_POSITIVE_RATIO = 0.5;
static constexpr double MAX_SERVER_FALSE_POSITIVE_RATIO = 0.02;
enum {
    MAX_SERVER_REPLAY_FALSE_POSITIVES = 2
};

/* A class with labelled flows that the active model does not have. */
typedef struct {
    const char *name;
    uint64_t endpoints[2]; /* The first distinct ones. */
    bool has_more_endpoints, has_other_than_server_label, has_other_than_rule;
    size_t test_count, true_positive_count, false_positive_count, replay_false_positive_count;
} new_class_t;

typedef struct {
    const label_learner_input_t *input;
    model_t *base;
    retraining_set_t set;
    GPtrArray *new_classes; /* new_class_t */
    GHashTable *excluded;   /* Names of the new classes that are left out. */
    json_t *not_learned;
    stage_result_t result;
} label_learner_t;

static new_class_t *find_new_class(const label_learner_t *learner, const char *name)
{
    for (guint i = 0; i < learner->new_classes->len; i++)
        if (((new_class_t *)learner->new_classes->pdata[i])->name == name)
            return learner->new_classes->pdata[i];
    return nullptr;
}

static void list_new_classes(label_learner_t *learner)
{
    const GPtrArray *flows = learner->input->reservoir->flows;
    for (guint i = 0; i < flows->len; i++) {
        const site_flow_t *flow = flows->pdata[i];
        if (!flow->label || model_find_class(learner->input->active, flow->label) >= 0)
            continue;
        new_class_t *class = find_new_class(learner, flow->label);
        if (!class) {
            class = g_memdup2(&(new_class_t){ flow->label, { flow->endpoint_hash } }, sizeof(*class));
            g_ptr_array_add(learner->new_classes, class);
        }
        if (flow->endpoint_hash != class->endpoints[0] && !class->endpoints[1])
            class->endpoints[1] = flow->endpoint_hash;
        class->has_more_endpoints |=
            flow->endpoint_hash != class->endpoints[0] && flow->endpoint_hash != class->endpoints[1];
        class->has_other_than_server_label |= !flow->is_server_label;
        class->has_other_than_rule |= !flow->is_labelled_by_rule;
        class->test_count += flow->is_test;
    }
}

static bool is_separable(const new_class_t *class)
{
    double true_positives = (double)class->true_positive_count,
           false_positives = (double)class->false_positive_count;
    if (class->has_more_endpoints && class->has_other_than_server_label)
        return true_positives > 0 && false_positives <= MAX_FALSE_POSITIVE_RATIO * true_positives;
    return class->true_positive_count > 0 && 2 * class->true_positive_count >= class->test_count &&
           false_positives <= MAX_SERVER_FALSE_POSITIVE_RATIO * true_positives &&
           class->replay_false_positive_count <= MAX_SERVER_REPLAY_FALSE_POSITIVES;
}

static void exclude_class(label_learner_t *learner, const new_class_t *class, const char *cause)
{
    if (g_hash_table_add(learner->excluded, (char *)class->name))
        json_array_append_new(learner->not_learned,
                              json_pack("{sssssb}", "class", class->name, "cause", cause, "has_rule",
                                        !class->has_other_than_rule));
}

static int exclude_inseparable_classes(label_learner_t *learner, ntc_error_t *err)
{
    row_classifier_t evaluation = {};
    int ret = row_classifier_init(&evaluation, &learner->set, learner->result.evaluation, err);
    for (guint i = 0; ret == NTC_OK && i < learner->set.rows->len; i++) {
        const retraining_row_t *row = learner->set.rows->pdata[i];
        if (!row->is_test || !row->expected)
            continue;
        new_class_t *class = find_new_class(learner, row_classifier_predict_class(&evaluation, row, nullptr));
        if (class && class->name == row->expected)
            class->true_positive_count++;
        else if (class)
            ++*(row->flow ? &class->false_positive_count : &class->replay_false_positive_count);
    }
    for (guint i = 0; ret == NTC_OK && i < learner->new_classes->len; i++) {
        new_class_t *class = learner->new_classes->pdata[i];
        if (!is_separable(class))
            exclude_class(learner, class, "inseparable");
        class->true_positive_count = class->false_positive_count = class->replay_false_positive_count = 0;
    }
    classifier_free(evaluation.classifier);
    return ret;
}

static bool is_positive(const label_learner_t *learner, const retraining_row_t *row)
{
    return row->target && !g_hash_table_contains(learner->excluded, row->target);
}

static int train_override(label_learner_t *learner, stage_trainer_t *trainer, ntc_error_t *err)
{
    const GPtrArray *rows = learner->set.rows;
    g_autofree bool *is_replay_candidate = g_new(bool, rows->len + 1);
    bool has_positives = false;
    for (guint i = 0; i < rows->len; i++) {
        const retraining_row_t *row = rows->pdata[i];
        is_replay_candidate[i] =
            is_positive(learner, row) && (row->origin == ROW_LABELLED || row->origin == ROW_OVERRIDE_REPLAY);
        has_positives |= is_replay_candidate[i];
    }
    if (!has_positives) {
        stage_result_clear(&learner->result);
        learner->result = (stage_result_t){ model_ref(learner->base), model_ref(learner->base) };
        return NTC_OK;
    }
    learn_options_t options = trainer->options;
    options.window = model_get_window(learner->base).payload_packets;
    options.base_model = learner->base;
    samples_t *samples = nullptr;
    int ret = retraining_set_to_samples(&learner->set, learner->excluded, &samples, err);
    if (ret == NTC_OK)
        ret = stage_train(trainer, samples, options, MIN_REJECT_THRESHOLD, &learner->result, err);
    if (ret == NTC_OK)
        ret = replay_buffer_attach_to_override(&learner->result.final, samples, is_replay_candidate, err);
    samples_free(samples);
    return ret;
}

static int train_separable_classes(label_learner_t *learner, stage_trainer_t *trainer, ntc_error_t *err)
{
    list_new_classes(learner);
    for (guint i = 0; i < learner->new_classes->len; i++)
        if (((const new_class_t *)learner->new_classes->pdata[i])->test_count == 0)
            exclude_class(learner, learner->new_classes->pdata[i], "too_few_flows");
    int ret;
    guint excluded_count;
    do {
        excluded_count = g_hash_table_size(learner->excluded);
        ret = train_override(learner, trainer, err);
        if (ret == NTC_OK)
            ret = exclude_inseparable_classes(learner, err);
    } while (ret == NTC_OK && g_hash_table_size(learner->excluded) > excluded_count);
    return ret;
}

static void add_row_to_gate(const label_learner_t *learner, const retraining_row_t *row,
                            const char *predicted_class, promotion_gate_t *gate)
{
    gate_predictions_t predictions = { row->expected, row->active_class, predicted_class };
    if (row->origin == ROW_LABELLED || row->origin == ROW_OVERRIDE_REPLAY) {
        promotion_gate_add(gate, row->flow ? GATE_LABELLED_CLASS : GATE_OVERRIDE_CLASS, row->expected,
                           predictions);
    } else if (row->origin == ROW_BASE) {
        if (row->expected)
            promotion_gate_add(gate, GATE_BASE_REPLAY, "ensemble", predictions);
    } else if (row->expected || !predicted_class || find_new_class(learner, predicted_class)) {
        /* A known class for an UNKNOWN flow is not counted: labels of known classes are meant to have that
         * effect. */
        promotion_gate_add(gate, GATE_OTHER_CLASS, row->expected ?: CLASS_UNKNOWN, predictions);
        if (row->flow && row->flow->service)
            promotion_gate_add(gate, GATE_OTHER_SERVICE, row->flow->service, predictions);
    }
}

static int add_rows_to_gate(const label_learner_t *learner, promotion_gate_t *gate, ntc_error_t *err)
{
    row_classifier_t evaluation = {}, final = {};
    int ret = row_classifier_init(&evaluation, &learner->set, learner->result.evaluation, err);
    if (ret == NTC_OK)
        ret = row_classifier_init(&final, &learner->set, learner->result.final, err);
    for (guint i = 0; ret == NTC_OK && i < learner->set.rows->len; i++) {
        const retraining_row_t *row = learner->set.rows->pdata[i];
        /* If the active model was trained on the row, compare it with a model that was too. */
        bool is_seen = row->origin == ROW_OVERRIDE_REPLAY ||
                       (row->flow && row->is_active_override && row->active_class == row->expected &&
                        row->flow->stored_s <= learner->input->active_cutoff_s);
        if (row->is_test || row->origin == ROW_OVERRIDE_REPLAY)
            add_row_to_gate(learner, row,
                            row_classifier_predict_class(is_seen ? &final : &evaluation, row, nullptr), gate);
    }
    classifier_free(evaluation.classifier);
    classifier_free(final.classifier);
    return ret;
}

static json_t *describe_classes(const label_learner_t *learner)
{
    json_t *classes = json_array();
    g_autoptr(GHashTable) listed = g_hash_table_new(nullptr, nullptr);
    for (guint i = 0; i < learner->set.rows->len; i++) {
        const retraining_row_t *row = learner->set.rows->pdata[i];
        const char *name = row->expected;
        if ((row->origin == ROW_LABELLED || row->origin == ROW_OVERRIDE_REPLAY) &&
            !g_hash_table_contains(learner->excluded, name) && g_hash_table_add(listed, (char *)name))
            json_array_append_new(
                classes, json_pack("{sssIsb}", "class", name, "flows",
                                   (json_int_t)flow_reservoir_get_seen_count(learner->input->reservoir, name),
                                   "new", find_new_class(learner, name) != nullptr));
    }
    return classes;
}

int label_learner_train(const label_learner_input_t *input, stage_trainer_t *trainer, promotion_gate_t *gate,
                        model_t **out, json_t *site_report, ntc_error_t *err)
{
    g_autoptr(GPtrArray) new_classes = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) excluded = g_hash_table_new(nullptr, nullptr);
    label_learner_t learner = { input, .new_classes = new_classes, .excluded = excluded,
                                .not_learned = json_array() };
    json_object_set_new(site_report, "not_learned", learner.not_learned);
    Ntc__Model base_message = *model_get_message(input->active);
    base_message.override_ensemble = base_message.service_ensemble = nullptr;
    flow_reservoir_split(input->reservoir);

    int ret = model_from_message(&base_message, &learner.base, err);
    if (ret == NTC_OK)
        ret = retraining_set_init(&learner.set, input->reservoir, input->active, learner.base,
                                  input->forgotten, err);
    if (ret == NTC_OK)
        ret = train_separable_classes(&learner, trainer, err);
    if (ret == NTC_OK)
        ret = add_rows_to_gate(&learner, gate, err);
    if (ret == NTC_OK) {
        json_object_set_new(site_report, "classes", describe_classes(&learner));
        json_object_set_new(site_report, "overruled",
                            application_renames_to_json(learner.set.renames, excluded));
        *out = model_ref(learner.result.final);
    }
    stage_result_clear(&learner.result);
    retraining_set_clear(&learner.set);
    model_unref(learner.base);
    return ret;
}
