#include "learn/retrain/retraining_set.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <xxhash.h>

#include "base/rng.h"
#include "learn/data/payload_anonymizer.h"
#include "model/format.h"

enum {
    SYNTHETIC_FLOW_COUNT = 256,
    TEST_INTERVAL = 4,
    GROUPS_PER_OVERRIDE_CLASS = 8,
    /* Training reduces the weight of large groups and classes. This restores that of the site's other flows,
     * which would otherwise be subsampled away even where they resemble the labelled ones. */
    SITE_FALLBACK_WEIGHT = 8,
};

typedef struct {
    retraining_set_t *set;
    const flow_reservoir_t *reservoir;
    GHashTable *forgotten;
    row_classifier_t active, base;
    size_t column_count;
    int port_column;
    feature_plan_t *plan;
    /* Sets of hashes, of the labelled flows; override_ports also covers the override replay rows. */
    GHashTable *labelled_endpoints, *labelled_fingerprints, *override_ports;
} set_builder_t;

int row_classifier_init(row_classifier_t *classifier, const retraining_set_t *set, model_t *model,
                        ntc_error_t *err)
{
    for (size_t f = 0; f < model_get_feature_count(model); f++)
        classifier->columns[f] = samples_find_column(set->base_replay, model_get_feature_name(model, f));
    return classifier_new(model, &classifier->classifier, err);
}

const char *row_classifier_predict_class(const row_classifier_t *classifier, const retraining_row_t *row,
                                         prediction_t *prediction)
{
    const model_t *model = classifier_get_model(classifier->classifier);
    prediction_t result;
    if (row->flow) {
        classifier_classify(classifier->classifier, &(const flow_t *){ &row->flow->flow }, 1, &result);
    } else {
        double values[G_N_ELEMENTS(classifier->columns)];
        for (size_t f = 0; f < model_get_feature_count(model); f++)
            values[f] = classifier->columns[f] < 0 ? FEATURE_MISSING : row->values[classifier->columns[f]];
        model_classify(model, values, 1, &result);
    }
    if (prediction)
        *prediction = result;
    return result.is_confident ? g_intern_string(model_get_class_name(model, result.top_class)) : nullptr;
}

static retraining_row_t *create_row(const set_builder_t *builder, row_origin_t origin)
{
    retraining_row_t *row = g_malloc0(sizeof(*row) + builder->column_count * sizeof(double));
    row->origin = origin;
    return row;
}

static uint32_t get_port_key(const set_builder_t *builder, const retraining_row_t *row)
{
    return builder->port_column < 0 ? 0 : (uint32_t)CLAMP(row->values[builder->port_column], 0, UINT32_MAX);
}

/* Identifies the port of a row or, if it has none, its IP protocol. */
static void *get_port_or_protocol(const set_builder_t *builder, const retraining_row_t *row)
{
    int column = samples_find_column(builder->set->base_replay, "protocol");
    uint64_t protocol = column < 0 ? 0 : (uint64_t)CLAMP(row->values[column], 0, UINT8_MAX);
    return GSIZE_TO_POINTER((uint64_t)get_port_key(builder, row) << 8 | protocol);
}

static bool is_pattern(const feature_info_t *column)
{
    return g_str_has_suffix(column->name, "_first_pattern");
}

/* A hash of what anonymization leaves unchanged, so that a flow and its replay row have the same one. */
static void *compute_fingerprint(const set_builder_t *builder, const retraining_row_t *row)
{
    float values[REPLAY_BUFFER_MAX_COLUMNS] = {};
    for (size_t c = 0; c < builder->column_count; c++) {
        const feature_info_t *info = samples_get_column(builder->set->base_replay, c);
        double value = fmax(row->values[c], -FLT_MAX);
        if (is_pattern(info)) /* Not in an override replay row. */
            continue;
        if (payload_anonymizer_get_byte_count(info->name) == 0)
            values[c] = (float)value + 0.0F;
        else if (info->kind != FEATURE_CATEGORICAL)
            values[c] = (float)floor(value / 16);
    }
    return GSIZE_TO_POINTER(XXH3_64bits(values, sizeof(values)));
}

