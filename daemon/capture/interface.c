#include "daemon/capture/interface.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/log.h"
#include "daemon/capture/capture_handle.h"

enum {
    POLL_INTERVAL_MS = 100
};

static constexpr int64_t CHECK_INTERVAL_NS = POLL_INTERVAL_MS * NS_PER_MS;
/* A packet may stay in the kernel for two buffer timeouts; the third allows for timer inaccuracy. */
static constexpr int64_t KERNEL_LATENCY_NS = 3 * CAPTURE_BUFFER_TIMEOUT_MS * NS_PER_MS;
static constexpr int64_t DRAIN_TIMEOUT_NS = 2 * NS_PER_S;

typedef struct {
    capture_interface_t *interface;
    pthread_t thread;
    bool started;

    /* Accessed only by the worker thread. */
    pipeline_t *pipeline;
    capture_handle_t *handle;
    uint64_t bytes, kernel_drops, interface_drops;
    unsigned generation;
    int64_t next_check_ns;

    capture_interface_stats_t published_stats; /* Protected by interface->lock. */
} capture_worker_t;

struct capture_interface {
    char *name;
    capture_settings_t settings;
    capture_worker_t *workers;
    _Atomic int64_t stop_ns; /* The monotonic time of the stop request, or 0. */

    pthread_mutex_t lock; /* Protects the fields below. */
    /* A fanout group works only with all of its handles. When one fails, each worker closes its handle; then
     * the first worker opens a new group and stores it in pending_handles. */
    capture_handle_t **pending_handles;
    unsigned open_handle_count;
    bool handle_failed;
    uint64_t outages;
    char error_message[sizeof(((capture_interface_stats_t *)nullptr)->error_message)];

    flow_settings_t flow_settings;
    model_t *model, *shadow;
    unsigned generation; /* Incremented when flow_settings, model or shadow is set. */
};

static bool is_first_worker(const capture_worker_t *worker)
{
    return worker == worker->interface->workers;
}

/* Sets error_message ("" if the interface is up). Logs the start and the end of an outage, but not a change
 * of its cause. */
static void set_outage_state(capture_interface_t *interface, const char *error_message)
{
    pthread_mutex_lock(&interface->lock);
    bool was_up = !*interface->error_message;
    interface->outages += was_up && *error_message;
    g_strlcpy(interface->error_message, error_message, sizeof(interface->error_message));
    pthread_mutex_unlock(&interface->lock);

    if (was_up && *error_message)
        log_warning("interface %s: not capturing (%s), waiting for it to recover", interface->name,
                    error_message);
    else if (!was_up && !*error_message)
        log_info("interface %s: capturing again", interface->name);
}

static int open_handles(capture_interface_t *interface, ntc_error_t *err)
{
    size_t count = interface->settings.threads;
    g_autofree capture_handle_t **handles = g_new0(capture_handle_t *, count);
    int ret = capture_handle_open_group(interface->name, &interface->settings, handles, err);
    if (ret != NTC_OK)
        return ret;
    pthread_mutex_lock(&interface->lock);
    memcpy(interface->pending_handles, handles, count * sizeof(*handles));
    interface->open_handle_count = count;
    interface->handle_failed = false;
    pthread_mutex_unlock(&interface->lock);
    return NTC_OK;
}

static void on_frame(void *context, const frame_t *frame)
{
    capture_worker_t *worker = context;
    worker->bytes += frame->wire_length;
    pipeline_add_frame(worker->pipeline, frame);
}

/* Reads the packets that the kernel received up to the monotonic time `cutoff_ns`. If the buffer never
 * empties, stops DRAIN_TIMEOUT_NS after `cutoff_ns`. */
static void drain_handle(capture_worker_t *worker, int64_t cutoff_ns)
{
    ntc_error_t ignored;
    for (int64_t now = clock_get_monotonic_ns(); now < cutoff_ns + DRAIN_TIMEOUT_NS;
         now = clock_get_monotonic_ns()) {
        if (capture_handle_read_frames(worker->handle, on_frame, worker, &ignored) > 0)
            continue;
        if (now > cutoff_ns + KERNEL_LATENCY_NS)
            break;
        g_usleep(10 * G_TIME_SPAN_MILLISECOND);
    }
}

static void update_drops(capture_worker_t *worker)
{
    worker->kernel_drops += capture_handle_read_kernel_drops(worker->handle);
    if (is_first_worker(worker))
        worker->interface_drops += capture_handle_read_interface_drops(worker->handle);
}

