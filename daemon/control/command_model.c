/* Each command updates the stored roles and loads the resulting models in one transaction, so a model that
 * cannot run is never assigned a role. The capture threads get the change only after the commit. */
#include "daemon/control/commands.h"

typedef struct model_task model_task_t;
typedef int role_change_fn(db_t *db, model_task_t *task, ntc_error_t *err);

struct model_task {
    role_change_fn *change;
    service_t *service;
    server_client_t *client;
    const char *model_selector;
    GBytes *upload;
    char imported_id[MODEL_ID_LENGTH + 1];
    loaded_models_t models;
};

void describe_models(const service_t *service, Ntc__Control__ModelState *out)
{
    ntc__control__model_state__init(out);
    out->active = (char *)model_get_id(service->models.active);
    if (service->models.shadow)
        out->shadow = (char *)model_get_id(service->models.shadow);
}

static int import_model(db_t *db, model_task_t *task, ntc_error_t *err)
{
    return loaded_models_add_candidate(db, task->upload, "import", task->imported_id, err);
}

/* Resolves `model_selector` to *id. Fails if that is the active model. */
static int find_inactive_model(db_t *db, const char *model_selector, char **id, ntc_error_t *err)
{
    g_autofree char *active_id = nullptr;
    int ret = db_get_model(db, model_selector, id, nullptr, err);
    if (ret == NTC_OK)
        ret = db_get_model(db, model_role_get_name(MODEL_ACTIVE), &active_id, nullptr, err);
    if (ret == NTC_OK && g_str_equal(*id, active_id))
        return ntc_fail(err, NTC_EFAILED, "model %s is already active", active_id);
    return ret;
}

static int promote_model(db_t *db, model_task_t *task, ntc_error_t *err)
{
    g_autofree char *id = nullptr;
    int ret =
        db_get_model(db, *task->model_selector ? task->model_selector : model_role_get_name(MODEL_CANDIDATE),
                     &id, nullptr, err);
    return ret == NTC_OK ? db_promote_model(db, id, err) : ret;
}

static int roll_back_model(db_t *db, model_task_t *, ntc_error_t *err)
{
    return db_roll_back_model(db, err);
}

static int set_shadow_model(db_t *db, model_task_t *task, ntc_error_t *err)
{
    g_autofree char *id = nullptr;
    int ret = *task->model_selector ? find_inactive_model(db, task->model_selector, &id, err) : NTC_OK;
    return ret == NTC_OK ? db_set_model_role(db, MODEL_SHADOW, id, err) : ret;
}

static int remove_model(db_t *db, model_task_t *task, ntc_error_t *err)
{
    return db_remove_model(db, task->model_selector, err);
}

static int change_roles(db_t *db, void *context, ntc_error_t *err)
{
    model_task_t *task = context;
    int ret = task->change(db, task, err);
    return ret == NTC_OK ? loaded_models_load(db, &task->models, err) : ret;
}

static void on_done(void *context, int ret, const ntc_error_t *err)
{
    g_autofree model_task_t *task = context;
    if (ret == NTC_OK)
        service_set_models(task->service, &task->models);
    loaded_models_clear(&task->models);
    g_bytes_unref(task->upload);

    Ntc__Control__ModelState models;
    describe_models(task->service, &models);
    models.imported = task->imported_id;
    SERVER_SEND_RESULT(task->client, ret, err, MODELS, models, &models);
}

static void submit_task(model_task_t task)
{
    store_submit_command(task.service->store, change_roles, on_done, g_memdup2(&task, sizeof(task)));
}

void command_model_import(service_t *service, server_client_t *client, const command_request_t *request)
{
    GBytes *upload = server_collect_upload(client, request->model_import, MODEL_MAX_BYTES);
    if (upload)
        submit_task((model_task_t){ import_model, service, client, .upload = upload });
}

void command_model_promote(service_t *service, server_client_t *client, const command_request_t *request)
{
    submit_task((model_task_t){ promote_model, service, client, request->model_promote->id });
}

void command_model_rollback(service_t *service, server_client_t *client, const command_request_t *)
{
    submit_task((model_task_t){ roll_back_model, service, client });
}

void command_model_shadow(service_t *service, server_client_t *client, const command_request_t *request)
{
    submit_task((model_task_t){ set_shadow_model, service, client, request->model_shadow->id });
}

void command_model_remove(service_t *service, server_client_t *client, const command_request_t *request)
{
    submit_task((model_task_t){ remove_model, service, client, request->model_remove->id });
}
