/* Reloading is atomic: the new settings and their catalog file are parsed and validated, and their model is
 * stored, before any of them is applied. */
#include "base/log.h"
#include "daemon/control/commands.h"
#include "output/value.h"

typedef struct {
    service_t *service;
    server_client_t *client; /* nullptr on SIGHUP. */
    config_t new_config;
    service_table_t *site_services;
    loaded_models_t models; /* Set only if the default model was reloaded. */
} reload_task_t;

static int change_default_model(db_t *db, void *context, ntc_error_t *err)
{
    reload_task_t *task = context;
    model_t *model = nullptr;
    int ret = loaded_models_load_default(task->new_config.model_file, &model, err);
    if (ret == NTC_OK)
        ret = loaded_models_set_default(db, model, task->new_config.model_file, err);
    model_unref(model);
    return ret == NTC_OK ? loaded_models_load(db, &task->models, err) : ret;
}

static char *join_keys(const GPtrArray *keys)
{
    GString *list = g_string_new(keys->len ? "" : "no setting");
    for (size_t i = 0; i < keys->len; i++)
        g_string_append_printf(list, "%s%s", i ? ", " : "", (const char *)keys->pdata[i]);
    return g_string_free(list, false);
}

static void apply_config(reload_task_t *task, GPtrArray *applied, GPtrArray *needs_restart)
{
    config_update(&task->service->config, &task->new_config, applied, needs_restart);
    if (task->site_services)
        log_info("%s: loaded %s", task->new_config.catalog_file,
                 format_quantity(service_table_count_services(task->site_services), "service").text);
    service_catalog_set_site_table(task->service->catalog, g_steal_pointer(&task->site_services));
    if (task->models.active)
        service_set_models(task->service, &task->models);
    else
        service_apply_config(task->service);

    g_autofree char *applied_keys = join_keys(applied);
    g_autofree char *restart_keys = join_keys(needs_restart);
    log_info("reloaded: %s changed", applied_keys);
    if (needs_restart->len > 0)
        log_warning("a restart is needed to change %s", restart_keys);
}

static void finish_reload(void *context, int ret, const ntc_error_t *err)
{
    g_autofree reload_task_t *task = context;
    g_autoptr(GPtrArray) applied = g_ptr_array_new();
    g_autoptr(GPtrArray) needs_restart = g_ptr_array_new();
    ntc_error_t reload_err;
    if (ret == NTC_OK) {
        apply_config(task, applied, needs_restart);
    } else {
        ret = ntc_fail(&reload_err, NTC_EINPUT, "not reloaded, the settings are unchanged: %s", err->text);
        log_warning("%s", reload_err.text);
    }
    loaded_models_clear(&task->models);
    service_table_free(task->site_services);
    if (!task->client)
        return;

    Ntc__Control__Reloaded reloaded = NTC__CONTROL__RELOADED__INIT;
    reloaded.applied = (char **)applied->pdata;
    reloaded.n_applied = applied->len;
    reloaded.needs_restart = (char **)needs_restart->pdata;
    reloaded.n_needs_restart = needs_restart->len;
    SERVER_SEND_RESULT(task->client, ret, &reload_err, RELOADED, reloaded, &reloaded);
}

void command_reload_config(service_t *service, server_client_t *client, const command_request_t *)
{
    exporter_request_reopen(service->exporter); /* Log rotation must work even if the settings are invalid. */
    reload_task_t *task = g_new0(reload_task_t, 1);
    task->service = service;
    task->client = client;
    ntc_error_t err;
    int ret = config_load(service->config_source, &task->new_config, &err);
    if (ret == NTC_OK)
        ret = service_catalog_read_site_table(task->new_config.catalog_file, &task->site_services, &err);
    if (ret == NTC_OK && (*task->new_config.model_file || *service->config.model_file))
        store_submit_command(service->store, change_default_model, finish_reload, task);
    else
        finish_reload(task, ret, &err);
}
