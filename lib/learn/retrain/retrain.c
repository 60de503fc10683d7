#include "learn/retrain/retrain.h"

#include "learn/retrain/label_learner.h"
#include "model/classifier.h"
#include "model/format.h"

struct retrainer {
    model_t *active_model;
    flow_reservoir_t reservoir;
    service_learner_t *service_learner;
    GHashTable *forgotten; /* Interned class names. */
    size_t labelled_count;
    int64_t max_stored_s;
};

/* The state of retrainer_train. */
typedef struct {
    promotion_gate_t *gate;
    int64_t active_cutoff_s;
    model_t *class_model; /* Has the candidate's base and override ensembles. */
    stage_result_t services;
    char *service_regression; /* Why the new service ensemble was discarded, or nullptr. */
    json_t *site_report, *services_report;
} candidate_t;

int retrainer_new(model_t *active_model, retrainer_t **out, ntc_error_t *err)
{
    int ret = classifier_check_model(active_model, err);
    if (ret != NTC_OK)
        return ret;
    *out = g_new(retrainer_t, 1);
    **out = (retrainer_t){ model_ref(active_model), .service_learner = service_learner_new(),
                           .forgotten = g_hash_table_new(nullptr, nullptr) };
    flow_reservoir_init(&(*out)->reservoir);
    return NTC_OK;
}

void retrainer_free(retrainer_t *retrainer)
{
    if (!retrainer)
        return;
    flow_reservoir_clear(&retrainer->reservoir);
    service_learner_free(retrainer->service_learner);
    g_hash_table_unref(retrainer->forgotten);
    model_unref(retrainer->active_model);
    g_free(retrainer);
}

int retrainer_add_flow(retrainer_t *retrainer, const site_flow_t *flow, ntc_error_t *err)
{
    if (g_strcmp0(flow->label, CLASS_UNKNOWN) == 0)
        return ntc_fail(err, NTC_EINPUT, CLASS_UNKNOWN " cannot be a training label");
    flow_reservoir_add(&retrainer->reservoir, flow);
    retrainer->labelled_count += flow->label != nullptr;
    retrainer->max_stored_s = MAX(retrainer->max_stored_s, flow->stored_s);
    return NTC_OK;
}

void retrainer_add_named_flow(retrainer_t *retrainer, const flow_t *flow, const char *service,
                              int64_t stored_s)
{
    service_learner_add_flow(retrainer->service_learner, flow, service, stored_s);
    retrainer->max_stored_s = MAX(retrainer->max_stored_s, stored_s);
}

int retrainer_forget_class(retrainer_t *retrainer, const char *name, ntc_error_t *err)
{
    const Ntc__Ensemble *override = model_get_message(retrainer->active_model)->override_ensemble;
    for (size_t c = 0; override && c < override->n_classes; c++) {
        const char *class_name = g_intern_string(override->classes[c]->name);
        if (g_ascii_strcasecmp(class_name, name) != 0 || g_str_equal(class_name, CLASS_UNKNOWN))
            continue;
        if (flow_reservoir_get_seen_count(&retrainer->reservoir, class_name) > 0)
            return ntc_fail(err, NTC_EUSAGE,
                            "cannot forget %s while flows have that label; run 'ntcctl label remove %s'",
                            class_name, class_name);
        g_hash_table_add(retrainer->forgotten, (char *)class_name);
        return NTC_OK;
    }
    return ntc_fail(err, NTC_EUSAGE, "cannot forget %s: no retraining taught model %s that class", name,
                    model_get_id(retrainer->active_model));
}

/* Replaces *model, whose base ensemble is a service ensemble, with `class_model` plus that ensemble. */
static int combine_with_classes(model_t **model, const model_t *class_model, ntc_error_t *err)
{
    Ntc__Model message = *model_get_message(class_model);
    message.service_ensemble = model_get_message(*model)->base_ensemble;
    return model_replace(model, &message, err);
}