static void close_failed_handle(capture_worker_t *worker)
{
    capture_interface_t *interface = worker->interface;
    drain_handle(worker, clock_get_monotonic_ns());
    update_drops(worker);
    g_clear_pointer(&worker->handle, capture_handle_close);

    pthread_mutex_lock(&interface->lock);
    interface->open_handle_count--;
    interface->handle_failed = true;
    pthread_mutex_unlock(&interface->lock);
}

static void check_interface(capture_worker_t *worker)
{
    capture_interface_t *interface = worker->interface;
    pthread_mutex_lock(&interface->lock);
    bool handle_failed = interface->handle_failed, all_closed = interface->open_handle_count == 0;
    pthread_mutex_unlock(&interface->lock);

    ntc_error_t err;
    if (worker->handle && handle_failed) {
        close_failed_handle(worker);
    } else if (worker->handle && is_first_worker(worker)) {
        int ret = capture_handle_check_interface(worker->handle, &err);
        set_outage_state(interface, ret == NTC_OK ? "" : err.text);
        if (ret != NTC_OK && ret != -ENETDOWN)
            close_failed_handle(worker);
    } else if (all_closed && is_first_worker(worker) && open_handles(interface, &err) != NTC_OK) {
        set_outage_state(interface, err.text);
    }
    if (worker->handle)
        update_drops(worker);
}

/* Publishes the worker's statistics, and applies its pending handle, flow settings and models. */
static void sync_worker_state(capture_worker_t *worker)
{
    capture_interface_t *interface = worker->interface;
    pthread_mutex_lock(&interface->lock);
    worker->published_stats = (capture_interface_stats_t){
        .bytes = worker->bytes,
        .kernel_drops = worker->kernel_drops,
        .interface_drops = worker->interface_drops,
        .heartbeat_ns = clock_get_monotonic_ns(),
    };
    bool had_handle = worker->handle;
    if (!had_handle)
        worker->handle = g_steal_pointer(&interface->pending_handles[worker - interface->workers]);
    bool changed = worker->generation != interface->generation;
    worker->generation = interface->generation;
    flow_settings_t flow_settings = interface->flow_settings;
    model_t *model = changed ? model_ref(interface->model) : nullptr;
    model_t *shadow = changed && interface->shadow ? model_ref(interface->shadow) : nullptr;
    pthread_mutex_unlock(&interface->lock);

    ntc_error_t err;
    if (worker->handle && is_first_worker(worker) && (changed || !had_handle) &&
        capture_handle_set_decapsulation(worker->handle, flow_settings.decapsulate, &err) != NTC_OK)
        log_error("interface %s: %s", interface->name, err.text);
    if (!changed)
        return;
    pipeline_configure(worker->pipeline, &flow_settings);
    if (pipeline_set_models(worker->pipeline, model, shadow, &err) != NTC_OK)
        log_error("interface %s: cannot switch to model %s (%s)", interface->name, model_get_id(model),
                  err.text);
    model_unref(model);
    model_unref(shadow);
}

static void poll_once(capture_worker_t *worker)
{
    /* Read the clock before polling: if the process is suspended after the poll, packets older than a later
     * reading would still be buffered. */
    int64_t wall_ns = clock_get_realtime_ns();
    bool ready = worker->handle && capture_handle_wait_readable(worker->handle, POLL_INTERVAL_MS);
    if (!worker->handle)
        g_usleep(POLL_INTERVAL_MS * G_TIME_SPAN_MILLISECOND);
    sync_worker_state(worker);

    ntc_error_t err;
    if (!ready) {
        pipeline_tick(worker->pipeline, wall_ns + POLL_INTERVAL_MS * NS_PER_MS - KERNEL_LATENCY_NS);
    } else if (capture_handle_read_frames(worker->handle, on_frame, worker, &err) >= 0) {
        pipeline_flush(worker->pipeline);
    } else {
        set_outage_state(worker->interface, err.text);
        close_failed_handle(worker);
    }

    int64_t now = clock_get_monotonic_ns();
    if (now >= worker->next_check_ns) {
        worker->next_check_ns = now + CHECK_INTERVAL_NS;
        check_interface(worker);
    }
}

static void *run_worker(void *context)
{
    capture_worker_t *worker = context;
    pthread_setname_np(pthread_self(), "ntcd-capture");
    sync_worker_state(worker);
    while (!worker->interface->stop_ns)
        poll_once(worker);
    sync_worker_state(worker);
    if (worker->handle)
        drain_handle(worker, worker->interface->stop_ns);
    g_clear_pointer(&worker->handle, capture_handle_close);
    pipeline_end_all_flows(worker->pipeline, FLOW_END_SHUTDOWN);
    return nullptr;
}