/* Sets the target of `row` to the active model's prediction, and returns its application under that model. */
static application_key_t apply_active_model(const set_builder_t *builder, retraining_row_t *row)
{
    prediction_t prediction;
    const char *predicted_class = row_classifier_predict_class(&builder->active, row, &prediction);
    row->is_forgotten =
        prediction.from_override && g_hash_table_contains(builder->forgotten, predicted_class);
    if (row->is_forgotten)
        predicted_class = row_classifier_predict_class(&builder->base, row, &prediction);
    row->active_class = row->expected = predicted_class;
    row->is_active_override = predicted_class && prediction.from_override;
    row->target = row->is_active_override ? predicted_class : nullptr;
    row->application = row->is_active_override ? prediction.application : nullptr;
    bool has_name = !prediction.from_override && prediction.application != predicted_class;
    return (application_key_t){ predicted_class, has_name ? prediction.application : nullptr,
                                get_port_key(builder, row) };
}

static void apply_label(set_builder_t *builder, retraining_row_t *row)
{
    const site_flow_t *flow = row->flow;
    bool is_base_correct = row_classifier_predict_class(&builder->base, row, nullptr) == flow->label;
    row->expected = flow->label;
    row->target = is_base_correct ? nullptr : flow->label;
    row->application = is_base_correct ? nullptr : flow->application;
    g_hash_table_add(builder->labelled_endpoints, GSIZE_TO_POINTER(flow->endpoint_hash));
    g_hash_table_add(builder->labelled_fingerprints, compute_fingerprint(builder, row));
    if (row->target)
        g_hash_table_add(builder->override_ports, get_port_or_protocol(builder, row));
}

/* Adds a row for each flow, and returns their applications (g_free). */
static application_key_t *add_site_rows(set_builder_t *builder)
{
    const GPtrArray *flows = builder->reservoir->flows;
    application_key_t *keys = g_new(application_key_t, flows->len + 1);
    for (guint i = 0; i < flows->len; i++) {
        const site_flow_t *flow = flows->pdata[i];
        retraining_row_t *row = create_row(builder, flow->label ? ROW_LABELLED : ROW_UNLABELLED);
        char address[FLOW_GROUP_SIZE];
        flow_format_group(&flow->flow, address);
        row->flow = flow;
        row->group = XXH3_64bits(address, strlen(address));
        row->is_test = flow->is_test;
        feature_plan_compute(builder->plan, &flow->flow, row->values);
        keys[i] = apply_active_model(builder, row);
        application_renames_add_flow(builder->set->renames, keys[i], flow,
                                     row->is_active_override &&
                                         flow_reservoir_get_seen_count(builder->reservoir, row->target) == 0);
        if (flow->label)
            apply_label(builder, row);
        g_ptr_array_add(builder->set->rows, row);
    }
    return keys;
}

/* An unlabelled flow that probably belongs to a label is neither trained on nor tested. Nor is one of a
 * forgotten class, which as a weighted fallback row would displace the classes that resemble it. */
static void remove_ambiguous_rows(const set_builder_t *builder, const application_key_t *keys)
{
    GPtrArray *rows = builder->set->rows;
    for (guint i = builder->reservoir->flows->len; i-- > 0;) {
        const retraining_row_t *row = rows->pdata[i];
        if (row->origin == ROW_UNLABELLED &&
            (row->is_forgotten ||
             g_hash_table_contains(builder->labelled_endpoints, GSIZE_TO_POINTER(row->flow->endpoint_hash)) ||
             application_renames_find(builder->set->renames, keys[i]) ||
             (!row->active_class &&
              g_hash_table_contains(builder->override_ports, get_port_or_protocol(builder, row)))))
            g_ptr_array_remove_index_fast(rows, i);
    }
}

