/* Runs training jobs, one at a time, on the event loop's thread. A job is recorded as running, runs
 * ntc-train, and is recorded as ended in the transaction that stores and promotes its model. */
#pragma once

#include "daemon/service.h"

typedef struct job_runner job_runner_t;

/** Its strings are valid until control returns to the event loop. */
typedef struct {
    stored_job_t record;
    const char *stage; /* With done and total, the progress of a running job; otherwise nullptr. */
    uint64_t done, total;
} job_status_t;

/** `status` is nullptr if ret is an error. */
typedef void job_callback_fn(void *context, int ret, const ntc_error_t *err, const job_status_t *status);

/** Loads the recent jobs from the service's store, so that later status queries need no disk access. */
int job_runner_new(service_t *service, job_runner_t **out, ntc_error_t *err);
void job_runner_free(job_runner_t *runner); /* Call it after store_close. Accepts nullptr. */

/** Calls on_started once, when the trainer has been started or the job has been rejected. `forget` is a
 * override class to remove, or "". */
void job_runner_start(job_runner_t *runner, bool promote, const char *forget, job_callback_fn *on_started,
                      void *context);
/** Calls on_ended once, when the cancelled job has been recorded, or at once if no job is running. */
void job_runner_cancel(job_runner_t *runner, const char *reason, job_callback_fn *on_ended, void *context);
/** At shutdown: kills the running job, if any, and queues its record. Accepts nullptr. */
void job_runner_interrupt(job_runner_t *runner);

/** Returns false if no job is running. */
bool job_runner_get_running(const job_runner_t *runner, job_status_t *out);
/** Finds a running or recent job; an id of 0 selects the latest. Fails with NTC_ENOTFOUND. */
int job_runner_find(const job_runner_t *runner, int64_t id, job_status_t *out, ntc_error_t *err);
