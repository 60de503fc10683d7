/* Stored models, their roles, and training jobs. Model files are opaque blobs here; validate them before
 * insertion. Functions that modify the database need the writer connection: call them from a store
 * command. */
#pragma once

#include <glib.h>

#include "store/db/db.h"

typedef enum {
    MODEL_ACTIVE,    /* The last model promoted and not rolled back; otherwise the default. */
    MODEL_PREVIOUS,  /* The model that a rollback would activate. */
    MODEL_DEFAULT,   /* Used when no model is promoted. The daemon sets it at each start. */
    MODEL_CANDIDATE, /* The last model trained or imported, until it is promoted. */
    MODEL_SHADOW,
    MODEL_ROLE_COUNT,
} model_role_t;

/** Returns "active", "previous", "default", "candidate" or "shadow". */
const char *model_role_get_name(model_role_t role);

typedef struct {
    char *id;     /* The model_id of the flows that it classified. */
    char *origin; /* Free text: "bundled", "job 3", "import". */
    int64_t created_ns;
    uint64_t size;
    unsigned roles; /* Bit mask of 1 << model_role_t. */
} stored_model_t;

/** Does nothing if a model with this id already exists. */
int db_insert_model(db_t *db, const char *id, const char *origin, GBytes *file, ntc_error_t *err);
/** `role` must be MODEL_DEFAULT, MODEL_CANDIDATE or MODEL_SHADOW. A null `id` clears the role. */
int db_set_model_role(db_t *db, model_role_t role, const char *id, ntc_error_t *err);
/** Makes model `id` active, and removes its candidate and shadow roles. */
int db_promote_model(db_t *db, const char *id, ntc_error_t *err);
/** Reverts the latest promotion that has not been rolled back. Returns NTC_ENOTFOUND if there is none. */
int db_roll_back_model(db_t *db, ntc_error_t *err);

/** `selector` is a role name, a model id or a unique id prefix. Sets *id (free with g_free) and *file; either
 * may be nullptr. Returns NTC_ENOTFOUND if no model matches or the role is unassigned. */
int db_get_model(db_t *db, const char *selector, char **id, GBytes **file, ntc_error_t *err);
/** Sets *out to an array of stored_model_t, oldest first (free with g_array_unref). */
int db_list_models(db_t *db, GArray **out, ntc_error_t *err);
/** Fails if a stored model cannot be decompressed. */
int db_check_models(db_t *db, ntc_error_t *err);

enum {
    MODEL_MAX_PROMOTIONS = 10, /* The depth of rollback. */
    /* Models without a role that are kept: candidates that never classified a flow, and the others. */
    MODEL_MAX_UNUSED = 3,
    MODEL_MAX_RETIRED = 20
};

/** Deletes a model and overwrites its pages. Fails if it is the active, default or shadow model. */
int db_remove_model(db_t *db, const char *selector, ntc_error_t *err);
/** Deletes the oldest models beyond the limits above. */
int db_expire_models(db_t *db, ntc_error_t *err);

/** These values are stored in the database; do not renumber. store_open changes JOB_RUNNING to
 * JOB_INTERRUPTED. */
typedef enum {
    JOB_RUNNING,
    JOB_DONE,
    JOB_FAILED,
    JOB_CANCELLED,
    JOB_INTERRUPTED
} job_state_t;

/** Returns "running", "done", "failed", "cancelled" or "interrupted". */
const char *job_state_get_name(job_state_t state);

typedef struct {
    int64_t id, started_ns, ended_ns;
    job_state_t state;
    char *message;  /* Description of the result. May be nullptr. */
    char *model_id; /* The trained model, which contains the report. May be nullptr. */
} stored_job_t;

enum {
    JOB_MAX_STORED = 100
};

/** Records a running job that began at job->started_ns, and sets job->id. Keeps the last JOB_MAX_STORED jobs.
 */
int db_start_job(db_t *db, stored_job_t *job, ntc_error_t *err);
/** Stores the end time, state, message and model of the job with the id job->id. */
int db_end_job(db_t *db, const stored_job_t *job, ntc_error_t *err);
/** Marks all running jobs JOB_INTERRUPTED. Called by store_open. */
int db_interrupt_jobs(db_t *db, ntc_error_t *err);
/** Sets *out to an array of the last `limit` stored_job_t, newest first (free with g_array_unref). */
int db_list_jobs(db_t *db, size_t limit, GArray **out, ntc_error_t *err);
