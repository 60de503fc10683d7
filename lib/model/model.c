#include "model/model.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdatomic.h>

#include "io/file.h"
#include "io/output_file.h"
#include "model/ensemble.h"
#include "model/format.h"
#include "model/service_classifier.h"

/* The model-level index of the override ensemble's UNKNOWN class, which falls back to the base ensemble. */
enum {
    CLASS_FALLBACK = UINT16_MAX
};

struct model {
    atomic_uint reference_count;
    GBytes *file;
    Ntc__Model *message;
    char id[MODEL_ID_LENGTH + 1];
    ensemble_t base, override;
    model_services_t *services;

    size_t class_count, feature_count;
    const char *class_names[2 * MODEL_MAX_CLASSES];
    unsigned flow_kinds[2 * MODEL_MAX_CLASSES];
    /* Two ensembles, and up to two operands for each of their features. */
    const char *feature_names[4 * MODEL_MAX_FEATURES];
    feature_kind_t feature_kinds[4 * MODEL_MAX_FEATURES];
};

static uint16_t register_class(model_t *model, const Ntc__EnsembleClass *entry)
{
    int index = model_find_class(model, entry->name);
    if (index < 0) {
        index = (int)model->class_count++;
        model->class_names[index] = entry->name;
    }
    model->flow_kinds[index] |= entry->flow_kinds;
    return index;
}

static uint16_t register_feature(model_t *model, const char *name, feature_kind_t kind)
{
    for (size_t f = 0; f < model->feature_count; f++)
        if (strcmp(model->feature_names[f], name) == 0)
            return f;
    model->feature_names[model->feature_count] = name;
    model->feature_kinds[model->feature_count] = kind;
    return model->feature_count++;
}

static int add_ensemble(model_t *model, ensemble_t *ensemble, const Ntc__Ensemble *source, ntc_error_t *err)
{
    int ret = ensemble_init(ensemble, source, err);
    if (ret != NTC_OK)
        return ret;
    for (size_t c = 0; c < source->n_classes; c++) {
        bool is_fallback = strcmp(source->classes[c]->name, CLASS_UNKNOWN) == 0;
        if (is_fallback && ensemble == &model->base)
            return ntc_fail(err, NTC_EINPUT, "the base ensemble has the reserved class " CLASS_UNKNOWN);
        ensemble->model_class[c] = is_fallback ? CLASS_FALLBACK : register_class(model, source->classes[c]);
    }
    for (size_t f = 0; f < source->n_features; f++) {
        const Ntc__EnsembleFeature *feature = source->features[f];
        bool is_ratio = *feature->denominator;
        ensemble->model_feature[f] =
            register_feature(model, is_ratio ? feature->numerator : feature->name, feature->kind);
        if (is_ratio)
            ensemble->model_denominator[f] = register_feature(model, feature->denominator, feature->kind);
        ensemble->needs_reordering |= is_ratio || ensemble->model_feature[f] != f;
    }
    return NTC_OK;
}

static int check_message(model_t *model, ntc_error_t *err)
{
    const Ntc__Model *message = model->message;
    json_t *report = json_loads(message->report, 0, nullptr);
    bool is_valid = json_is_object(report);
    json_decref(report);
    if (!is_valid)
        return ntc_fail(err, NTC_EINPUT, "the training report is not a JSON object");
    if (!message->base_ensemble)
        return ntc_fail(err, NTC_EINPUT, "no base ensemble");
    int ret = add_ensemble(model, &model->base, message->base_ensemble, err);
    if (ret == NTC_OK && message->override_ensemble)
        ret = add_ensemble(model, &model->override, message->override_ensemble, err);
    if (ret == NTC_OK && message->service_ensemble)
        ret = model_services_new(message->service_ensemble, &model->services, err);
    return ret;
}

int model_from_bytes(GBytes *file, model_t **out, ntc_error_t *err)
{
    model_t *model = g_new0(model_t, 1);
    atomic_init(&model->reference_count, 1);
    model->file = file;
    uint64_t checksum = 0;
    int ret = model_format_unpack(file, &model->message, &checksum, err);
    if (ret == NTC_OK && (ret = check_message(model, err)) != NTC_OK)
        ntc_error_set(err, "the model is corrupt (%s); copy or train it again", err->text);
    if (ret != NTC_OK) {
        model_unref(model);
        return ret;
    }
    g_snprintf(model->id, sizeof(model->id), "%016" PRIx64, checksum);
    *out = model;
    return NTC_OK;
}

int model_from_message(const Ntc__Model *message, model_t **out, ntc_error_t *err)
{
    return model_from_bytes(model_format_pack(message), out, err);
}

int model_replace(model_t **model, const Ntc__Model *message, ntc_error_t *err)
{
    model_t *replacement = nullptr;
    int ret = model_from_message(message, &replacement, err);
    if (ret == NTC_OK) {
        model_unref(*model);
        *model = replacement;
    }
    return ret;
}

int model_decode(const void *data, size_t size, model_t **out, ntc_error_t *err)
{
    return model_from_bytes(g_bytes_new(data, size), out, err);
}

int model_load(const char *path, model_t **out, ntc_error_t *err)
{
    GBytes *file = nullptr;
    int ret = file_read(path, MODEL_MAX_BYTES, &file, err);
    if (ret == NTC_OK && (ret = model_from_bytes(file, out, err)) != NTC_OK)
        ntc_error_set(err, "%s: %s", path, err->text);
    return ret;
}

int model_save(const model_t *model, const char *path, ntc_error_t *err)
{
    return output_file_write_all(path, g_bytes_get_data(model->file, nullptr), g_bytes_get_size(model->file),
                                 0, err);
}

