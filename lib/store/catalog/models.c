#include "store/catalog/models.h"

#include <zstd.h>

#include "base/clock.h"
#include "store/db/sql.h"

static const char *const role_names[MODEL_ROLE_COUNT] = {
    [MODEL_ACTIVE] = "active",       [MODEL_PREVIOUS] = "previous", [MODEL_DEFAULT] = "default",
    [MODEL_CANDIDATE] = "candidate", [MODEL_SHADOW] = "shadow",
};

const char *model_role_get_name(model_role_t role)
{
    return role_names[role];
}

/** Returns the id of the model with `role` (free with g_free), or nullptr. */
static char *get_model_for_role(db_t *db, model_role_t role)
{
    if (role != MODEL_ACTIVE && role != MODEL_PREVIOUS)
        return sql_query_text(db, "SELECT model_id FROM model_role WHERE role = ?", "t", role_names[role]);
    /* Promotions form a stack, with the default model at the bottom. */
    return sql_query_text(db,
                          "SELECT model_id FROM model_role WHERE role IN ('active', 'default')"
                          " ORDER BY role = 'default', turn DESC LIMIT 1 OFFSET ?",
                          "i", (int64_t)(role == MODEL_PREVIOUS));
}

static void require_model(db_t *db, const char *id)
{
    if (!sql_query_integer(db, "SELECT 1 FROM model WHERE id = ?", "t", id))
        sql_set_error(db, NTC_ENOTFOUND, "no stored model has the id '%s'; 'ntcctl model list' shows them",
                      id);
}

/* Models are compressed because they count towards store.max_size. */
int db_insert_model(db_t *db, const char *id, const char *origin, GBytes *file, ntc_error_t *err)
{
    if (sql_query_integer(db, "SELECT 1 FROM model WHERE id = ?", "t", id))
        return sql_pop_error(db, err);
    size_t size = g_bytes_get_size(file), capacity = ZSTD_compressBound(size);
    g_autofree void *compressed = g_malloc(capacity);
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (!context)
        return ntc_fail(err, NTC_ENOMEM, "cannot store the model: out of memory");
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1); /* Most corrupt frames still decompress. */
    size_t compressed_size =
        ZSTD_compress2(context, compressed, capacity, g_bytes_get_data(file, nullptr), size);
    ZSTD_freeCCtx(context);
    if (ZSTD_isError(compressed_size))
        sql_set_error(db, NTC_ENOMEM, "cannot store the model: %s", ZSTD_getErrorName(compressed_size));
    sql_execute(db, "INSERT INTO model VALUES(?, ?, ?, ?, ?)", "ttiib", id, origin, clock_get_realtime_ns(),
                (int64_t)size, compressed, compressed_size);
    return sql_pop_error(db, err);
}

static void read_model_file(db_t *db, const char *id, GBytes **out)
{
    g_autoptr(sqlite3_stmt) query = sql_prepare(db, "SELECT size, zstd FROM model WHERE id = ?", "t", id);
    if (!sql_step(db, query))
        return;
    size_t size = MIN((size_t)sqlite3_column_int64(query, 0),
                      (size_t)sqlite3_limit(db->handle, SQLITE_LIMIT_LENGTH, -1));
    g_autofree void *file = g_malloc(size);
    const void *compressed = sqlite3_column_blob(query, 1);
    if (ZSTD_decompress(file, size, compressed, sqlite3_column_bytes(query, 1)) == size)
        *out = g_bytes_new_take(g_steal_pointer(&file), size);
    else
        sql_set_error(db, NTC_EINPUT, "%s: the stored model %s is corrupt", db->path, id);
}

static void assign_role(db_t *db, model_role_t role, const char *id)
{
    require_model(db, id);
    sql_execute(db, "INSERT INTO model_role(role, model_id) VALUES(?, ?)", "tt", role_names[role], id);
}

int db_set_model_role(db_t *db, model_role_t role, const char *id, ntc_error_t *err)
{
    g_autofree char *role_model_id = get_model_for_role(db, role);
    if (g_strcmp0(role_model_id, id) != 0) {
        sql_execute(db, "DELETE FROM model_role WHERE role = ?", "t", role_names[role]);
        if (id)
            assign_role(db, role, id);
    }
    return sql_pop_error(db, err);
}

