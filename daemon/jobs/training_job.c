#include "daemon/jobs/training_job.h"

#include <inttypes.h>

#include "base/log.h"
#include "daemon/jobs/trainer_process.h"
#include "store/catalog/labels.h"
#include "store/read/sampling.h"

typedef enum {
    JOB_PHASE_RECORDING_START,
    JOB_PHASE_TRAINING,
    JOB_PHASE_RECORDING_END
} job_phase_t;

typedef struct {
    job_runner_t *runner;
    job_phase_t phase;
    bool promote;
    char *forget;
    job_callback_fn *callback; /* The pending on_started or on_ended, or nullptr. */
    void *callback_context;
    char base_model_id[MODEL_ID_LENGTH + 1];
    trainer_process_t *trainer;

    /* The store's writer thread owns these during the two recording phases. */
    stored_job_t record;
    char model_id[MODEL_ID_LENGTH + 1];
    loaded_models_t promoted_models;
} training_job_t;

struct job_runner {
    service_t *service;
    training_job_t *job; /* nullptr if none is running. */
    GArray *recent_jobs; /* stored_job_t, newest first. */
};

static int load_recent_jobs(db_t *db, void *runner, ntc_error_t *err)
{
    return db_list_jobs(db, JOB_MAX_STORED, &((job_runner_t *)runner)->recent_jobs, err);
}

int job_runner_new(service_t *service, job_runner_t **out, ntc_error_t *err)
{
    job_runner_t runner = { service };
    int ret = store_run_command(service->store, load_recent_jobs, &runner, err);
    if (ret == NTC_OK)
        *out = g_memdup2(&runner, sizeof(runner));
    return ret;
}

void job_runner_free(job_runner_t *runner)
{
    if (runner)
        g_array_unref(runner->recent_jobs);
    g_free(runner);
}

static void free_job(training_job_t *job)
{
    job->runner->job = nullptr;
    trainer_process_free(job->trainer);
    loaded_models_clear(&job->promoted_models);
    g_free(job->record.message);
    g_free(job->forget);
    g_free(job);
}

static void invoke_callback(training_job_t *job, int ret, const ntc_error_t *err, const job_status_t *status)
{
    job_callback_fn *callback = job->callback;
    job->callback = nullptr;
    if (callback)
        callback(job->callback_context, ret, err, ret == NTC_OK ? status : nullptr);
}

static void set_outcome(training_job_t *job, job_state_t state, const char *summary, const char *reason)
{
    job->record.state = state;
    g_free(job->record.message);
    job->record.message = g_strjoin(": ", summary, reason && *reason ? reason : nullptr, nullptr);
}

/* Applies the promotion decision, which ntc-train makes in learn/evaluation/promotion_gate.c. */
static int promote_if_gate_passed(db_t *db, training_job_t *job, const trainer_process_state_t *result,
                                  ntc_error_t *err)
{
    g_autofree char *active_id = nullptr;
    int ret = db_get_model(db, model_role_get_name(MODEL_ACTIVE), &active_id, nullptr, err);
    if (ret != NTC_OK)
        return ret;
    if (!result->passes_gate) {
        set_outcome(job, JOB_DONE, "not promoted", result->message);
    } else if (!g_str_equal(active_id, job->base_model_id)) {
        set_outcome(job, JOB_DONE, "not promoted", "another model became active while it trained");
    } else {
        set_outcome(job, JOB_DONE, "promoted", result->message);
        ret = db_promote_model(db, job->model_id, err);
        if (ret == NTC_OK)
            ret = loaded_models_load(db, &job->promoted_models, err);
    }
    return ret;
}

static int record_end(db_t *db, void *context, ntc_error_t *err)
{
    training_job_t *job = context;
    int ret = NTC_OK;
    if (job->record.state == JOB_DONE) {
        const trainer_process_state_t *result = trainer_process_get_state(job->trainer);
        g_autofree char *origin = g_strdup_printf("job %" PRId64, job->record.id);
        ret = loaded_models_add_candidate(db, result->model, origin, job->model_id, err);
        job->record.model_id = job->model_id;
        if (ret == NTC_OK && job->promote)
            ret = promote_if_gate_passed(db, job, result, err);
    }
    job->record.ended_ns = clock_get_realtime_ns();
    return ret == NTC_OK ? db_end_job(db, &job->record, err) : ret;
}

static job_status_t add_recent_job(training_job_t *job)
{
    stored_job_t record = job->record;
    record.message = g_strdup(record.message);
    record.model_id = g_strdup(record.model_id);
    GArray *recent_jobs = g_array_prepend_val(job->runner->recent_jobs, record);
    g_array_set_size(recent_jobs, MIN(recent_jobs->len, JOB_MAX_STORED));
    return (job_status_t){ record };
}

static void end_job(training_job_t *job);

static void on_end_recorded(void *context, int ret, const ntc_error_t *err)
{
    training_job_t *job = context;
    service_t *service = job->runner->service;
    if (ret != NTC_OK) {
        bool can_retry = !service->stopping && (ret == NTC_EBUSY || job->record.state == JOB_DONE);
        loaded_models_clear(&job->promoted_models);
        job->record.model_id = nullptr;
        if (ret != NTC_EBUSY && job->record.state == JOB_DONE)
            set_outcome(job, JOB_FAILED, "cannot store the model", err->text);
        /* A lock is temporary, so the same result is submitted again. After another error, the failure is. */
        if (can_retry) {
            end_job(job);
            return;
        }
        log_warning("job %" PRId64 ": its end was not recorded (%s)", job->record.id, err->text);
    } else {
        log_info("job %" PRId64 " %s: %s", job->record.id, job_state_get_name(job->record.state),
                 job->record.message);
        if (job->promoted_models.active)
            service_set_models(service, &job->promoted_models);
    }
    job_status_t status = add_recent_job(job);
    invoke_callback(job, NTC_OK, nullptr, &status);
    free_job(job);
}

