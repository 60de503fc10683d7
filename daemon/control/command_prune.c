#include <inttypes.h>

#include "base/log.h"
#include "daemon/control/commands.h"

typedef struct {
    server_client_t *client;
    store_prune_request_t prune;
} prune_task_t;

static void on_pruned(void *context, int ret, const ntc_error_t *err)
{
    g_autofree prune_task_t *task = context;
    if (task->prune.deleted_rows > 0)
        log_info("pruned %" PRIu64 " flows for user %u", task->prune.deleted_rows,
                 server_get_client_uid(task->client));
    Ntc__Control__Pruned pruned = NTC__CONTROL__PRUNED__INIT;
    pruned.flows = task->prune.deleted_rows;
    pruned.kept_labelled = task->prune.retained_labelled_rows;
    pruned.file_bytes = task->prune.file_bytes;
    SERVER_SEND_RESULT(task->client, ret, err, PRUNED, pruned, &pruned);
}

void command_prune_flows(service_t *service, server_client_t *client, const command_request_t *request)
{
    const Ntc__Control__Prune *parameters = request->prune;
    prune_task_t *task = g_new0(prune_task_t, 1);
    task->client = client;
    task->prune.before_ns = parameters->before_ns ? parameters->before_ns : INT64_MIN;
    task->prune.erases_totals = parameters->totals;
    if (parameters->max_size > 0)
        task->prune.limits.max_bytes = parameters->max_size;
    else if (!parameters->before_ns)
        task->prune.limits = service_get_store_limits(&service->config);
    store_submit_prune(service->store, &task->prune, on_pruned, task);
}