model_t *model_ref(model_t *model)
{
    atomic_fetch_add(&model->reference_count, 1);
    return model;
}

void model_unref(model_t *model)
{
    if (!model || atomic_fetch_sub(&model->reference_count, 1) > 1)
        return;
    ensemble_clear(&model->base);
    ensemble_clear(&model->override);
    model_services_free(model->services);
    model_format_free(model->message);
    g_bytes_unref(model->file);
    g_free(model);
}

GBytes *model_get_bytes(const model_t *model)
{
    return model->file;
}

const Ntc__Model *model_get_message(const model_t *model)
{
    return model->message;
}

const char *model_get_id(const model_t *model)
{
    return model->id;
}

flow_window_t model_get_window(const model_t *model)
{
    return flow_window_make(model->message->window);
}

const char *model_get_report(const model_t *model)
{
    return model->message->report;
}

size_t model_get_tree_count(const model_t *model)
{
    return model->message->base_ensemble->n_trees +
           (model_has_override(model) ? model->message->override_ensemble->n_trees : 0);
}

bool model_has_override(const model_t *model)
{
    return model->message->override_ensemble != nullptr;
}

const model_services_t *model_get_services(const model_t *model)
{
    return model->services;
}

size_t model_get_class_count(const model_t *model)
{
    return model->class_count;
}

const char *model_get_class_name(const model_t *model, size_t index)
{
    return index == CLASS_FALLBACK ? CLASS_UNKNOWN : model->class_names[index];
}

int model_find_class(const model_t *model, const char *name)
{
    for (size_t c = 0; c < model->class_count; c++)
        if (strcmp(model->class_names[c], name) == 0)
            return (int)c;
    return -1;
}

bool model_class_has_kind(const model_t *model, size_t index, flow_kind_t kind)
{
    return model->flow_kinds[index] >> kind & 1;
}

size_t model_get_feature_count(const model_t *model)
{
    return model->feature_count;
}

const char *model_get_feature_name(const model_t *model, size_t index)
{
    return model->feature_names[index];
}

feature_kind_t model_get_feature_kind(const model_t *model, size_t index)
{
    return model->feature_kinds[index];
}

static void write_probabilities(const model_t *model, const ensemble_t *ensemble, const uint32_t *vote_counts,
                                float *probabilities)
{
    memset(probabilities, 0, model->class_count * sizeof(*probabilities));
    double total = 0;
    for (size_t c = 0; c < ensemble->message->n_classes; c++)
        total += ensemble->model_class[c] != CLASS_FALLBACK ? vote_counts[c] : 0;
    for (size_t c = 0; c < ensemble->message->n_classes && total > 0; c++)
        if (ensemble->model_class[c] != CLASS_FALLBACK)
            probabilities[ensemble->model_class[c]] = (float)(vote_counts[c] / total);
}

/* Classifies with `ensemble` each row whose top_class is still CLASS_FALLBACK. */
static void classify_pending_rows(const model_t *model, const ensemble_t *ensemble, const double *rows,
                                  size_t count, prediction_t *predictions, float *probabilities)
{
    size_t counts_per_row = ensemble_get_counts_per_row(ensemble), pending_count = 0;
    uint32_t *inputs = g_new(uint32_t, count * ensemble->input_count);
    uint32_t *vote_counts = g_new0(uint32_t, count * counts_per_row);
    for (size_t r = 0; r < count; r++)
        if (predictions[r].top_class == CLASS_FALLBACK)
            ensemble_compute_inputs(ensemble, rows + r * model->feature_count,
                                    inputs + pending_count++ * ensemble->input_count);
    ensemble_vote(ensemble, inputs, pending_count, vote_counts);
    for (size_t r = 0, pending_index = 0; r < count; r++) {
        if (predictions[r].top_class == CLASS_FALLBACK) {
            predictions[r] = ensemble_predict(ensemble, inputs + pending_index * ensemble->input_count,
                                              vote_counts + pending_index * counts_per_row);
            if (probabilities)
                write_probabilities(model, ensemble, vote_counts + pending_index * counts_per_row,
                                    probabilities + r * model->class_count);
            pending_index++;
            predictions[r].from_override = ensemble == &model->override;
            if (predictions[r].from_override && !predictions[r].is_confident &&
                ensemble->message->falls_back_if_rejected)
                predictions[r].top_class = CLASS_FALLBACK;
        }
    }
    g_free(inputs);
    g_free(vote_counts);
}

void model_classify_with_probabilities(const model_t *model, const double *rows, size_t count,
                                       prediction_t *predictions, float *probabilities)
{
    for (size_t r = 0; r < count; r++)
        predictions[r].top_class = CLASS_FALLBACK;
    for (size_t first = 0; first < count; first += ENSEMBLE_BATCH_SIZE) {
        const double *batch = rows + first * model->feature_count;
        size_t size = MIN(count - first, ENSEMBLE_BATCH_SIZE);
        float *batch_probabilities = probabilities ? probabilities + first * model->class_count : nullptr;
        if (model_has_override(model))
            classify_pending_rows(model, &model->override, batch, size, predictions + first,
                                  batch_probabilities);
        classify_pending_rows(model, &model->base, batch, size, predictions + first, batch_probabilities);
    }
}

void model_classify(const model_t *model, const double *rows, size_t count, prediction_t *predictions)
{
    model_classify_with_probabilities(model, rows, count, predictions, nullptr);
}

void model_explain(const model_t *model, const double *row, model_explanation_t *explanation)
{
    prediction_t prediction;
    model_classify(model, row, 1, &prediction);
    ensemble_explain(prediction.from_override ? &model->override : &model->base, row, explanation);
    explanation->prediction = prediction;
}