static void end_job(training_job_t *job)
{
    job->phase = JOB_PHASE_RECORDING_END;
    store_submit_command(job->runner->service->store, record_end, on_end_recorded, job);
}

static void on_trainer_exited(void *context)
{
    training_job_t *job = context;
    const trainer_process_state_t *result = trainer_process_get_state(job->trainer);
    if (job->record.state == JOB_RUNNING && result->model)
        set_outcome(job, JOB_DONE, "kept as the candidate", result->message);
    else if (job->record.state == JOB_RUNNING)
        set_outcome(job, JOB_FAILED, result->message, nullptr);
    end_job(job);
}

static int record_start(db_t *db, void *context, ntc_error_t *err)
{
    training_job_t *job = context;
    g_autoptr(GArray) labels = nullptr;
    int ret = db_list_labels(db, &labels, err);
    if (ret == NTC_OK && labels->len == 0 && !*job->forget && !db_has_recent_named_flow(db))
        return ntc_fail(err, NTC_ENOTFOUND,
                        "there are no labelled flows or server names to learn from; label some with 'ntcctl "
                        "label add' or "
                        "'ntcctl label import'");
    return ret == NTC_OK ? db_start_job(db, &job->record, err) : ret;
}

static int start_trainer(training_job_t *job, ntc_error_t *err)
{
    service_t *service = job->runner->service;
    g_strlcpy(job->base_model_id, model_get_id(service->models.active), sizeof(job->base_model_id));
    trainer_process_options_t options = {
        service->db_path, service->models.active, service->config.train_workers, on_trainer_exited, job,
        job->forget,
    };
    return trainer_process_start(service->base, &options, &job->trainer, err);
}

static void on_start_recorded(void *context, int ret, const ntc_error_t *err)
{
    training_job_t *job = context;
    if (ret != NTC_OK || job->runner->service->stopping) {
        invoke_callback(job, ret ?: NTC_EFAILED, ret ? err : &(ntc_error_t){ "ntcd is stopping" }, nullptr);
        free_job(job);
        return;
    }

    job->phase = JOB_PHASE_TRAINING;
    ntc_error_t start_error;
    ret = start_trainer(job, &start_error);
    job_status_t status;
    job_runner_get_running(job->runner, &status);
    invoke_callback(job, ret, &start_error, &status);
    if (ret == NTC_OK) {
        log_info("job %" PRId64 " started, from model %s", job->record.id, job->base_model_id);
    } else {
        set_outcome(job, JOB_FAILED, start_error.text, nullptr);
        end_job(job);
    }
}

void job_runner_start(job_runner_t *runner, bool promote, const char *forget, job_callback_fn *on_started,
                      void *context)
{
    if (runner->job) {
        on_started(
            context, NTC_EBUSY,
            &(ntc_error_t){ "a training job is running already; see 'ntcctl train status', or end it with "
                            "'ntcctl train cancel'" },
            nullptr);
        return;
    }
    runner->job = g_new(training_job_t, 1);
    *runner->job = (training_job_t){ .runner = runner,
                                     .promote = promote,
                                     .forget = g_strdup(forget),
                                     .callback = on_started,
                                     .callback_context = context,
                                     .record.started_ns = clock_get_realtime_ns() };
    store_submit_command(runner->service->store, record_start, on_start_recorded, runner->job);
}

void job_runner_cancel(job_runner_t *runner, const char *reason, job_callback_fn *on_ended, void *context)
{
    training_job_t *job = runner->job;
    if (!job || job->phase != JOB_PHASE_TRAINING || job->callback) {
        on_ended(context, NTC_ENOTFOUND, &(ntc_error_t){ "no training job is running" }, nullptr);
        return;
    }
    set_outcome(job, JOB_CANCELLED, reason, nullptr);
    job->callback = on_ended;
    job->callback_context = context;
    trainer_process_kill(job->trainer);
}

void job_runner_interrupt(job_runner_t *runner)
{
    training_job_t *job = runner ? runner->job : nullptr;
    if (!job || job->phase != JOB_PHASE_TRAINING)
        return;
    g_clear_pointer(&job->trainer, trainer_process_free);
    if (job->record.state == JOB_RUNNING)
        set_outcome(job, JOB_INTERRUPTED, "the daemon was stopped", nullptr);
    end_job(job);
}

bool job_runner_get_running(const job_runner_t *runner, job_status_t *out)
{
    const training_job_t *job = runner->job;
    *out = (job_status_t){ .record.state = JOB_RUNNING };
    if (!job)
        return false;
    out->record.id = job->phase == JOB_PHASE_RECORDING_START ? 0 : job->record.id;
    out->record.started_ns = job->record.started_ns;
    if (job->trainer) {
        const trainer_process_state_t *progress = trainer_process_get_state(job->trainer);
        out->stage = progress->stage;
        out->done = progress->done;
        out->total = progress->total;
    }
    return true;
}

int job_runner_find(const job_runner_t *runner, int64_t id, job_status_t *out, ntc_error_t *err)
{
    if (job_runner_get_running(runner, out) && out->record.id != 0 && (id == 0 || id == out->record.id))
        return NTC_OK;
    for (size_t i = 0; i < runner->recent_jobs->len; i++) {
        *out = (job_status_t){ g_array_index(runner->recent_jobs, stored_job_t, i) };
        if (id == 0 || id == out->record.id)
            return NTC_OK;
    }
    if (id)
        return ntc_fail(err, NTC_ENOTFOUND, "there is no recent job %" PRId64, id);
    return ntc_fail(err, NTC_ENOTFOUND, "no training job has been run; start one with 'ntcctl train'");
}
