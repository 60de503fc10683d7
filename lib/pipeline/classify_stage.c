#include "pipeline/classify_stage.h"

#include <string.h>

#include "base/prefetch.h"
#include "model/classifier.h"
#include "model/service_classifier.h"
#include "pipeline/application.h"
#include "pipeline/service.h"
#include "record/flow_text.h"

enum {
    SLOT_ACTIVE,
    SLOT_SHADOW,
    SLOT_COUNT
};

typedef struct {
    classifier_t *classifier; /* nullptr if the slot has no model. */
    symbol_t model_id;
    symbol_t *class_names; /* By class index. */
} model_slot_t;

struct model_set {
    model_slot_t slots[SLOT_COUNT];
};

/* What the updates and continuation rows of a flow inherit from its previous record. */
typedef struct {
    int64_t id, first_row_id;
    uint64_t packets, bytes; /* Of the stored row. */
    symbol_t predicted_class, top_class, application, model_id, shadow_class, shadow_model_id;
    float confidence;
    bool is_confident;
    bool has_stored_summaries;
    bool is_pending; /* The record has not been written yet, so `id` is not assigned. */
} cached_prediction_t;

struct classify_stage {
    sink_list_t sinks;
    model_set_t *models;
    service_catalog_t *catalog;
    /* Only the slots of flows that may continue have a cached prediction; in a file these are few. */
    GArray *cache_positions; /* By flow slot: 1 + an index into `cache`, or 0. */
    GArray *cache;           /* Of cached_prediction_t. */
    uint64_t classified_count, unknown_count, shadow_classified_count, shadow_disagreement_count;

    prediction_t predictions[SLOT_COUNT][FLOW_BATCH_CAPACITY];
    flow_record_t records[FLOW_BATCH_CAPACITY];
};

static int model_slot_init(model_slot_t *slot, model_t *model, ntc_error_t *err)
{
    int ret = classifier_new(model, &slot->classifier, err);
    if (ret != NTC_OK)
        return ret;
    slot->model_id = g_intern_string(model_get_id(model));
    slot->class_names = g_new(symbol_t, model_get_class_count(model));
    for (size_t i = 0; i < model_get_class_count(model); i++)
        slot->class_names[i] = g_intern_string(model_get_class_name(model, i));
    return NTC_OK;
}

int model_set_new(model_t *active, model_t *shadow, model_set_t **out, ntc_error_t *err)
{
    model_set_t *models = g_new0(model_set_t, 1);
    int ret = model_slot_init(&models->slots[SLOT_ACTIVE], active, err);
    if (ret == NTC_OK && shadow)
        ret = model_slot_init(&models->slots[SLOT_SHADOW], shadow, err);
    if (ret != NTC_OK) {
        model_set_free(models);
        return ret;
    }
    *out = models;
    return NTC_OK;
}

void model_set_free(model_set_t *models)
{
    if (!models)
        return;
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        classifier_free(models->slots[slot].classifier);
        g_free(models->slots[slot].class_names);
    }
    g_free(models);
}

classify_stage_t *classify_stage_new(const pipeline_options_t *options)
{
    classify_stage_t *stage = g_new0(classify_stage_t, 1);
    stage->sinks = options->sinks;
    stage->catalog = options->catalog;
    stage->cache_positions = g_array_new(false, true, sizeof(uint32_t));
    stage->cache = g_array_new(false, true, sizeof(cached_prediction_t));
    return stage;
}

void classify_stage_free(classify_stage_t *stage)
{
    if (!stage)
        return;
    g_array_unref(stage->cache_positions);
    g_array_unref(stage->cache);
    model_set_free(stage->models);
    g_free(stage);
}

/* Models are swapped between batches, on the thread that uses them, so classification takes no lock. */
static void swap_models(classify_stage_t *stage, model_set_t *models)
{
    model_set_free(stage->models);
    stage->models = models;
}

static bool was_reported(const flow_batch_entry_t *entry)
{
    return entry->is_update || entry->flow.quality & FLOW_CONTINUED;
}

