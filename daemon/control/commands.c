#include "daemon/control/commands.h"

#include <grp.h>
#include <unistd.h>

#include "base/log.h"

static void command_stop_daemon(service_t *service, server_client_t *client, const command_request_t *)
{
    log_info("stopping at the request of user %u", server_get_client_uid(client));
    server_send_result_code(client, NTC_OK, nullptr);
    event_base_loopbreak(service->base);
}

#define COMMAND(name) [NTC__CONTROL__REQUEST__COMMAND_##name]

static const struct {
    command_fn *handler;
    bool is_read_only; /* Allowed for every client that can connect. */
} commands[] = {
    COMMAND(STATUS) = { command_get_status, .is_read_only = true },
    COMMAND(STOP) = { command_stop_daemon },
    COMMAND(RELOAD) = { command_reload_config },
    COMMAND(PRUNE) = { command_prune_flows },
    COMMAND(LABEL_ADD) = { command_label_add },
    COMMAND(LABEL_REMOVE) = { command_label_remove },
    COMMAND(LABEL_IMPORT) = { command_label_import },
    COMMAND(MODEL_IMPORT) = { command_model_import },
    COMMAND(MODEL_PROMOTE) = { command_model_promote },
    COMMAND(MODEL_ROLLBACK) = { command_model_rollback },
    COMMAND(MODEL_SHADOW) = { command_model_shadow },
    COMMAND(MODEL_REMOVE) = { command_model_remove },
    COMMAND(TRAIN) = { command_train },
    COMMAND(TRAIN_STATUS) = { command_train_status, .is_read_only = true },
    COMMAND(TRAIN_CANCEL) = { command_train_cancel },
};

static bool is_admin(const service_t *service, const server_client_t *client)
{
    uid_t uid = server_get_client_uid(client);
    if (uid == 0 || uid == geteuid())
        return true;
    const struct group *admin_group =
        *service->config.admin_group ? getgrnam(service->config.admin_group) : nullptr;
    return admin_group && server_is_client_in_group(client, admin_group->gr_gid);
}

void commands_dispatch_request(void *context, server_client_t *client, const command_request_t *request)
{
    service_t *service = context;
    if (commands[request->command_case].is_read_only || is_admin(service, client))
        commands[request->command_case].handler(service, client, request);
    else
        server_send_result_code(
            client, -EPERM,
            &(ntc_error_t){ "no permission to run this command: it requires root (use sudo), the "
                            "daemon's own user, or a member of control.admin_group" });
}
