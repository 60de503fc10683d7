#include "learn/retrain/service_learner.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/rng.h"
#include "model/service_classifier.h"

enum {
    MAX_SERVICES = MODEL_MAX_CLASSES - 1, /* One class is SERVICE_OTHER. */
    MIN_FLOWS_PER_SERVICE = 5,
    MAX_ROWS_PER_SERVICE = 400,
    MAX_OTHER_ROWS = 8000,
    TEST_DIVISOR = 5, /* The most recent 1 / TEST_DIVISOR of the flows are held out. */
};

/* Flows of one service within this period are largely repetitions, so they form one group. */
static constexpr int64_t GROUP_PERIOD_NS = 60 * NS_PER_S;
static constexpr float MIN_REJECT_THRESHOLD = 0.55F;

/* An outlier changes each size with this probability, by a factor of exp(+-x), where x is log-uniform from
 * OUTLIER_MIN_EXPONENT to 1. A lower probability rejects more unseen services, and lowers the recall. */
static constexpr double OUTLIER_CHANGE_PROBABILITY = 0.75;
static constexpr double OUTLIER_MIN_EXPONENT = 0.02;
static constexpr double OUTLIER_WEIGHT =
    10; /* Offsets the low weight that training gives the largest class. */

typedef struct {
    const char *name;
    uint64_t byte_count;
    size_t flow_count;
    bool is_trained;
} named_service_t;

typedef struct {
    named_service_t *service;
    int64_t first_ns, stored_s;
    message_sizes_t sizes;
    bool is_test;
} named_flow_t;

struct service_learner {
    GHashTable *service_by_name;
    GPtrArray *services; /* named_service_t; by descending traffic after select_services. */
    GStringChunk *names;
    GArray *flows; /* named_flow_t */
    size_t read_count, trained_count;
};

service_learner_t *service_learner_new(void)
{
    service_learner_t learner = { g_hash_table_new(g_str_hash, g_str_equal),
                                  g_ptr_array_new_with_free_func(g_free), g_string_chunk_new(4096),
                                  g_array_new(false, false, sizeof(named_flow_t)) };
    return g_memdup2(&learner, sizeof(learner));
}

void service_learner_free(service_learner_t *learner)
{
    g_hash_table_unref(learner->service_by_name);
    g_ptr_array_unref(learner->services);
    g_string_chunk_free(learner->names);
    g_array_unref(learner->flows);
    g_free(learner);
}

void service_learner_add_flow(service_learner_t *learner, const flow_t *flow, const char *service,
                              int64_t stored_s)
{
    if (flow_is_name_hidden(flow) || !flow_has_message_sizes(flow))
        return;
    named_service_t *entry = g_hash_table_lookup(learner->service_by_name, service);
    if (!entry) {
        entry = g_new0(named_service_t, 1);
        entry->name = g_string_chunk_insert(learner->names, service);
        g_hash_table_insert(learner->service_by_name, (char *)entry->name, entry);
        g_ptr_array_add(learner->services, entry);
    }
    entry->flow_count++;
    entry->byte_count += flow->bytes[SIDE_CLIENT] + flow->bytes[SIDE_SERVER];
    named_flow_t named = { entry, flow->first_ns, stored_s, flow->message_sizes };
    g_array_append_val(learner->flows, named);
    learner->read_count++;
}

static int compare_traffic_descending(const void *left, const void *right)
{
    const named_service_t *a = *(named_service_t *const *)left, *b = *(named_service_t *const *)right;
    return (a->byte_count < b->byte_count) - (a->byte_count > b->byte_count);
}

static int compare_start_times(const void *left, const void *right)
{
    const named_flow_t *a = left, *b = right;
    return (a->first_ns > b->first_ns) - (a->first_ns < b->first_ns);
}

static void select_services(service_learner_t *learner)
{
    g_ptr_array_sort(learner->services, compare_traffic_descending);
    for (guint i = 0; i < learner->services->len; i++) {
        named_service_t *service = learner->services->pdata[i];
        service->is_trained =
            learner->trained_count < MAX_SERVICES && service->flow_count >= MIN_FLOWS_PER_SERVICE &&
            strlen(service->name) <= MODEL_MAX_NAME && strcmp(service->name, CLASS_UNKNOWN) != 0;
        learner->trained_count += service->is_trained;
    }
}

/* Marks the test flows, and subsamples each class uniformly to about its row limit. */
static void select_flows(service_learner_t *learner)
{
    g_array_sort(learner->flows, compare_start_times);
    named_flow_t *flows = (named_flow_t *)learner->flows->data;
    size_t count = learner->flows->len, other_count = 0, kept_count = 0;
    for (size_t i = 0; i < count; i++)
        other_count += !flows[i].service->is_trained;
    rng_t rng = {};
    for (size_t i = 0; i < count; i++) {
        const named_service_t *service = flows[i].service;
        flows[i].is_test = i >= count - count / TEST_DIVISOR;
        if (service->is_trained ? rng_next_below(&rng, service->flow_count) < MAX_ROWS_PER_SERVICE
                                : rng_next_below(&rng, other_count) < MAX_OTHER_ROWS)
            flows[kept_count++] = flows[i];
    }
    g_array_set_size(learner->flows, kept_count);
}

/* Outlier exposure: returns the sizes of an imaginary service that the same client might contact. Without
 * such rows the trees would assign every unseen service to the nearest trained one. */