static bool needs_prediction(const flow_batch_entry_t *entry)
{
    return !was_reported(entry) || (entry->has_new_summaries && !entry->inherits_prediction);
}

static cached_prediction_t *get_cache_entry(classify_stage_t *stage, uint32_t slot)
{
    if (slot >= stage->cache_positions->len)
        g_array_set_size(stage->cache_positions, slot + 1);
    uint32_t *position = &g_array_index(stage->cache_positions, uint32_t, slot);
    if (*position == 0)
        *position = g_array_set_size(stage->cache, stage->cache->len + 1)->len;
    return &g_array_index(stage->cache, cached_prediction_t, *position - 1);
}

static void classify_entries(classify_stage_t *stage, flow_batch_t *batch)
{
    const flow_t *flows[FLOW_BATCH_CAPACITY];
    size_t flow_count = 0, summary_offset = 0;
    for (flow_batch_entry_t *entry = batch->entries; entry < batch->entries + batch->count; entry++) {
        flow_t *flow = &entry->flow;
        flow->packet_summaries =
            flow->summary_count ? &g_array_index(batch->packet_summaries, packet_summary_t, summary_offset)
                                : nullptr;
        summary_offset += flow->summary_count;
        if (needs_prediction(entry))
            flows[flow_count++] = flow;
        if (was_reported(entry))
            prefetch_for_write(get_cache_entry(stage, entry->slot),
                               sizeof(cached_prediction_t) + CACHE_LINE_SIZE);
    }
    for (int slot = 0; slot < SLOT_COUNT && flow_count > 0; slot++)
        if (stage->models->slots[slot].classifier)
            classifier_classify(stage->models->slots[slot].classifier, flows, flow_count,
                                stage->predictions[slot]);
}

static symbol_t get_predicted_class(const model_slot_t *slot, const prediction_t *prediction)
{
    return prediction->is_confident ? slot->class_names[prediction->top_class] : CLASS_UNKNOWN;
}

static void apply_prediction(const classify_stage_t *stage, size_t index, cached_prediction_t *cached)
{
    const model_slot_t *active = &stage->models->slots[SLOT_ACTIVE],
                       *shadow = &stage->models->slots[SLOT_SHADOW];
    const prediction_t *prediction = &stage->predictions[SLOT_ACTIVE][index];
    cached->is_confident = prediction->is_confident;
    cached->predicted_class = get_predicted_class(active, prediction);
    cached->top_class = active->class_names[prediction->top_class];
    cached->application = prediction->application;
    cached->confidence = prediction->confidence;
    cached->model_id = active->model_id;
    cached->shadow_model_id = shadow->model_id;
    cached->shadow_class =
        shadow->classifier ? get_predicted_class(shadow, &stage->predictions[SLOT_SHADOW][index]) : nullptr;
}

static void count_ended_flow(classify_stage_t *stage, const flow_record_t *record)
{
    stage->classified_count++;
    stage->unknown_count += record->label_source == LABEL_SOURCE_NONE;
    if (record->shadow_class) {
        stage->shadow_classified_count++;
        stage->shadow_disagreement_count += strcmp(record->shadow_class, record->model_class) != 0;
    }
}

static void predict_service(const classify_stage_t *stage, flow_record_t *record)
{
    if (!flow_has_message_sizes(&record->flow) || !flow_is_name_hidden(&record->flow))
        return;
    record->service = service_classify(classifier_get_model(stage->models->slots[SLOT_ACTIVE].classifier),
                                       &record->flow.message_sizes);
    record->service_source = record->service ? SERVICE_SOURCE_MODEL : SERVICE_SOURCE_NONE;
}

