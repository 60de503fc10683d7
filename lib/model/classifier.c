#include "model/classifier.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/prefetch.h"
#include "model/ensemble.h"

enum {
    CACHE_SIZE = 4096,
    PREFETCH_DISTANCE = 2, /* Flows. */
    PREFETCHED_SUMMARIES = 12
};

/* The flows of a scan or a flood have no payload, and so few distinct rows of features. */
typedef struct {
    uint64_t row_hash; /* 0 in an unused entry. */
    prediction_t prediction;
} prediction_cache_entry_t;

struct classifier {
    model_t *model;
    feature_plan_t *plan;
    double *rows; /* Feature values of ENSEMBLE_BATCH_SIZE rows. */
    uint64_t seed;
    prediction_cache_entry_t *cache; /* Direct-mapped; nullptr until a flow has no payload. */
};

int classifier_check_model(const model_t *model, ntc_error_t *err)
{
    for (size_t f = 0; f < model_get_feature_count(model); f++) {
        const char *name = model_get_feature_name(model, f);
        int index = feature_find(name);
        if (index < 0)
            return ntc_fail(
                err, NTC_EINPUT,
                "model %s needs the feature \"%s\", which ntcd cannot compute from packets; train "
                "on captures or on a table from ntcd --features",
                model_get_id(model), name);
        if (feature_get_info(index)->flags & FEATURE_EXPORT_ONLY)
            return ntc_fail(err, NTC_EINPUT,
                            "model %s needs the feature \"%s\", which ntcd computes only for export; train "
                            "again with --ignore %s",
                            model_get_id(model), name, name);
    }
    return NTC_OK;
}

int classifier_new(model_t *model, classifier_t **out, ntc_error_t *err)
{
    int ret = classifier_check_model(model, err);
    if (ret != NTC_OK)
        return ret;
    size_t count = model_get_feature_count(model);
    int *indexes = g_new(int, count);
    for (size_t f = 0; f < count; f++)
        indexes[f] = feature_find(model_get_feature_name(model, f));
    *out = g_new(classifier_t, 1);
    **out = (classifier_t){ model_ref(model), feature_plan_new(indexes, count),
                            g_new(double, count * ENSEMBLE_BATCH_SIZE) };
    arc4random_buf(&(*out)->seed, sizeof((*out)->seed));
    g_free(indexes);
    return NTC_OK;
}

void classifier_free(classifier_t *classifier)
{
    if (!classifier)
        return;
    model_unref(classifier->model);
    feature_plan_free(classifier->plan);
    g_free(classifier->rows);
    g_free(classifier->cache);
    g_free(classifier);
}

model_t *classifier_get_model(const classifier_t *classifier)
{
    return classifier->model;
}

flow_kind_t flow_get_kind(const flow_t *flow)
{
    if (flow->proto != IPPROTO_TCP && flow->proto != IPPROTO_UDP)
        return FLOW_KIND_NO_PORTS;
    for (uint32_t d = 0; d < flow->summary_count; d++)
        if (flow->packet_summaries[d].payload_length > 0)
            return FLOW_KIND_ORDINARY;
    return FLOW_KIND_NO_PAYLOAD;
}

/* Rejects the prediction if the top class had no training flow of this kind: the calibration does not
 * apply. */
static void reject_untrained_kind(const model_t *model, flow_kind_t kind, prediction_t *prediction)
{
    if (!model_class_has_kind(model, prediction->top_class, kind)) {
        prediction->is_confident = false;
        prediction->confidence = 0;
        prediction->application = nullptr;
    }
}

static prediction_cache_entry_t *get_cache_entry(classifier_t *classifier, uint64_t row_hash)
{
    classifier->cache = classifier->cache ?: g_new0(prediction_cache_entry_t, CACHE_SIZE);
    return &classifier->cache[row_hash / 2 % CACHE_SIZE];
}

/* A flow whose features are in classifier->rows. */
typedef struct {
    prediction_t *prediction;
    flow_kind_t kind;
    uint64_t row_hash; /* 0 if its prediction is not to be cached. */
} pending_flow_t;

static void classify_pending_flows(classifier_t *classifier, const pending_flow_t *pending, size_t count)
{
    prediction_t predictions[ENSEMBLE_BATCH_SIZE];
    model_classify(classifier->model, classifier->rows, count, predictions);
    for (size_t r = 0; r < count; r++) {
        reject_untrained_kind(classifier->model, pending[r].kind, &predictions[r]);
        *pending[r].prediction = predictions[r];
        if (pending[r].row_hash)
            *get_cache_entry(classifier, pending[r].row_hash) =
                (prediction_cache_entry_t){ pending[r].row_hash, predictions[r] };
    }
}

static void prefetch_window(const flow_t *flow)
{
    prefetch_for_read(flow->packet_summaries,
                      MIN(flow->summary_count, PREFETCHED_SUMMARIES) * sizeof(packet_summary_t));
}

void classifier_classify(classifier_t *classifier, const flow_t *const *flows, size_t count,
                         prediction_t *predictions)
{
    size_t feature_count = model_get_feature_count(classifier->model), pending_count = 0;
    pending_flow_t pending[ENSEMBLE_BATCH_SIZE];
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count) /* Another thread has written the flows. */
            prefetch_window(flows[i + PREFETCH_DISTANCE]);
        if (i + 2 * PREFETCH_DISTANCE < count)
            prefetch_for_read(flows[i + 2 * PREFETCH_DISTANCE], sizeof(flow_t) + CACHE_LINE_SIZE);
        double *row = classifier->rows + pending_count * feature_count;
        feature_plan_compute(classifier->plan, flows[i], row);
        flow_kind_t kind = flow_get_kind(flows[i]);
        uint64_t row_hash =
            kind == FLOW_KIND_NO_PAYLOAD
                ? XXH3_64bits_withSeed(row, feature_count * sizeof(*row), classifier->seed) | 1
                : 0;
        if (row_hash && get_cache_entry(classifier, row_hash)->row_hash == row_hash)
            predictions[i] = get_cache_entry(classifier, row_hash)->prediction;
        else
            pending[pending_count++] = (pending_flow_t){ &predictions[i], kind, row_hash };
        if (pending_count == ENSEMBLE_BATCH_SIZE || (i + 1 == count && pending_count > 0)) {
            classify_pending_flows(classifier, pending, pending_count);
            pending_count = 0;
        }
    }
}

void classifier_explain(classifier_t *classifier, const flow_t *flow, model_explanation_t *explanation)
{
    feature_plan_compute(classifier->plan, flow, classifier->rows);
    model_explain(classifier->model, classifier->rows, explanation);
    reject_untrained_kind(classifier->model, flow_get_kind(flow), &explanation->prediction);
}