int capture_interface_new(const char *name, const capture_settings_t *settings, capture_interface_t **out,
                          ntc_error_t *err)
{
    capture_interface_t *interface = g_new(capture_interface_t, 1);
    *interface = (capture_interface_t){
        .name = g_strdup(name),
        .settings = *settings,
        .workers = g_new0(capture_worker_t, settings->threads),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .pending_handles = g_new0(capture_handle_t *, settings->threads),
    };
    int ret = open_handles(interface, err);
    if (ret == -ENETDOWN) {
        set_outage_state(interface, err->text);
    } else if (ret != NTC_OK) {
        capture_interface_free(interface);
        return ntc_fail(err, ret, "interface %s: %s", name, err->text);
    }
    *out = interface;
    return NTC_OK;
}

int capture_interface_start(capture_interface_t *interface, const pipeline_options_t *options,
                            ntc_error_t *err)
{
    pipeline_options_t worker_options = *options;
    interface->flow_settings = options->settings;
    worker_options.interface = interface->name;
    worker_options.settings.max_flows = MAX(1, options->settings.max_flows / interface->settings.threads);
    for (capture_worker_t *worker = interface->workers;
         worker < interface->workers + interface->settings.threads; worker++) {
        *worker = (capture_worker_t){ .interface = interface,
                                      .published_stats.heartbeat_ns = clock_get_monotonic_ns() };
        int ret = pipeline_new(&worker_options, &worker->pipeline, err);
        if (ret != NTC_OK)
            return ret;
        errno = pthread_create(&worker->thread, nullptr, run_worker, worker);
        if (errno != 0)
            return ntc_fail_errno(err, "interface %s: cannot start a capture thread", interface->name);
        worker->started = true;
    }
    return NTC_OK;
}

void capture_interface_stop(capture_interface_t *interface)
{
    if (!interface->stop_ns)
        interface->stop_ns = clock_get_monotonic_ns();
}

void capture_interface_free(capture_interface_t *interface)
{
    capture_interface_stop(interface);
    for (size_t i = 0; i < interface->settings.threads; i++)
        if (interface->workers[i].started)
            pthread_join(interface->workers[i].thread, nullptr);
    for (size_t i = 0; i < interface->settings.threads; i++) {
        pipeline_free(interface->workers[i].pipeline);
        capture_handle_close(interface->pending_handles[i]);
    }
    model_unref(interface->model);
    model_unref(interface->shadow);
    pthread_mutex_destroy(&interface->lock);
    g_free(interface->pending_handles);
    g_free(interface->workers);
    g_free(interface->name);
    g_free(interface);
}

void capture_interface_configure(capture_interface_t *interface, const flow_settings_t *flow_settings,
                                 model_t *model, model_t *shadow)
{
    pthread_mutex_lock(&interface->lock);
    model_unref(interface->model);
    model_unref(interface->shadow);
    interface->model = model_ref(model);
    interface->shadow = shadow ? model_ref(shadow) : nullptr;
    interface->flow_settings = *flow_settings;
    interface->generation++;
    pthread_mutex_unlock(&interface->lock);
}

const char *capture_interface_get_name(const capture_interface_t *interface)
{
    return interface->name;
}

void capture_interface_get_stats(capture_interface_t *interface, capture_interface_stats_t *out)
{
    *out = (capture_interface_stats_t){ .heartbeat_ns = INT64_MAX };
    for (capture_worker_t *worker = interface->workers;
         worker < interface->workers + interface->settings.threads; worker++) {
        pthread_mutex_lock(&interface->lock);
        capture_interface_stats_t worker_stats = worker->published_stats;
        out->outages = interface->outages;
        memcpy(out->error_message, interface->error_message, sizeof(out->error_message));
        pthread_mutex_unlock(&interface->lock);
        pipeline_get_stats(worker->pipeline, &worker_stats.flows);
        capture_interface_add_stats(out, &worker_stats);
    }
}

void capture_interface_add_stats(capture_interface_stats_t *sum, const capture_interface_stats_t *addend)
{
    counters_merge(&sum->flows.counters, &addend->flows.counters);
    sum->flows.open_flows += addend->flows.open_flows;
    sum->flows.classified_flows += addend->flows.classified_flows;
    sum->flows.unknown_flows += addend->flows.unknown_flows;
    sum->flows.shadow_classified_flows += addend->flows.shadow_classified_flows;
    sum->flows.shadow_disagreements += addend->flows.shadow_disagreements;
    sum->bytes += addend->bytes;
    sum->kernel_drops += addend->kernel_drops;
    sum->interface_drops += addend->interface_drops;
    sum->outages += addend->outages;
    sum->heartbeat_ns = MIN(sum->heartbeat_ns, addend->heartbeat_ns);
}