static int train_services(retrainer_t *retrainer, stage_trainer_t *trainer, candidate_t *candidate,
                          ntc_error_t *err)
{
    int ret = service_learner_train(retrainer->service_learner, trainer, &candidate->services, err);
    if (ret != NTC_OK || !candidate->services.final)
        return ret;
    model_t *trained = model_ref(candidate->services.final);
    ret = combine_with_classes(&candidate->services.evaluation, candidate->class_model, err);
    if (ret == NTC_OK)
        ret = combine_with_classes(&candidate->services.final, candidate->class_model, err);
    gate_models_t models = { retrainer->active_model, candidate->services, candidate->active_cutoff_s };
    if (ret == NTC_OK)
        candidate->services_report =
            service_learner_evaluate(retrainer->service_learner, &models, trained, candidate->gate);
    model_unref(trained);
    return ret;
}

/* The active service ensemble is kept instead, so that the regression does not block the labels. */
static void discard_regressed_services(candidate_t *candidate)
{
    candidate->service_regression = promotion_gate_remove_if_regressed(candidate->gate, GATE_SERVICE);
    if (!candidate->service_regression)
        return;
    stage_result_clear(&candidate->services);
    json_decref(g_steal_pointer(&candidate->services_report));
}

static void add_unlearned_clause(GPtrArray *clauses, const json_t *not_learned)
{
    const char *name, *cause;
    int has_rule;
    if (json_unpack(json_array_get(not_learned, 0), "{sssssb}", "class", &name, "cause", &cause, "has_rule",
                    &has_rule) != 0)
        return;
    GString *clause = g_string_new(nullptr);
    g_string_printf(clause,
                    g_str_equal(cause, "inseparable")
                        ? "the model cannot separate %s from other traffic"
                        : "too few flows are labelled %s to learn it (3 are needed)",
                    name);
    g_string_append(clause, has_rule ? ", but the rule covers it" : ", so label it with a rule");
    if (json_array_size(not_learned) > 1)
        g_string_append_printf(clause, " (%zu classes were not learned)", json_array_size(not_learned));
    g_ptr_array_add(clauses, g_string_free(clause, false));
}

/* A candidate passes if no class or service regresses, and it has a correct test prediction or removes a
 * class. */
static void decide_promotion(const retrainer_t *retrainer, const candidate_t *candidate,
                             retrain_result_t *result)
{
    gate_counts_t labelled = promotion_gate_get_total(candidate->gate, GATE_LABELLED_CLASS),
                  services = promotion_gate_get_total(candidate->gate, GATE_SERVICE);
    bool has_forgotten = g_hash_table_size(retrainer->forgotten) > 0;
    char *regression = promotion_gate_find_regression(candidate->gate);
    result->passes_gate = !regression && (labelled.candidate_correct_count > 0 ||
                                          services.candidate_correct_count > 0 || has_forgotten);

    g_autoptr(GPtrArray) clauses = g_ptr_array_new_null_terminated(0, g_free, true);
    if (regression)
        g_ptr_array_add(clauses, regression);
    add_unlearned_clause(clauses, json_object_get(candidate->site_report, "not_learned"));
    if (!regression && labelled.count > 0 && (labelled.candidate_correct_count > 0 || clauses->len == 0))
        g_ptr_array_add(
            clauses,
            g_strdup_printf(
                "of %zu held-out labelled flows, it classifies %zu correctly and the active model %zu",
                labelled.count, labelled.candidate_correct_count, labelled.active_correct_count));
    if (!regression && services.count > 0)
        g_ptr_array_add(
            clauses,
            g_strdup_printf(
                "of %zu held-out named flows, it recognises the service of %zu and the active model of %zu",
                services.count, services.candidate_correct_count, services.active_correct_count));
    if (clauses->len == 0)
        g_ptr_array_add(
            clauses,
            g_strdup(has_forgotten ? "no other class regresses"
                                   : "too few flows are labelled to test it: label at least 3 of one class"));
    if (candidate->service_regression)
        g_ptr_array_add(clauses, g_strconcat("the new service ensemble is left out, because ",
                                             candidate->service_regression, nullptr));
    result->reason = g_strjoinv("; ", (char **)clauses->pdata);
}