static retraining_row_t *create_replay_row(const set_builder_t *builder, const samples_t *replay,
                                           size_t index, row_origin_t origin)
{
    retraining_row_t *row = create_row(builder, origin);
    for (size_t c = 0; c < builder->column_count; c++) {
        const char *name = samples_get_column(builder->set->base_replay, c)->name;
        bool is_same =
            c < samples_get_column_count(replay) && g_str_equal(samples_get_column(replay, c)->name, name);
        int column = is_same ? (int)c : samples_find_column(replay, name);
        row->values[c] = column < 0 ? FEATURE_MISSING : samples_get_value(replay, index, column);
    }
    sample_t sample = samples_get_sample(replay, index);
    if (sample.group || origin == ROW_OVERRIDE_REPLAY)
        row->group =
            rng_from_seed(g_str_hash(sample.label), sample.group ? 0 : index % GROUPS_PER_OVERRIDE_CLASS)
                .state;
    return row;
}

/* An override replay row is dropped if its class is forgotten or renamed, or if a labelled flow replaces it.
 */
static void add_override_replay_rows(set_builder_t *builder)
{
    const samples_t *replay = builder->set->override_replay;
    for (size_t i = 0; replay && i < samples_get_count(replay); i++) {
        g_autofree retraining_row_t *row = create_replay_row(builder, replay, i, ROW_OVERRIDE_REPLAY);
        sample_t sample = samples_get_sample(replay, i);
        apply_active_model(builder, row);
        row->target = row->expected = g_intern_string(sample.label);
        row->application = g_intern_string(sample.application);
        application_key_t key = { row->target, .port_key = get_port_key(builder, row) };
        if (g_hash_table_contains(builder->forgotten, row->target) ||
            application_renames_find(builder->set->renames, key) ||
            g_hash_table_contains(builder->labelled_fingerprints, compute_fingerprint(builder, row)))
            continue;
        g_hash_table_add(builder->override_ports, get_port_or_protocol(builder, row));
        g_ptr_array_add(builder->set->rows, g_steal_pointer(&row));
    }
}

static void add_base_rows(const set_builder_t *builder)
{
    const samples_t *replay = builder->set->base_replay;
    for (size_t i = 0; i < samples_get_count(replay); i++) {
        retraining_row_t *row = create_replay_row(builder, replay, i, ROW_BASE);
        sample_t sample = samples_get_sample(replay, i);
        application_key_t key = apply_active_model(builder, row);
        /* The row's own application is more reliable than the base ensemble's prediction of it. */
        if (!row->is_active_override)
            key = (application_key_t){ g_intern_string(sample.label), g_intern_string(sample.application),
                                       key.port_key };
        const site_flow_t *renaming_flow = application_renames_find(builder->set->renames, key);
        key.name = nullptr;
        renaming_flow = renaming_flow ?: application_renames_find(builder->set->renames, key);
        if (renaming_flow) {
            row->target = row->expected = renaming_flow->label;
            row->application = renaming_flow->application;
        }
        row->is_test = !row->target && i % TEST_INTERVAL == 0;
        g_ptr_array_add(builder->set->rows, row);
    }
}

/* A rule by port or host also matches scans and pings. A replay buffer contains none, so without these rows
 * the ensemble would learn that missing payload or ports indicate that class. */
static void add_synthetic_rows(const set_builder_t *builder)
{
    static const uint8_t portless_protocols[] = { IPPROTO_ICMP, IPPROTO_IGMP, IPPROTO_GRE, IPPROTO_ESP,
                                                  IPPROTO_ICMPV6 };
    rng_t rng = {};
    for (unsigned i = 0; i < SYNTHETIC_FLOW_COUNT; i++) {
        packet_summary_t summary = { .flags = SUMMARY_NO_TCP,
                                     .payload_length = i % 4 ? 0 : 8 + rng_next_below(&rng, 200) };
        flow_t flow = { .proto = i % 4 ? IPPROTO_TCP : portless_protocols[i % sizeof(portless_protocols)],
                        .packet_summaries = &summary,
                        .summary_count = 1 };
        flow.port[SIDE_SERVER] = rng_next_below(&rng, 1U << (8 + i % 9));
        g_autofree retraining_row_t *row = create_row(builder, ROW_SYNTHETIC);
        feature_plan_compute(builder->plan, &flow, row->values);
        if (!g_hash_table_contains(builder->override_ports, get_port_or_protocol(builder, row)))
            g_ptr_array_add(builder->set->rows, g_steal_pointer(&row));
    }
}