static message_sizes_t make_outlier(message_sizes_t sizes, rng_t *rng)
{
    for (size_t i = 1; i < MESSAGE_SIZE_COUNT && sizes.bytes[i]; i++) {
        if (rng_next_double(rng) >= OUTLIER_CHANGE_PROBABILITY)
            continue;
        double exponent = pow(OUTLIER_MIN_EXPONENT, rng_next_double(rng));
        double size = sizes.bytes[i] * exp(rng_next_below(rng, 2) ? exponent : -exponent);
        sizes.bytes[i] = (int16_t)copysign(CLAMP(fabs(size), 1, INT16_MAX), size);
    }
    return sizes;
}

static int add_sample(samples_t *samples, const message_sizes_t *sizes, const sample_t *sample,
                      ntc_error_t *err)
{
    double values[SERVICE_FEATURE_COUNT];
    service_features_compute(sizes, values);
    return samples_add(samples, values, sample, err);
}

static int build_samples(const service_learner_t *learner, samples_t **out, ntc_error_t *err)
{
    rng_t rng = {};
    int ret = samples_new(service_features, SERVICE_FEATURE_COUNT, out, err);
    for (guint i = 0; i < learner->flows->len && ret == NTC_OK; i++) {
        const named_flow_t *flow = &g_array_index(learner->flows, named_flow_t, i);
        const char *label = flow->service->is_trained ? flow->service->name : SERVICE_OTHER;
        g_autofree char *group =
            g_strdup_printf("%" PRId64 " %s", flow->first_ns / GROUP_PERIOD_NS, flow->service->name);
        ret = add_sample(*out, &flow->sizes, &(sample_t){ label, .group = group, .is_test = flow->is_test },
                         err);
        message_sizes_t outlier = make_outlier(flow->sizes, &rng);
        if (ret == NTC_OK)
            ret = add_sample(*out, &outlier,
                             &(sample_t){ SERVICE_OTHER, .weight = OUTLIER_WEIGHT, .is_test = flow->is_test },
                             err);
    }
    return ret;
}

int service_learner_train(service_learner_t *learner, stage_trainer_t *trainer, stage_result_t *out,
                          ntc_error_t *err)
{
    select_services(learner);
    if (learner->trained_count == 0 || learner->read_count < SERVICE_LEARNER_MIN_FLOWS)
        return NTC_OK;
    select_flows(learner);
    samples_t *samples = nullptr;
    int ret = build_samples(learner, &samples, err);
    if (ret == NTC_OK)
        ret = stage_train(trainer, samples, trainer->options, MIN_REJECT_THRESHOLD, out, err);
    samples_free(samples);
    return ret;
}

typedef struct {
    size_t flow_count, prediction_count, correct_count;
} service_test_counts_t;

static json_t *describe_services(const service_learner_t *learner, GHashTable *scores)
{
    json_t *services = json_array();
    for (guint i = 0; i < learner->services->len; i++) {
        const named_service_t *service = learner->services->pdata[i];
        const service_test_counts_t *score =
            g_hash_table_lookup(scores, service) ?: &(service_test_counts_t){};
        if (service->is_trained)
            json_array_append_new(services, json_pack("{sssIsIsI}", "service", service->name, "flows",
                                                      (json_int_t)service->flow_count, "test_flows",
                                                      (json_int_t)score->flow_count, "correct",
                                                      (json_int_t)score->correct_count));
    }
    return services;
}

static json_t *describe_training(const model_t *trained)
{
    json_t *report = json_loads(model_get_report(trained), 0, nullptr);
    static const char *const omitted_keys[] = { "classes", "test", "by_class", "confusion", "sure_support" };
    for (size_t i = 0; i < G_N_ELEMENTS(omitted_keys); i++)
        json_object_del(report, omitted_keys[i]);
    return report;
}

static void count_prediction(service_test_counts_t *score, const char *expected,
                             const char *predicted_service)
{
    score->flow_count++;
    score->prediction_count += predicted_service != nullptr;
    score->correct_count += g_strcmp0(predicted_service, expected) == 0;
}

json_t *service_learner_evaluate(const service_learner_t *learner, const gate_models_t *models,
                                 const model_t *trained, promotion_gate_t *gate)
{
    g_autoptr(GHashTable) scores = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    service_test_counts_t total = {};
    for (guint i = 0; i < learner->flows->len; i++) {
        const named_flow_t *flow = &g_array_index(learner->flows, named_flow_t, i);
        if (!flow->is_test)
            continue;
        const char *name = flow->service->name;
        gate_predictions_t predictions = { name, service_classify(models->active, &flow->sizes),
                                           service_classify(models->candidate.evaluation, &flow->sizes) };
        if (!g_hash_table_contains(scores, flow->service))
            g_hash_table_insert(scores, flow->service, g_new0(service_test_counts_t, 1));
        count_prediction(g_hash_table_lookup(scores, flow->service), name, predictions.candidate);
        count_prediction(&total, name, predictions.candidate);

        /* Without a service ensemble, the active model has no wrong predictions to compare with. */
        if (!flow->service->is_trained && !model_get_services(models->active))
            continue;
        /* If the active model was trained on the flow, compare it with a model that was too. */
        if (predictions.active && flow->stored_s <= models->active_cutoff_s)
            predictions.candidate = service_classify(models->candidate.final, &flow->sizes);
        promotion_gate_add(gate, GATE_SERVICE, flow->service->is_trained ? name : SERVICE_OTHER, predictions);
    }
    return json_pack("{sIsIs{sIsfsf}soso}", "flows", (json_int_t)learner->read_count, "services",
                     (json_int_t)learner->trained_count, "test", "flows", (json_int_t)total.flow_count,
                     "recall", (double)total.correct_count / (double)MAX(total.flow_count, 1), "precision",
                     (double)total.correct_count / (double)MAX(total.prediction_count, 1), "by_service",
                     describe_services(learner, scores), "training", describe_training(trained));
}
