#include "model/service_classifier.h"

#include "model/format.h"

/* The ClientHello is left out, because its size depends on the server name and changes with Encrypted Client
 * Hello. A flight is a run of messages from one side. */
enum {
    MESSAGES_PER_SIDE = 5,
    FLIGHT_COUNT = 3,
    FIRST_FLIGHT_FEATURE = SIDE_COUNT * MESSAGES_PER_SIDE
};
static_assert(FIRST_FLIGHT_FEATURE + FLIGHT_COUNT == SERVICE_FEATURE_COUNT);

// clang-format off
#define MESSAGE(role, n) { #role "_message_" #n, "bytes", "Size of the " #role "'s message " #n ".", FEATURE_NUMERIC }
#define FLIGHT(n, text) { "flight_" #n, "bytes", "Size of " text ".", FEATURE_NUMERIC }
const feature_info_t service_features[SERVICE_FEATURE_COUNT] = {
    MESSAGE(client, 2), MESSAGE(client, 3), MESSAGE(client, 4), MESSAGE(client, 5), MESSAGE(client, 6),
    MESSAGE(server, 1), MESSAGE(server, 2), MESSAGE(server, 3), MESSAGE(server, 4), MESSAGE(server, 5),
    FLIGHT(2, "the server's first flight"), FLIGHT(3, "the client's second flight"),
    FLIGHT(4, "the server's second flight"),
};
// clang-format on

static const char *const ech_public_names[] = { "cloudflare-ech.com", "cover.defo.ie", "public.tls-ech.dev" };

void service_features_compute(const message_sizes_t *sizes, double values[SERVICE_FEATURE_COUNT])
{
    size_t message_counts[SIDE_COUNT] = {}, flight_count = 0;
    for (size_t f = 0; f < SERVICE_FEATURE_COUNT; f++)
        values[f] = FEATURE_MISSING;
    for (size_t i = 1; i < MESSAGE_SIZE_COUNT && sizes->bytes[i]; i++) {
        size_t side = sizes->bytes[i] < 0 ? SIDE_SERVER : SIDE_CLIENT;
        double size = abs(sizes->bytes[i]);
        if (message_counts[side] < MESSAGES_PER_SIDE)
            values[side * MESSAGES_PER_SIDE + message_counts[side]++] = size;
        flight_count += sizes->bytes[i] * sizes->bytes[i - 1] < 0;
        if (flight_count > 0 && flight_count <= FLIGHT_COUNT) {
            double *flight_size = &values[FIRST_FLIGHT_FEATURE + flight_count - 1];
            *flight_size = MAX(*flight_size, 0) + size;
        }
    }
}

static int find_feature(const char *name)
{
    for (int f = 0; f < SERVICE_FEATURE_COUNT; f++)
        if (strcmp(service_features[f].name, name) == 0)
            return f;
    return -1;
}

int model_services_new(Ntc__Ensemble *ensemble, model_services_t **out, ntc_error_t *err)
{
    model_services_t *services = *out = g_new0(model_services_t, 1);
    Ntc__Model message = NTC__MODEL__INIT;
    message.base_ensemble = ensemble;
    message.report = "{}";
    if (model_from_message(&message, &services->model, err) != NTC_OK)
        return ntc_fail(err, NTC_EINPUT, "invalid service ensemble");
    for (size_t f = 0; f < model_get_feature_count(services->model); f++) {
        int index = find_feature(model_get_feature_name(services->model, f));
        if (index < 0) /* Feature names are distinct, so f stays below SERVICE_FEATURE_COUNT. */
            return ntc_fail(err, NTC_EINPUT, "the service ensemble has an unknown feature");
        services->feature_indexes[f] = index;
    }
    for (size_t c = 0; c < model_get_class_count(services->model); c++) {
        const char *name = model_get_class_name(services->model, c);
        services->names[c] = g_str_equal(name, SERVICE_OTHER) ? nullptr : g_intern_string(name);
    }
    return NTC_OK;
}

void model_services_free(model_services_t *services)
{
    if (services)
        model_unref(services->model);
    g_free(services);
}

bool flow_has_message_sizes(const flow_t *flow)
{
    /* A ClientHello without a reply has no feature. */
    return flow->message_sizes.bytes[flow->end_reason == FLOW_OPEN ? MESSAGE_SIZE_COUNT - 1 : 1] != 0;
}

bool flow_is_name_hidden(const flow_t *flow)
{
    for (size_t i = 0; flow->server_name && i < G_N_ELEMENTS(ech_public_names); i++)
        if (strcmp(flow->server_name, ech_public_names[i]) == 0)
            return true;
    return !flow->server_name;
}

static void compute_row(const model_t *model, const message_sizes_t *sizes, double row[SERVICE_FEATURE_COUNT])
{
    const model_services_t *services = model_get_services(model);
    double values[SERVICE_FEATURE_COUNT];
    service_features_compute(sizes, values);
    for (size_t f = 0; f < model_get_feature_count(services->model); f++)
        row[f] = values[services->feature_indexes[f]];
}

const char *service_classify(const model_t *model, const message_sizes_t *sizes)
{
    const model_services_t *services = model_get_services(model);
    if (!services)
        return nullptr;
    double row[SERVICE_FEATURE_COUNT];
    prediction_t prediction;
    compute_row(model, sizes, row);
    model_classify(services->model, row, 1, &prediction);
    return prediction.is_confident ? services->names[prediction.top_class] : nullptr;
}

void service_explain(const model_t *model, const message_sizes_t *sizes, model_explanation_t *explanation)
{
    double row[SERVICE_FEATURE_COUNT];
    compute_row(model, sizes, row);
    model_explain(model_get_services(model)->model, row, explanation);
}
