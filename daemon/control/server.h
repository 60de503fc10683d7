/* The control socket server. It runs on the event loop and never blocks on a client. Each client has at most
 * one request in progress, so it buffers at most one request frame and one reply frame. */
#pragma once

#include <event2/event.h>
#include <sys/types.h>

#include "control/frame.h"

enum {
    SERVER_MAX_CLIENTS = 64
};

typedef struct server server_t;
typedef struct server_client server_client_t;

/** Must reply exactly once, synchronously or later. `client` and `request` stay valid until then, even if the
 * peer disconnects. */
typedef void server_handler_t(void *context, server_client_t *client, const Ntc__Control__Request *request);

/** Replaces a stale socket file at `path`. Fails if another daemon is listening on it. */
int server_new(struct event_base *base, const char *path, server_handler_t *handler, void *context,
               server_t **out, ntc_error_t *err);
/** Removes the socket file. Existing connections stay open until server_free. */
void server_stop_listening(server_t *server);
void server_free(server_t *server); /* Accepts nullptr. */

/** Sends `reply` if `code` is NTC_OK, and otherwise an error reply with `code` and `err`. */
void server_send_reply(server_client_t *client, int code, const ntc_error_t *err,
                       const Ntc__Control__Reply *reply);
/** Like server_send_reply, for a command that has no result message. */
void server_send_result_code(server_client_t *client, int code, const ntc_error_t *err);

/** Like server_send_reply, with one result: SERVER_SEND_RESULT(client, ret, err, PRUNED, pruned,
 * &message). */
#define SERVER_SEND_RESULT(client, code, err, CASE, member, value)                                 \
    server_send_reply(                                                                             \
        client, code, err,                                                                         \
        &(Ntc__Control__Reply){ .base = PROTOBUF_C_MESSAGE_INIT(&ntc__control__reply__descriptor), \
                                .result_case = NTC__CONTROL__REPLY__RESULT_##CASE,                 \
                                .member = (value) })

/** The peer's credentials, from SO_PEERCRED and SO_PEERGROUPS. */
uid_t server_get_client_uid(const server_client_t *client);
bool server_is_client_in_group(const server_client_t *client, gid_t group);

/** Appends `chunk` to the client's multi-request upload. After the last chunk, returns the complete data,
 * which the caller owns. Otherwise replies to the client and returns nullptr; an error discards the earlier
 * chunks. */
GBytes *server_collect_upload(server_client_t *client, const Ntc__Control__Part *chunk, size_t max_size);
