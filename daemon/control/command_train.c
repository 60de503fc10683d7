/* Handlers of the train, train status and train cancel requests. The state machine is jobs/training_job. */
#include "daemon/control/commands.h"

void describe_job(const service_t *service, const job_status_t *status, Ntc__Control__Job *out)
{
    const stored_job_t *record = &status->record;
    ntc__control__job__init(out);
    out->id = record->id;
    out->state = (char *)job_state_get_name(record->state);
    out->model_id = record->model_id;
    out->promoted = g_strcmp0(record->model_id, model_get_id(service->models.active)) == 0;
    out->message = record->message;
    out->started_ns = record->started_ns;
    out->ended_ns = record->ended_ns;
    out->stage = (char *)status->stage;
    out->done = status->done;
    out->total = status->total;
}

typedef struct {
    const service_t *service;
    server_client_t *client;
} job_request_t;

static job_request_t *job_request_new(const service_t *service, server_client_t *client)
{
    return g_memdup2(&(job_request_t){ service, client }, sizeof(job_request_t));
}

static void reply_with_job(void *context, int ret, const ntc_error_t *err, const job_status_t *status)
{
    g_autofree job_request_t *request = context;
    Ntc__Control__Job job;
    if (ret == NTC_OK)
        describe_job(request->service, status, &job);
    SERVER_SEND_RESULT(request->client, ret, err, JOB, job, &job);
}

void command_train(service_t *service, server_client_t *client, const command_request_t *request)
{
    job_runner_start(service->job_runner, request->train->promote, request->train->forget, reply_with_job,
                     job_request_new(service, client));
}

void command_train_cancel(service_t *service, server_client_t *client, const command_request_t *)
{
    g_autofree char *reason = g_strdup_printf("cancelled by user %u", server_get_client_uid(client));
    job_runner_cancel(service->job_runner, reason, reply_with_job, job_request_new(service, client));
}

void command_train_status(service_t *service, server_client_t *client, const command_request_t *request)
{
    ntc_error_t err;
    job_status_t status;
    int ret = job_runner_find(service->job_runner, request->train_status->id, &status, &err);
    reply_with_job(job_request_new(service, client), ret, &err, &status);
}
