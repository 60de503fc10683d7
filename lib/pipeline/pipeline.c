#include "pipeline/pipeline.h"

#include <pthread.h>
#include <string.h>

#include "base/worker_queue.h"
#include "pipeline/classify_stage.h"

enum {
    BATCH_NAME_BYTES = 8 << 10,
    /* Batches queued between the meter and the classify stage. Live, they absorb the bursts of expired
     * timers. */
    FILE_QUEUE_BATCHES = 16,
    LIVE_QUEUE_BATCHES = 64,
    BATCH_MAX_PACKETS = 16 << 10, /* A batch is submitted early at this many packet summaries. */
};

struct pipeline {
    /* Owned by the calling thread. */
    meter_t *meter;
    flow_settings_t settings;
    const operand_list_t *default_networks;
    flow_window_t window;
    GArray *sources; /* Of symbol_t, indexed by flow_event_t.source_index. */
    flow_batch_t *current_batch;
    worker_queue_t *queue;

    classify_stage_t *classify_stage; /* Owned by the worker thread until the queue is drained. */
    pthread_mutex_t stats_lock;
    pipeline_stats_t stats;
};

static int process_batch(void *context, void *batch)
{
    pipeline_t *pipeline = context;
    int ret = classify_stage_process_batch(pipeline->classify_stage, batch);
    pthread_mutex_lock(&pipeline->stats_lock);
    classify_stage_get_stats(pipeline->classify_stage, &pipeline->stats);
    pthread_mutex_unlock(&pipeline->stats_lock);
    return ret;
}

static void release_batch(void *buffer)
{
    flow_batch_t *batch = buffer;
    model_set_free(batch->models);
    if (batch->packet_summaries)
        g_array_unref(batch->packet_summaries);
    g_clear_pointer(&batch->strings, g_string_chunk_free);
}

/* Blocks while the worker queue is full. In live mode the store never blocks the worker thread. */
static void submit_batch(pipeline_t *pipeline)
{
    if (pipeline->current_batch->count > 0)
        pipeline->current_batch = worker_queue_submit(pipeline->queue);
}

static void handle_flow_event(void *context, const flow_event_t *event)
{
    pipeline_t *pipeline = context;
    flow_batch_t *batch = pipeline->current_batch;
    flow_batch_entry_t *entry = &batch->entries[batch->count++];
    *entry = (flow_batch_entry_t){ .flow = *event->flow,
                                   .source = g_array_index(pipeline->sources, symbol_t, event->source_index),
                                   .slot = event->slot,
                                   .is_update = event->was_reported,
                                   .has_new_summaries = event->window_changed,
                                   .may_continue = event->may_continue,
                                   .inherits_prediction = event->inherits_prediction };
    if (entry->inherits_prediction) { /* The row is neither classified nor used for training. */
        entry->flow.summary_count = 0;
        memset(entry->flow.payload_summary, 0, sizeof(entry->flow.payload_summary));
    }
    if (!batch->packet_summaries) {
        batch->packet_summaries = g_array_new(FALSE, FALSE, sizeof(packet_summary_t));
        batch->strings = g_string_chunk_new(BATCH_NAME_BYTES);
    }
    if (entry->flow.server_name)
        entry->flow.server_name = g_string_chunk_insert(batch->strings, entry->flow.server_name);
    if (event->timeline)
        entry->timeline = timeline_format(event->timeline, batch->strings);
    batch->local_networks = pipeline->settings.local_networks ?: pipeline->default_networks;
    g_array_append_vals(batch->packet_summaries, entry->flow.packet_summaries, entry->flow.summary_count);
    if (batch->count == FLOW_BATCH_CAPACITY || batch->packet_summaries->len >= BATCH_MAX_PACKETS)
        submit_batch(pipeline);
}

static void add_source(pipeline_t *pipeline, const char *name)
{
    symbol_t source = g_intern_string(name);
    g_array_append_val(pipeline->sources, source);
}