static void add_rows(set_builder_t *builder)
{
    const samples_t *columns = builder->set->base_replay;
    int features[REPLAY_BUFFER_MAX_COLUMNS];
    builder->column_count = samples_get_column_count(columns);
    for (size_t c = 0; c < builder->column_count; c++)
        features[c] = feature_find(samples_get_column(columns, c)->name);
    builder->plan = feature_plan_new(features, builder->column_count);
    builder->port_column = samples_find_column(columns, "service");
    g_autoptr(GHashTable) endpoints = builder->labelled_endpoints = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) fingerprints = builder->labelled_fingerprints = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) ports = builder->override_ports = g_hash_table_new(nullptr, nullptr);

    g_autofree application_key_t *keys = add_site_rows(builder);
    add_override_replay_rows(builder);
    remove_ambiguous_rows(builder, keys);
    add_base_rows(builder);
    add_synthetic_rows(builder);
    feature_plan_free(builder->plan);
}

int retraining_set_init(retraining_set_t *set, const flow_reservoir_t *reservoir, model_t *active,
                        model_t *base, GHashTable *forgotten, ntc_error_t *err)
{
    *set = (retraining_set_t){ .rows = g_ptr_array_new_with_free_func(g_free),
                               .renames = application_renames_new() };
    const Ntc__Model *message = model_get_message(active);
    int ret = replay_buffer_read(message->base_ensemble, &set->base_replay, err);
    if (ret == NTC_OK && message->override_ensemble)
        ret = replay_buffer_read(message->override_ensemble, &set->override_replay, err);
    if (ret != NTC_OK)
        return ntc_fail(err, ret, "cannot retrain from model %s: %s", model_get_id(active), err->text);

    set_builder_t builder = { set, reservoir, forgotten };
    ret = row_classifier_init(&builder.active, set, active, err);
    if (ret == NTC_OK)
        ret = row_classifier_init(&builder.base, set, base, err);
    if (ret == NTC_OK)
        add_rows(&builder);
    classifier_free(builder.active.classifier);
    classifier_free(builder.base.classifier);
    return ret;
}

void retraining_set_clear(retraining_set_t *set)
{
    samples_free(set->base_replay);
    samples_free(set->override_replay);
    g_clear_pointer(&set->rows, g_ptr_array_unref);
    application_renames_free(set->renames);
}

/* A pattern is left out: a few labelled flows show too few of its values, and the trees would fall back on
 * the others. */
static size_t select_training_columns(const samples_t *replay, size_t *indexes, feature_info_t *columns)
{
    size_t count = 0;
    for (size_t c = 0; c < samples_get_column_count(replay); c++) {
        indexes[count] = c;
        columns[count] = *samples_get_column(replay, c);
        count += !is_pattern(&columns[count]);
    }
    return count;
}

int retraining_set_to_samples(const retraining_set_t *set, GHashTable *excluded_classes, samples_t **out,
                              ntc_error_t *err)
{
    size_t indexes[REPLAY_BUFFER_MAX_COLUMNS];
    feature_info_t columns[REPLAY_BUFFER_MAX_COLUMNS];
    size_t column_count = select_training_columns(set->base_replay, indexes, columns);
    int ret = samples_new(columns, column_count, out, err);
    for (guint i = 0; i < set->rows->len && ret == NTC_OK; i++) {
        const retraining_row_t *row = set->rows->pdata[i];
        bool falls_back = !row->target || g_hash_table_contains(excluded_classes, row->target);
        char group[20];
        g_snprintf(group, sizeof(group), "%" PRIx64, row->group);
        sample_t sample = { .label = falls_back ? CLASS_UNKNOWN : row->target,
                            .application = falls_back ? nullptr : row->application,
                            .group = row->group ? group : nullptr,
                            .weight = falls_back && row->flow ? SITE_FALLBACK_WEIGHT : 1,
                            .is_test = row->is_test,
                            .kind = row->flow ? flow_get_kind(&row->flow->flow) : FLOW_KIND_ORDINARY };
        double values[REPLAY_BUFFER_MAX_COLUMNS];
        for (size_t c = 0; c < column_count; c++)
            values[c] = row->values[indexes[c]];
        ret = samples_add(*out, values, &sample, err);
    }
    return ret;
}
