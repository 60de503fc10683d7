#include "learn/context.h"

#include "base/clock.h"

enum {
    PROGRESS_PER_STEP = 100
};

const char *learn_get_stage_name(learn_stage_t stage)
{
#define AS_NAME(name, text) text,
    static const char *const names[] = { LEARN_STAGES(AS_NAME) };
#undef AS_NAME
    return names[stage];
}

void training_context_enter_stage(training_context_t *context, learn_stage_t stage)
{
    int64_t now = clock_get_monotonic_ns();
    context->timings.seconds[context->stage] += clock_ns_to_seconds(now - context->stage_start_ns);
    context->stage = stage;
    context->stage_start_ns = now;
}

int training_context_report_progress(const training_context_t *context, uint64_t completed, uint64_t total,
                                     ntc_error_t *err)
{
    const learn_options_t *options = context->options;
    if (options->progress &&
        !options->progress(options->progress_context, learn_get_stage_name(context->stage), completed, total))
        return ntc_fail(err, -ECANCELED, "training was cancelled");
    return NTC_OK;
}

typedef struct {
    const training_context_t *context;
    GPtrArray *replies;
    size_t completed, step, step_count;
} reply_collector_t;

static int handle_reply(void *user_data, size_t index, const void *reply, size_t size, ntc_error_t *err)
{
    reply_collector_t *batch = user_data;
    size_t count = batch->replies->len;
    batch->replies->pdata[index] = g_bytes_new_take(g_memdup2(reply, size), size);
    batch->completed++;
    if (batch->step_count == 1)
        return training_context_report_progress(batch->context, batch->completed, count, err);
    return training_context_report_progress(
        batch->context, batch->step * PROGRESS_PER_STEP + batch->completed * PROGRESS_PER_STEP / count,
        batch->step_count * PROGRESS_PER_STEP, err);
}

int training_context_run_tasks(training_context_t *context, const GPtrArray *requests, size_t step,
                               size_t step_count, GPtrArray **replies, ntc_error_t *err)
{
    reply_collector_t batch = { context, bytes_list_new(), 0, step, step_count };
    g_ptr_array_set_size(batch.replies, (int)requests->len);
    context->timings.task_counts[context->stage] += requests->len;
    int ret = context->pool->run_tasks(context->pool->context, (GBytes *const *)requests->pdata,
                                       requests->len, handle_reply, &batch, err);
    if (ret == NTC_OK)
        *replies = batch.replies;
    else
        g_ptr_array_unref(batch.replies);
    return ret;
}

void training_context_clear(training_context_t *context)
{
    for (size_t c = 0; context->encodings && c < samples_get_column_count(context->samples); c++)
        for (size_t phase = 0; phase < PHASE_COUNT; phase++)
            target_encoding_clear(&context->encodings[c].target_encodings[phase]);
    g_free(context->encodings);
    data_split_clear(&context->data_split);
}