int pipeline_new(const pipeline_options_t *options, pipeline_t **out, ntc_error_t *err)
{
    pipeline_t *pipeline = g_new(pipeline_t, 1);
    *pipeline = (pipeline_t){ .settings = options->settings,
                              .default_networks = direction_get_default_networks(),
                              .sources = g_array_new(FALSE, FALSE, sizeof(symbol_t)),
                              .classify_stage = classify_stage_new(options),
                              .stats_lock = PTHREAD_MUTEX_INITIALIZER };
    if (options->interface)
        add_source(pipeline, options->interface);

    meter_options_t meter_options = { .settings = options->settings,
                                      .report_open_flows = options->interface != nullptr,
                                      .on_flow_event = handle_flow_event,
                                      .context = pipeline,
                                      .dns_cache = options->dns_cache };
    worker_queue_options_t queue_options = { .thread_name = "ntcd-classify",
                                             .buffer_count =
                                                 options->interface ? LIVE_QUEUE_BATCHES : FILE_QUEUE_BATCHES,
                                             .buffer_size = sizeof(flow_batch_t),
                                             .process_buffer = process_batch,
                                             .release_buffer = release_batch,
                                             .context = pipeline,
                                             .has_long_time_slice = !options->interface };
    int ret = meter_new(&meter_options, &pipeline->meter, err);
    if (ret == NTC_OK)
        ret = worker_queue_new(&queue_options, &pipeline->queue, err);
    if (ret == NTC_OK) {
        pipeline->current_batch = worker_queue_get_buffer(pipeline->queue);
        ret = pipeline_set_models(pipeline, options->model, options->shadow, err);
    }
    if (ret != NTC_OK) {
        pipeline_free(pipeline);
        return ret;
    }
    *out = pipeline;
    return NTC_OK;
}

void pipeline_free(pipeline_t *pipeline)
{
    if (!pipeline)
        return;
    worker_queue_free(pipeline->queue);
    classify_stage_free(pipeline->classify_stage);
    meter_free(pipeline->meter);
    g_array_unref(pipeline->sources);
    g_free(pipeline);
}

int pipeline_set_models(pipeline_t *pipeline, model_t *model, model_t *shadow, ntc_error_t *err)
{
    model_set_t *models;
    int ret = model_set_new(model, shadow, &models, err);
    if (ret != NTC_OK)
        return ret;
    pipeline->window = model_get_window(model);
    meter_configure(pipeline->meter, &pipeline->settings, pipeline->window);
    submit_batch(pipeline);
    model_set_free(pipeline->current_batch->models);
    pipeline->current_batch->models = models;
    return NTC_OK;
}

void pipeline_configure(pipeline_t *pipeline, const flow_settings_t *settings)
{
    pipeline->settings = *settings;
    meter_configure(pipeline->meter, settings, pipeline->window);
}

void pipeline_add_frame(pipeline_t *pipeline, const frame_t *frame)
{
    meter_add_frame(pipeline->meter, frame);
}

void pipeline_flush(pipeline_t *pipeline)
{
    meter_flush(pipeline->meter);
    submit_batch(pipeline);
    pthread_mutex_lock(&pipeline->stats_lock);
    pipeline->stats.counters = *meter_get_counters(pipeline->meter);
    pipeline->stats.open_flows = meter_count_open_flows(pipeline->meter);
    pthread_mutex_unlock(&pipeline->stats_lock);
}

void pipeline_tick(pipeline_t *pipeline, int64_t now_ns)
{
    meter_advance_clock(pipeline->meter, now_ns);
    pipeline_flush(pipeline);
}

void pipeline_end_all_flows(pipeline_t *pipeline, flow_end_reason_t reason)
{
    meter_end_all_flows(pipeline->meter, reason);
    pipeline_flush(pipeline);
    worker_queue_drain(pipeline->queue);
}

int pipeline_check_error(pipeline_t *pipeline, ntc_error_t *err)
{
    int error_code = worker_queue_get_error(pipeline->queue);
    return error_code == NTC_OK ? NTC_OK
                                : ntc_fail(err, error_code, "stopped reading: the flows cannot be stored");
}

int pipeline_read_captures(pipeline_t *pipeline, capture_reader_t *reader, ntc_error_t *err)
{
    g_array_set_size(pipeline->sources, 0);
    for (size_t i = 0; i < reader->path_count; i++) {
        char *name = capture_reader_get_source_name(reader->paths[i]);
        add_source(pipeline, name);
        g_free(name);
    }
    int ret = capture_reader_feed_meter(reader, pipeline->meter, err);
    pipeline_end_all_flows(pipeline, FLOW_END_EOF);
    return ret;
}

void pipeline_get_stats(pipeline_t *pipeline, pipeline_stats_t *out)
{
    pthread_mutex_lock(&pipeline->stats_lock);
    *out = pipeline->stats;
    pthread_mutex_unlock(&pipeline->stats_lock);
}
