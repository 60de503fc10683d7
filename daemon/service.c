#include "daemon/service.h"

#include <signal.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "base/log.h"
#include "daemon/capture/interface.h"
#include "daemon/control/commands.h"
#include "daemon/detection.h"
#include "daemon/health.h"

int service_create_state_dir(const config_t *config, ntc_error_t *err)
{
    if (*config->db_file || g_mkdir_with_parents(config->state_dir, 0750) == 0)
        return NTC_OK;
    return ntc_fail(err, NTC_EFAILED,
                    "cannot create the state directory '%s': %s; choose another with --state-dir",
                    config->state_dir, g_strerror(errno));
}

void service_apply_config(service_t *service)
{
    if (service->stopping)
        return;
    store_set_limits(service->store, service_get_store_limits(&service->config));
    for (size_t i = 0; i < service->interfaces->len; i++)
        capture_interface_configure(service->interfaces->pdata[i], &service->config.flow,
                                    service->models.active, service->models.shadow);
}

void service_set_models(service_t *service, loaded_models_t *models)
{
    if (!g_str_equal(model_get_id(models->active), model_get_id(service->models.active)))
        log_info("model %s is active, replacing %s", model_get_id(models->active),
                 model_get_id(service->models.active));
    loaded_models_clear(&service->models);
    service->models = *models;
    *models = (loaded_models_t){};
    service_apply_config(service);
}

static void on_signal(int signal_number, short, void *context)
{
    service_t *service = context;
    if (signal_number == SIGHUP)
        command_reload_config(service, nullptr, nullptr);
    else
        event_base_loopbreak(service->base);
}

static void on_store_done(int, short, void *context)
{
    store_dispatch_completions(context);
}

static int init_event_loop(service_t *service, ntc_error_t *err)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* RLIMIT_FSIZE then acts like a full disk: the store retries. */
    service->base = event_base_new();
    if (!service->base)
        return ntc_fail_errno(err, "cannot start the event loop");
    for (size_t i = 0; i < STOP_SIGNAL_COUNT; i++) {
        service->signals[i] = evsignal_new(service->base, STOP_SIGNALS[i], on_signal, service);
        evsignal_add(service->signals[i], nullptr);
    }
    return NTC_OK;
}

static int open_interfaces(service_t *service, ntc_error_t *err)
{
    g_auto(GStrv) names = g_strsplit(service->config.capture.interfaces, " ", -1);
    for (char **name = names; *name; name++) {
        capture_interface_t *interface;
        int ret = capture_interface_new(*name, &service->config.capture, &interface, err);
        if (ret != NTC_OK)
            return ret;
        g_ptr_array_add(service->interfaces, interface);
    }
    return NTC_OK;
}

static int open_store(service_t *service, ntc_error_t *err)
{
    const config_t *config = &service->config;
    g_autofree char *path = config_get_db_path(config);
    g_autofree char *working_directory = g_get_current_dir();
    service->db_path =
        g_path_is_absolute(path) ? g_strdup(path) : g_build_filename(working_directory, path, nullptr);
    store_options_t options = { .path = service->db_path,
                                .live = true,
                                .limits = service_get_store_limits(config),
                                .queue_bytes = config->queue_size };
    int ret = service_create_state_dir(config, err);
    if (ret == NTC_OK)
        ret = store_open(&options, &service->store, err);
    if (ret != NTC_OK)
        return ret;
    service->store_done_event = event_new(service->base, store_get_completion_fd(service->store),
                                          EV_READ | EV_PERSIST, on_store_done, service->store);
    event_add(service->store_done_event, nullptr);
    return NTC_OK;
}

typedef struct {
    service_t *service;
    model_t *model;
} initial_models_t;

static int load_initial_models(db_t *db, void *context, ntc_error_t *err)
{
    initial_models_t *initial = context;
    int ret = loaded_models_set_default(db, initial->model, initial->service->config.model_file, err);
    return ret == NTC_OK ? loaded_models_recover(db, &initial->service->models, err) : ret;
}

static int start_interfaces(service_t *service, ntc_error_t *err)
{
    pipeline_options_t options = {
        .settings = service->config.flow,
        .model = service->models.active,
        .shadow = service->models.shadow,
        .dns_cache = service->dns_cache,
        .catalog = service->catalog,
    };
    sink_list_add(&options.sinks, detection_get_labelling_sink(service->detection));
    sink_list_add(&options.sinks, store_get_sink(service->store));
    sink_list_add(&options.sinks, detection_get_observing_sink(service->detection));
    exporter_add_sinks(service->exporter, &options.sinks);
    options.settings.max_flows /= MAX(1, service->interfaces->len);
    int ret = NTC_OK;
    for (size_t i = 0; ret == NTC_OK && i < service->interfaces->len; i++)
        ret = capture_interface_start(service->interfaces->pdata[i], &options, err);
    return ret;
}