static json_t *describe_comparison(const promotion_gate_t *gate)
{
    gate_counts_t labelled = promotion_gate_get_total(gate, GATE_LABELLED_CLASS),
                  other = promotion_gate_get_total(gate, GATE_OTHER_CLASS),
                  replay = promotion_gate_get_total(gate, GATE_BASE_REPLAY);
    if (labelled.count == 0)
        return json_null();
    return json_pack("{sIsfsfsf}", "flows", (json_int_t)labelled.count, "candidate_accuracy",
                     (double)labelled.candidate_correct_count / (double)labelled.count, "active_accuracy",
                     (double)labelled.active_correct_count / (double)labelled.count, "kept",
                     1 - (double)(other.worse_count + replay.worse_count) /
                             (double)MAX(other.count + replay.count, 1));
}

static int build_candidate(const retrainer_t *retrainer, const candidate_t *candidate,
                           const json_t *active_report, retrain_result_t *result, ntc_error_t *err)
{
    decide_promotion(retrainer, candidate, result);
    json_object_update_new(
        candidate->site_report,
        json_pack("{sbsssosIsIsIso}", "no_worse", result->passes_gate, "reason", result->reason, "gate",
                  promotion_gate_to_json(candidate->gate), "labelled", (json_int_t)retrainer->labelled_count,
                  "unlabelled", (json_int_t)flow_reservoir_get_seen_count(&retrainer->reservoir, nullptr),
                  "stored_until", (json_int_t)retrainer->max_stored_s, "comparison",
                  describe_comparison(candidate->gate)));
    json_auto_t *report = json_loads(model_get_report(candidate->class_model), 0, nullptr);
    json_object_set(report, "site", candidate->site_report);
    json_t *services_report = candidate->services_report ?: json_object_get(active_report, "services");
    if (services_report)
        json_object_set(report, "services", services_report);

    g_autofree char *text = json_dumps(report, JSON_COMPACT | JSON_REAL_PRECISION(6));
    Ntc__Model message = *model_get_message(candidate->class_model);
    message.service_ensemble =
        model_get_message(candidate->services.final ?: retrainer->active_model)->service_ensemble;
    message.report = text;
    return model_from_message(&message, &result->model, err);
}

int retrainer_train(retrainer_t *retrainer, stage_trainer_t *trainer, retrain_result_t *result,
                    ntc_error_t *err)
{
    *result = (retrain_result_t){};
    json_auto_t *active_report = json_loads(model_get_report(retrainer->active_model), 0, nullptr);
    candidate_t candidate = {
        .gate = promotion_gate_new(),
        .active_cutoff_s =
            json_integer_value(json_object_get(json_object_get(active_report, "site"), "stored_until")),
        .site_report = json_pack("{s[]s[]s[]}", "classes", "not_learned", "overruled"),
    };
    int ret = NTC_OK;
    bool has_label_changes = retrainer->labelled_count > 0 || g_hash_table_size(retrainer->forgotten) > 0;
    label_learner_input_t input = { &retrainer->reservoir, retrainer->forgotten, retrainer->active_model,
                                    candidate.active_cutoff_s };
    if (has_label_changes)
        ret = label_learner_train(&input, trainer, candidate.gate, &candidate.class_model,
                                  candidate.site_report, err);
    else
        candidate.class_model = model_ref(retrainer->active_model);
    if (ret == NTC_OK)
        ret = train_services(retrainer, trainer, &candidate, err);
    if (ret == NTC_OK && has_label_changes)
        discard_regressed_services(&candidate);
    if (ret == NTC_OK && !has_label_changes && !candidate.services.final)
        ret = ntc_fail(
            err, NTC_ENOTFOUND,
            "no stored flow has a label, and fewer than %d TLS or QUIC flows have a server name; add labels "
            "with 'ntcctl label add' or 'ntcctl label import'",
            SERVICE_LEARNER_MIN_FLOWS);
    if (ret == NTC_OK)
        ret = build_candidate(retrainer, &candidate, active_report, result, err);
    promotion_gate_free(candidate.gate);
    model_unref(candidate.class_model);
    stage_result_clear(&candidate.services);
    g_free(candidate.service_regression);
    json_decref(candidate.site_report);
    json_decref(candidate.services_report);
    return ret;
}
