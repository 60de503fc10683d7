/* A trained model: a base ensemble, optionally preceded by an override ensemble, and an optional service
 * ensemble. Immutable and therefore thread-safe. Returned pointers are valid for the lifetime of the model.
 */
#pragma once

#include <glib.h>

#include "base/error.h"
#include "feature/feature.h"
#include "taxonomy/class_name.h"

enum {
    MODEL_FORMAT_VERSION = 2,
    MODEL_MAX_BYTES = 256 << 20,
    /* Per ensemble; also the limit of its subclasses. 250 services or taught classes, and the fallback. */
    MODEL_MAX_CLASSES = 251,
    MODEL_MAX_FEATURES = 512, /* Per ensemble. */
    MODEL_MAX_NAME = 255,     /* Maximum UTF-8 bytes in a class or feature name. */
    MODEL_ID_LENGTH = 12,     /* Hexadecimal digits. */
};

typedef struct model model_t;

/** These validate the entire model and set *out only on success. model_decode copies `data`. */
int model_decode(const void *data, size_t size, model_t **out, ntc_error_t *err);
int model_load(const char *path, model_t **out, ntc_error_t *err);
int model_load_bundled(model_t **out, ntc_error_t *err);
int model_save(const model_t *model, const char *path, ntc_error_t *err);

/** Atomic reference counting. model_unref accepts nullptr. */
model_t *model_ref(model_t *model);
void model_unref(model_t *model);

/** Returns the serialized model file. */
GBytes *model_get_bytes(const model_t *model);
/** Returns the id, which is derived from the checksum: identical files have equal ids. */
const char *model_get_id(const model_t *model);
flow_window_t model_get_window(const model_t *model);
/** Returns the training report, a JSON object described in learn/train.h. */
const char *model_get_report(const model_t *model);
size_t model_get_tree_count(const model_t *model);
bool model_has_override(const model_t *model);
/** Returns the service ensemble (service_classifier.h), or nullptr. */
const struct model_services *model_get_services(const model_t *model);

/** Class indexes cover the base ensemble's classes, then those that only the override ensemble has. */
size_t model_get_class_count(const model_t *model);
const char *model_get_class_name(const model_t *model, size_t index);
int model_find_class(const model_t *model, const char *name); /* -1 if not found. */

/** The features of an input row of model_classify, in column order. */
size_t model_get_feature_count(const model_t *model);
const char *model_get_feature_name(const model_t *model, size_t index);
feature_kind_t model_get_feature_kind(const model_t *model, size_t index);

/** A prediction is rejected if the training set had no flow of this kind in the top class. These values are
 * stored in model files. */
typedef enum {
    FLOW_KIND_ORDINARY,
    FLOW_KIND_NO_PAYLOAD,
    FLOW_KIND_NO_PORTS
} flow_kind_t;

bool model_class_has_kind(const model_t *model, size_t index, flow_kind_t kind);

typedef struct {
    float confidence;   /* Estimated probability that top_class is correct. */
    uint16_t top_class; /* Index of the class with the most votes. */
    bool is_confident;
    bool from_override; /* Predicted by the override ensemble. */
    /* An application of top_class, as a result of g_intern_string; nullptr unless both are confident. */
    const char *application;
} prediction_t;

static inline const char *model_get_predicted_class(const model_t *model, const prediction_t *prediction)
{
    return prediction->is_confident ? model_get_class_name(model, prediction->top_class) : CLASS_UNKNOWN;
}

/** Classifies `count` rows of model_get_feature_count() values, each finite or FEATURE_MISSING. Each
 * prediction is independent of the other rows, but batches of 64 or more are much faster. To classify flows,
 * see classifier.h. */
void model_classify(const model_t *model, const double *rows, size_t count, prediction_t *predictions);
/** Like model_classify. Also writes model_get_class_count() `probabilities` per row, which sum to 1: each
 * class's fraction of the vote weight in the ensemble that made the prediction. */
void model_classify_with_probabilities(const model_t *model, const double *rows, size_t count,
                                       prediction_t *predictions, float *probabilities);

typedef struct {
    size_t class_index; /* Only for model_get_class_name, which names fallback votes UNKNOWN. */
    double fraction;    /* Of the total vote weight. */
} model_class_votes_t;

typedef struct {
    size_t feature;
    double value;  /* May be FEATURE_MISSING. */
    double weight; /* The vote fraction that splits on this feature added to the top class. */
} feature_contribution_t;

/** Describes the ensemble that made the prediction. `votes` and `contributions` are in descending order and
 * contain only positive entries. */
typedef struct {
    prediction_t prediction;
    size_t tree_count; /* Trees evaluated. */
    model_class_votes_t *votes;
    size_t vote_count;
    feature_contribution_t *contributions;
    size_t contribution_count;
} model_explanation_t;

void model_explain(const model_t *model, const double *row, model_explanation_t *explanation);
void model_explanation_clear(model_explanation_t *explanation);
