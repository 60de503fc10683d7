/* Recognises the service of a TLS or QUIC flow from its message sizes, with a model's service ensemble. */
#pragma once

#include "flow/flow.h"
#include "model.pb-c.h"
#include "model/model.h"

/** The class of the service ensemble for every service that it was not trained on. */
#define SERVICE_OTHER "(other)"

enum {
    SERVICE_FEATURE_COUNT = 13
};

extern const feature_info_t service_features[SERVICE_FEATURE_COUNT];

/** A service ensemble, loaded as the base ensemble of a model of its own. */
typedef struct model_services {
    model_t *model;
    const char *names[MODEL_MAX_CLASSES];           /* Interned, by class index; nullptr for SERVICE_OTHER. */
    uint8_t feature_indexes[SERVICE_FEATURE_COUNT]; /* In service_features, for each feature of `model`. */
} model_services_t;

/** Validates `ensemble`. Call model_services_free on *out also after a failure; it accepts nullptr. */
int model_services_new(Ntc__Ensemble *ensemble, model_services_t **out, ntc_error_t *err);
void model_services_free(model_services_t *services);

void service_features_compute(const message_sizes_t *sizes, double values[SERVICE_FEATURE_COUNT]);

/** Whether `flow` is TLS or QUIC, and has ended or has all of its message sizes. */
bool flow_has_message_sizes(const flow_t *flow);
/** Whether `flow` has no server name, or only a provider's public name for Encrypted Client Hello. */
bool flow_is_name_hidden(const flow_t *flow);

/** Returns the service as a result of g_intern_string, or nullptr if `model` has no service ensemble or is
 * not confident. */
const char *service_classify(const model_t *model, const message_sizes_t *sizes);
/** `model` must have a service ensemble. The indexes in `explanation` refer to
 * model_get_services(model)->model. */
void service_explain(const model_t *model, const message_sizes_t *sizes, model_explanation_t *explanation);