int service_open(service_t *service, const config_source_t *source, const config_t *config, ntc_error_t *err)
{
    *service = (service_t){ .config_source = source,
                            .config = *config,
                            .started_ns = clock_get_realtime_ns(),
                            .interfaces = g_ptr_array_new(),
                            .dns_cache = dns_cache_new(DNS_CACHE_MAX_MEMORY) };
    /* Run the steps that fail most often first, before anything is written to disk. */
    initial_models_t initial = { service };
    int ret = init_event_loop(service, err);
    if (ret == NTC_OK)
        ret = loaded_models_load_default(config->model_file, &initial.model, err);
    if (ret == NTC_OK)
        ret = service_catalog_new(config->catalog_file, &service->catalog, err);
    if (ret == NTC_OK)
        ret = open_interfaces(service, err);
    if (ret == NTC_OK)
        ret = open_store(service, err);
    if (ret == NTC_OK)
        ret = exporter_open(&config->export, service->db_path, true, &service->exporter, err);
    if (ret == NTC_OK)
        ret = server_new(service->base, config->socket, commands_dispatch_request, service, &service->server,
                         err);
    if (ret == NTC_OK)
        ret = store_run_command(service->store, load_initial_models, &initial, err);
    if (ret == NTC_OK)
        ret = job_runner_new(service, &service->job_runner, err);
    if (ret == NTC_OK && config->detect_attacks)
        ret = detection_new(service->store, service->exporter, nullptr, nullptr, &service->detection, err);
    if (ret == NTC_OK)
        ret = start_interfaces(service, err);
    if (ret == NTC_OK)
        service->health = health_new(service);
    model_unref(initial.model);
    return ret;
}

int service_close(service_t *service, ntc_error_t *err)
{
    if (service->server)
        server_stop_listening(service->server);
    exporter_begin_shutdown(service->exporter);
    for (size_t i = 0; i < service->interfaces->len; i++)
        capture_interface_stop(service->interfaces->pdata[i]);
    job_runner_interrupt(service->job_runner);
    service->stopping = true;
    health_free(service->health);
    for (size_t i = 0; i < service->interfaces->len; i++)
        capture_interface_free(service->interfaces->pdata[i]);
    g_clear_pointer(&service->store_done_event, event_free);
    detection_flush(service->detection);
    int ret = store_close(service->store, err);
    detection_free(service->detection);
    exporter_close(service->exporter, &(ntc_error_t){ "" }); /* Live, it logs instead of failing. */
    job_runner_free(service->job_runner);

    /* Close the clients last: `ntcctl stop` treats EOF as the signal that a new daemon may start. */
    server_free(service->server);
    for (size_t i = 0; i < STOP_SIGNAL_COUNT; i++)
        g_clear_pointer(&service->signals[i], event_free);
    g_clear_pointer(&service->base, event_base_free);
    g_ptr_array_unref(service->interfaces);
    dns_cache_free(service->dns_cache);
    loaded_models_clear(&service->models);
    service_catalog_free(service->catalog);
    g_free(service->db_path);
    return ret;
}

static void notify_ready(const service_t *service)
{
    const char *interfaces = service->config.capture.interfaces;
    g_autofree char *status_text = *interfaces
                                       ? g_strconcat("capturing on ", interfaces, nullptr)
                                       : g_strdup("no interface to capture on (see capture.interfaces)");
    log_info("ready: %s, model %s, database %s, socket %s", status_text, model_get_id(service->models.active),
             service->db_path, service->config.socket);
    sd_notifyf(0, "READY=1\nSTATUS=%s", status_text);
}

int service_run(const config_source_t *source, const config_t *config, ntc_error_t *err)
{
    umask(027); /* Flow records are personal data: readable by the daemon's group, but not by others. */
    service_t service;
    int ret = service_open(&service, source, config, err);
    if (ret != NTC_OK) {
        service_close(&service, &(ntc_error_t){ "" });
        return ret;
    }
    notify_ready(&service);
    event_base_dispatch(service.base);
    sd_notify(0, "STOPPING=1");
    ret = service_close(&service, err);
    if (ret == NTC_OK)
        log_info("stopped");
    return ret;
}
