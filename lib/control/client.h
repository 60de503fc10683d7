/* A blocking client of the daemon's control socket. */
#pragma once

#include <sys/un.h>

#include "control/frame.h"

typedef struct control_client control_client_t;

/** Returns NTC_ENOTFOUND if no daemon is listening on `path`. */
int control_connect(const char *path, control_client_t **out, ntc_error_t *err);
void control_close(control_client_t *client); /* Accepts nullptr. */

/** Sends `request` and blocks for the reply; free *reply with control_frame_free_message. An error reply is
 * returned as the error code and *err, and *reply is not set. `reply` may be nullptr. */
int control_send_request(control_client_t *client, const Ntc__Control__Request *request,
                         Ntc__Control__Reply **reply, ntc_error_t *err);

/** Like control_send_request, but sends `data` in chunks. `command` is COMMAND_MODEL_IMPORT or
 * COMMAND_LABEL_IMPORT. */
int control_upload(control_client_t *client, Ntc__Control__Request__CommandCase command, GBytes *data,
                   Ntc__Control__Reply **reply, ntc_error_t *err);

/** Blocks until the daemon has exited. Call after a stop request. */
int control_wait_for_exit(control_client_t *client, ntc_error_t *err);

/** Builds the socket address for the client or the server. Rejects a `path` that is empty or too long for
 * sun_path. */
int control_make_address(const char *path, struct sockaddr_un *out, ntc_error_t *err);