int db_promote_model(db_t *db, const char *id, ntc_error_t *err)
{
    g_autofree char *active_id = get_model_for_role(db, MODEL_ACTIVE);
    if (g_strcmp0(active_id, id) != 0)
        assign_role(db, MODEL_ACTIVE, id);
    sql_execute(db, "DELETE FROM model_role WHERE role IN ('candidate', 'shadow') AND model_id = ?", "t", id);
    return sql_pop_error(db, err);
}

int db_roll_back_model(db_t *db, ntc_error_t *err)
{
    if (!sql_execute(
            db,
            "DELETE FROM model_role WHERE turn = (SELECT max(turn) FROM model_role WHERE role = 'active')",
            ""))
        sql_set_error(db, NTC_ENOTFOUND, "there is no earlier model to roll back to: none has been promoted");
    return sql_pop_error(db, err);
}

static char *resolve_model_id(db_t *db, const char *selector)
{
    for (model_role_t role = 0; role < MODEL_ROLE_COUNT; role++) {
        if (g_ascii_strcasecmp(selector, role_names[role]) != 0)
            continue;
        char *id = get_model_for_role(db, role);
        if (!id)
            sql_set_error(db, NTC_ENOTFOUND,
                          "there is no %s model; 'ntcctl model list' shows the stored models",
                          role_names[role]);
        return id;
    }
    g_autoptr(sqlite3_stmt) query = sql_prepare(db,
                                                "SELECT id FROM model WHERE ?1 != '' AND substr(id, 1, "
                                                "length(?1)) = ?1 COLLATE NOCASE ORDER BY length(id)",
                                                "t", selector);
    char *id = sql_step(db, query) ? sql_dup_column(query, 0) : nullptr;
    if (!id)
        require_model(db, selector);
    else if (strlen(id) > strlen(selector) && sql_step(db, query))
        sql_set_error(db, NTC_EUSAGE, "the ids of several models start with '%s'; specify a longer prefix",
                      selector);
    return id;
}

int db_get_model(db_t *db, const char *selector, char **id, GBytes **file, ntc_error_t *err)
{
    g_autofree char *resolved_id = resolve_model_id(db, selector);
    require_model(db, resolved_id ? resolved_id : selector);
    if (file)
        read_model_file(db, resolved_id, file);
    if (id && !db->error_code)
        *id = g_steal_pointer(&resolved_id);
    return sql_pop_error(db, err);
}

static void clear_model(gpointer data)
{
    stored_model_t *model = data;
    g_free(model->id);
    g_free(model->origin);
}

int db_list_models(db_t *db, GArray **out, ntc_error_t *err)
{
    GArray *models = g_array_new(false, false, sizeof(stored_model_t));
    g_array_set_clear_func(models, clear_model);
    g_autoptr(sqlite3_stmt) query =
        sql_prepare(db, "SELECT id, origin, created_ns, size FROM model ORDER BY rowid", "");
    while (sql_step(db, query)) {
        stored_model_t model = { sql_dup_column(query, 0), sql_dup_column(query, 1),
                                 sqlite3_column_int64(query, 2), sqlite3_column_int64(query, 3) };
        for (model_role_t role = 0; role < MODEL_ROLE_COUNT; role++) {
            g_autofree char *role_model_id = get_model_for_role(db, role);
            model.roles |= (unsigned)(g_strcmp0(role_model_id, model.id) == 0) << role;
        }
        g_array_append_val(models, model);
    }
    return sql_return_array(db, models, out, err);
}

int db_check_models(db_t *db, ntc_error_t *err)
{
    g_autoptr(sqlite3_stmt) query = sql_prepare(db, "SELECT coalesce(id, '') FROM model", "");
    while (sql_step(db, query)) {
        g_autoptr(GBytes) file = nullptr;
        read_model_file(db, (const char *)sqlite3_column_text(query, 0), &file);
    }
    return sql_pop_error(db, err);
}

/* A model of format version 1 may hold payload bytes, and secure_delete = FAST leaves overflow pages intact.
 */
static void erase_models(db_t *db, const char *condition)
{
    sql_execute_script(
        db, "PRAGMA secure_delete = ON; DELETE FROM model WHERE %s; PRAGMA secure_delete = FAST", condition);
}

