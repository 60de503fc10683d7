#include "daemon/loaded_models.h"

#include "base/log.h"
#include "model/classifier.h"

void loaded_models_clear(loaded_models_t *models)
{
    g_clear_pointer(&models->active, model_unref);
    g_clear_pointer(&models->shadow, model_unref);
}

/* If the daemon cannot run *model, releases it, sets it to nullptr and returns the error. */
static int check_runnable(model_t **model, ntc_error_t *err)
{
    int ret = classifier_check_model(*model, err);
    if (ret != NTC_OK)
        g_clear_pointer(model, model_unref);
    return ret;
}

static int decode_model(GBytes *file, model_t **out, ntc_error_t *err)
{
    int ret = model_decode(g_bytes_get_data(file, nullptr), g_bytes_get_size(file), out, err);
    return ret == NTC_OK ? check_runnable(out, err) : ret;
}

int loaded_models_load_default(const char *path, model_t **out, ntc_error_t *err)
{
    int ret = *path ? model_load(path, out, err) : model_load_bundled(out, err);
    if (ret == NTC_OK && (ret = check_runnable(out, err)) != NTC_OK)
        return ntc_fail(err, ret, "%s: %s", *path ? path : "the bundled model", err->text);
    return ret;
}

/* Leaves *out unchanged if no model has `role`. */
static int load_model_for_role(db_t *db, model_role_t role, model_t **out, ntc_error_t *err)
{
    g_autofree char *id = nullptr;
    g_autoptr(GBytes) file = nullptr;
    int ret = db_get_model(db, model_role_get_name(role), &id, &file, err);
    if (ret != NTC_OK)
        return ret == NTC_ENOTFOUND ? NTC_OK : ret;
    ret = decode_model(file, out, err);
    return ret == NTC_OK ? ret : ntc_fail(err, ret, "the stored model %s: %s", id, err->text);
}

/* Returns nullptr if no model has `role`. The caller frees the id. */
static char *get_model_id_for_role(db_t *db, model_role_t role)
{
    char *id = nullptr;
    db_get_model(db, model_role_get_name(role), &id, nullptr, &(ntc_error_t){ "" });
    return id;
}

int loaded_models_load_promoted(db_t *db, model_t **out, ntc_error_t *err)
{
    g_autofree char *active_id = get_model_id_for_role(db, MODEL_ACTIVE);
    g_autofree char *default_id = get_model_id_for_role(db, MODEL_DEFAULT);
    return g_strcmp0(active_id, default_id) == 0 ? NTC_OK : load_model_for_role(db, MODEL_ACTIVE, out, err);
}

int loaded_models_load(db_t *db, loaded_models_t *models, ntc_error_t *err)
{
    int ret = load_model_for_role(db, MODEL_ACTIVE, &models->active, err);
    if (ret == NTC_OK && !models->active)
        return ntc_fail(err, NTC_EFAILED, "the database has no active model; restart ntcd");
    return ret == NTC_OK ? load_model_for_role(db, MODEL_SHADOW, &models->shadow, err) : ret;
}

int loaded_models_recover(db_t *db, loaded_models_t *models, ntc_error_t *err)
{
    int ret;
    while ((ret = loaded_models_load(db, models, err)) == NTC_EINPUT) {
        bool shadow_failed = models->active;
        log_warning("%s; %s", err->text, shadow_failed ? "disabling the shadow model" : "rolling back");
        loaded_models_clear(models);
        ret = shadow_failed ? db_set_model_role(db, MODEL_SHADOW, nullptr, err) : db_roll_back_model(db, err);
        if (ret != NTC_OK)
            break;
    }
    return ret;
}

int loaded_models_set_default(db_t *db, model_t *model, const char *path, ntc_error_t *err)
{
    const char *id = model_get_id(model);
    g_autofree char *previous_id = get_model_id_for_role(db, MODEL_DEFAULT);
    if (g_strcmp0(previous_id, id) == 0)
        return NTC_OK;
    int ret = db_insert_model(db, id, *path ? path : "bundled", model_get_bytes(model), err);
    if (ret == NTC_OK)
        ret = db_set_model_role(db, MODEL_DEFAULT, id, err);
    g_autofree char *active_id = get_model_id_for_role(db, MODEL_ACTIVE);
    return ret == NTC_OK && *path && g_strcmp0(active_id, id) != 0 ? db_promote_model(db, id, err) : ret;
}

int loaded_models_add_candidate(db_t *db, GBytes *file, const char *origin, char id[MODEL_ID_LENGTH + 1],
                                ntc_error_t *err)
{
    model_t *model = nullptr;
    int ret = decode_model(file, &model, err);
    if (ret != NTC_OK)
        return ret;
    g_strlcpy(id, model_get_id(model), MODEL_ID_LENGTH + 1);
    model_unref(model);
    ret = db_insert_model(db, id, origin, file, err);
    if (ret == NTC_OK)
        ret = db_set_model_role(db, MODEL_CANDIDATE, id, err);
    return ret == NTC_OK ? db_expire_models(db, err) : ret;
}