/* *prediction_index is the next unused prediction of the batch. */
static void build_record(classify_stage_t *stage, flow_batch_entry_t *entry, size_t *prediction_index,
                         flow_record_t *record)
{
    cached_prediction_t cached =
        was_reported(entry) ? *get_cache_entry(stage, entry->slot) : (cached_prediction_t){};
    if (!entry->is_update) {
        cached.first_row_id = cached.first_row_id ?: cached.id;
        cached.id = 0;
        cached.packets = cached.bytes = 0;
    }
    if (needs_prediction(entry))
        apply_prediction(stage, (*prediction_index)++, &cached);
    cached.has_stored_summaries &= cached.id != 0 && !needs_prediction(entry);
    cached.is_pending = true;
    if (entry->may_continue)
        *get_cache_entry(stage, entry->slot) = cached;
    *record = (flow_record_t){ .id = cached.id,
                               .first_row_id = cached.first_row_id,
                               .flow = entry->flow,
                               .source = entry->source,
                               .timeline = entry->timeline,
                               .previous_packets = cached.packets,
                               .previous_bytes = cached.bytes,
                               .is_update = entry->is_update,
                               .has_stored_summaries = cached.has_stored_summaries,
                               .predicted_class = cached.predicted_class,
                               .label_source = cached.is_confident ? LABEL_SOURCE_MODEL : LABEL_SOURCE_NONE,
                               .application = cached.application,
                               .model_class = cached.predicted_class,
                               .top_class = cached.top_class,
                               .confidence = cached.confidence,
                               .model_id = cached.model_id,
                               .shadow_class = cached.shadow_class,
                               .shadow_model_id = cached.shadow_model_id };
    application_resolve(record);
    predict_service(stage, record);
    if (stage->catalog)
        service_resolve(stage->catalog, record);
}

static void cache_stored_state(cached_prediction_t *cached, const flow_record_t *record)
{
    cached->id = record->id;
    cached->is_pending = false;
    if (record->is_dropped)
        return;
    cached->packets = flow_sum_directions(record->flow.packets);
    cached->bytes = flow_sum_directions(record->flow.bytes);
    cached->has_stored_summaries = true;
}

/** Writes the records with indexes in [start, end), and caches the row ids that they were given. */
static int write_records(classify_stage_t *stage, const flow_batch_t *batch, size_t start, size_t end)
{
    int ret = sink_list_write_batch(&stage->sinks, stage->records + start, end - start);
    for (size_t i = start; i < end; i++) {
        if (stage->records[i].flow.end_reason != FLOW_OPEN) /* The store has applied the rules. */
            count_ended_flow(stage, &stage->records[i]);
        if (batch->entries[i].may_continue)
            cache_stored_state(get_cache_entry(stage, batch->entries[i].slot), &stage->records[i]);
    }
    return ret;
}

int classify_stage_process_batch(classify_stage_t *stage, flow_batch_t *batch)
{
    if (batch->models)
        swap_models(stage, g_steal_pointer(&batch->models));
    classify_entries(stage, batch);

    size_t written_count = 0, prediction_index = 0;
    for (size_t i = 0; i < batch->count; i++) {
        flow_batch_entry_t *entry = &batch->entries[i];
        /* This entry needs the row id of an earlier one in the batch. A sink's error recurs in the last
         * write. */
        if (was_reported(entry) && get_cache_entry(stage, entry->slot)->is_pending) {
            write_records(stage, batch, written_count, i);
            written_count = i;
        }
        build_record(stage, entry, &prediction_index, &stage->records[i]);
        stage->records[i].direction = direction_compute(batch->local_networks, &entry->flow);
    }
    int ret = write_records(stage, batch, written_count, batch->count);
    batch->count = 0;
    g_string_chunk_clear(batch->strings);
    g_array_set_size(batch->packet_summaries, 0);
    return ret;
}

void classify_stage_get_stats(const classify_stage_t *stage, pipeline_stats_t *stats)
{
    stats->classified_flows = stage->classified_count;
    stats->unknown_flows = stage->unknown_count;
    stats->shadow_classified_flows = stage->shadow_classified_count;
    stats->shadow_disagreements = stage->shadow_disagreement_count;
}