int db_remove_model(db_t *db, const char *selector, ntc_error_t *err)
{
    static const model_role_t protected_roles[] = { MODEL_ACTIVE, MODEL_DEFAULT, MODEL_SHADOW };
    g_autofree char *id = resolve_model_id(db, selector);
    for (size_t i = 0; id && i < G_N_ELEMENTS(protected_roles); i++) {
        g_autofree char *role_model_id = get_model_for_role(db, protected_roles[i]);
        if (g_strcmp0(id, role_model_id) == 0)
            sql_set_error(db, NTC_EFAILED, "model %s is the %s model, so it cannot be removed", id,
                          role_names[protected_roles[i]]);
    }
    sql_execute(db, "DELETE FROM model_role WHERE model_id = ?", "t", id);
    char *condition = sqlite3_mprintf("id = %Q", id);
    erase_models(db, condition);
    sqlite3_free(condition);
    return sql_pop_error(db, err);
}

int db_expire_models(db_t *db, ntc_error_t *err)
{
    sql_execute(db,
                "DELETE FROM model_role WHERE turn IN"
                " (SELECT turn FROM model_role WHERE role = 'active' ORDER BY turn DESC LIMIT -1 OFFSET ?)",
                "i", (int64_t)MODEL_MAX_PROMOTIONS);
    /* The table `name` has the id of each model that has classified a row. */
    for (int is_used = 0; is_used <= 1; is_used++) {
        g_autofree char *condition = g_strdup_printf(
            "rowid IN (SELECT rowid FROM model WHERE id NOT IN (SELECT model_id FROM model_role)"
            " AND (id IN (SELECT text FROM name)) = %d ORDER BY rowid DESC LIMIT -1 OFFSET %d)",
            is_used, is_used ? MODEL_MAX_RETIRED : MODEL_MAX_UNUSED);
        erase_models(db, condition);
    }
    return sql_pop_error(db, err);
}

const char *job_state_get_name(job_state_t state)
{
    static const char *const names[] = { "running", "done", "failed", "cancelled", "interrupted" };
    return state < G_N_ELEMENTS(names) ? names[state] : "unknown";
}

int db_start_job(db_t *db, stored_job_t *job, ntc_error_t *err)
{
    sql_execute(db, "INSERT INTO job(started_ns, state) VALUES(?, ?)", "ii", job->started_ns,
                (int64_t)JOB_RUNNING);
    job->id = sqlite3_last_insert_rowid(db->handle);
    sql_execute(db, "DELETE FROM job WHERE id <= ?", "i", job->id - JOB_MAX_STORED);
    return sql_pop_error(db, err);
}

int db_end_job(db_t *db, const stored_job_t *job, ntc_error_t *err)
{
    sql_execute(db, "UPDATE job SET ended_ns = ?, state = ?, message = ?, model_id = ? WHERE id = ?", "iitti",
                job->ended_ns, (int64_t)job->state, job->message, job->model_id, job->id);
    return sql_pop_error(db, err);
}

int db_interrupt_jobs(db_t *db, ntc_error_t *err)
{
    sql_execute(db,
                "UPDATE job SET ended_ns = ?, state = ?, message = 'ntcd was stopped before the job ended'"
                " WHERE state = ?",
                "iii", clock_get_realtime_ns(), (int64_t)JOB_INTERRUPTED, (int64_t)JOB_RUNNING);
    return sql_pop_error(db, err);
}

static void clear_job(gpointer data)
{
    stored_job_t *job = data;
    g_free(job->message);
    g_free(job->model_id);
}

int db_list_jobs(db_t *db, size_t limit, GArray **out, ntc_error_t *err)
{
    GArray *jobs = g_array_new(false, false, sizeof(stored_job_t));
    g_array_set_clear_func(jobs, clear_job);
    g_autoptr(sqlite3_stmt) query = sql_prepare(
        db, "SELECT id, started_ns, ended_ns, state, message, model_id FROM job ORDER BY id DESC LIMIT ?",
        "i", (int64_t)limit);
    while (sql_step(db, query)) {
        stored_job_t job = { sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1),
                             sqlite3_column_int64(query, 2), sqlite3_column_int(query, 3),
                             sql_dup_column(query, 4),       sql_dup_column(query, 5) };
        g_array_append_val(jobs, job);
    }
    return sql_return_array(db, jobs, out, err);
}
