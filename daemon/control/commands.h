/* The control socket commands. Each has a row in commands.c and a handler that replies exactly once.
 * Handlers do not block: database work is submitted to the store's writer thread, and the reply is sent on
 * completion. */
#pragma once

#include "daemon/jobs/training_job.h"

typedef Ntc__Control__Request command_request_t;
typedef void command_fn(service_t *service, server_client_t *client, const command_request_t *request);

/** A server_handler_t; `context` is the service_t. */
void commands_dispatch_request(void *context, server_client_t *client, const command_request_t *request);

command_fn command_get_status, command_prune_flows;
command_fn command_reload_config; /* On SIGHUP, `client` and `request` are nullptr. */
command_fn command_label_add, command_label_remove, command_label_import;
command_fn command_model_import, command_model_promote, command_model_rollback, command_model_shadow,
    command_model_remove;
command_fn command_train, command_train_status, command_train_cancel;

/** These fill `out` with pointers borrowed from the service. */
void describe_models(const service_t *service, Ntc__Control__ModelState *out);
void describe_job(const service_t *service, const job_status_t *status, Ntc__Control__Job *out);
