#include "daemon/control/server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "control/client.h"

enum {
    IDLE_TIMEOUT_S = 600,
    ACCEPT_RETRY_S = 1,
    MAX_UPLOADS = 4
};

struct server {
    char *path;
    struct evconnlistener *listener;
    struct event *resume_timer;
    bool accept_failing;
    GQueue clients; /* In least recently used order. */
    unsigned upload_count;
    server_handler_t *handler;
    void *context;
};

struct server_client {
    server_t *server;
    GList link;
    struct bufferevent *stream;
    struct ucred peer;
    Ntc__Control__Request *request; /* Set until the handler replies. */
    bool closing;                   /* Close the connection after the reply is sent. */
    GByteArray *upload;
    Ntc__Control__Request__CommandCase upload_command;
};

static GBytes *detach_upload(server_client_t *client)
{
    if (!client->upload)
        return nullptr;
    client->server->upload_count--;
    return g_byte_array_free_to_bytes(g_steal_pointer(&client->upload));
}

static void free_client(server_client_t *client)
{
    g_queue_unlink(&client->server->clients, &client->link);
    /* libevent defers both the write and the close to the event loop, so do them synchronously here. */
    struct evbuffer *output = bufferevent_get_output(client->stream);
    int fd = bufferevent_getfd(client->stream);
    evbuffer_unfreeze(output, 1);
    evbuffer_write(output, fd);
    bufferevent_free(client->stream);
    close(fd);
    g_bytes_unref(detach_upload(client));
    control_frame_free_message(client->request);
    g_free(client);
}

void server_send_reply(server_client_t *client, int code, const ntc_error_t *err,
                       const Ntc__Control__Reply *reply)
{
    Ntc__Control__Reply error_reply = NTC__CONTROL__REPLY__INIT;
    if (code != NTC_OK) {
        error_reply.code = code;
        error_reply.message = (char *)err->text;
        reply = &error_reply;
    }
    g_autoptr(GByteArray) frame = g_byte_array_new();
    ntc_error_t pack_err;
    int ret = control_frame_pack(&reply->base, frame, &pack_err);
    if (ret != NTC_OK) {
        server_send_result_code(client, ret, &pack_err);
        return;
    }
    bufferevent_write(client->stream, frame->data, frame->len);
    g_clear_pointer(&client->request, control_frame_free_message);
}

void server_send_result_code(server_client_t *client, int code, const ntc_error_t *err)
{
    server_send_reply(client, code, err, &(Ntc__Control__Reply)NTC__CONTROL__REPLY__INIT);
}

uid_t server_get_client_uid(const server_client_t *client)
{
    return client->peer.uid;
}

bool server_is_client_in_group(const server_client_t *client, gid_t group)
{
    int fd = bufferevent_getfd(client->stream);
    socklen_t size = 0;
    getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, &(gid_t){}, &size); /* Queries only the size. */
    g_autofree gid_t *groups = g_malloc(size);
    if (groups && getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0)
        for (size_t i = 0; i < size / sizeof(*groups); i++)
            if (groups[i] == group)
                return true;
    return client->peer.gid == group;
}

static int append_chunk(server_client_t *client, ProtobufCBinaryData data, size_t max_size, ntc_error_t *err)
{
    if (!client->upload) {
        if (client->server->upload_count == MAX_UPLOADS)
            return ntc_fail(err, NTC_EBUSY, "%d other imports are in progress; retry later", MAX_UPLOADS);
        client->server->upload_count++;
        client->upload = g_byte_array_new();
        client->upload_command = client->request->command_case;
    }
    if (client->upload_command != client->request->command_case)
        return ntc_fail(err, NTC_EINPUT, "an import of another type is incomplete on this connection");
    if (client->upload->len + data.len > max_size)
        return ntc_fail(err, NTC_ELIMIT, "the import exceeds the limit of %zu MiB", max_size >> 20);
    g_byte_array_append(client->upload, data.data, data.len);
    return NTC_OK;
}

GBytes *server_collect_upload(server_client_t *client, const Ntc__Control__Part *chunk, size_t max_size)
{
    ntc_error_t err;
    int ret = append_chunk(client, chunk->data, max_size, &err);
    if (ret == NTC_OK && chunk->last)
        return detach_upload(client);
    if (ret != NTC_OK)
        g_bytes_unref(detach_upload(client));
    server_send_result_code(client, ret, &err);
    return nullptr;
}

/* Leaves *out unchanged if the frame is incomplete. */
static int read_request(struct evbuffer *input, Ntc__Control__Request **out, ntc_error_t *err)
{
    const uint8_t *header = evbuffer_pullup(input, CONTROL_FRAME_HEADER_SIZE);
    if (!header)
        return NTC_OK;
    size_t size;
    int ret = control_frame_parse_header(header, &size, err);
    if (ret != NTC_OK)
        return ret;
    const uint8_t *frame = evbuffer_pullup(input, CONTROL_FRAME_HEADER_SIZE + size);
    if (!frame)
        return NTC_OK;
    ret = control_frame_unpack_request(frame + CONTROL_FRAME_HEADER_SIZE, size, out, err);
    evbuffer_drain(input, CONTROL_FRAME_HEADER_SIZE + size);
    return ret;
}

static void on_readable(struct bufferevent *stream, void *context)
{
    server_client_t *client = context;
    server_t *server = client->server;
    ntc_error_t err;
    int ret = read_request(bufferevent_get_input(stream), &client->request, &err);
    if (ret == NTC_OK && !client->request)
        return;

    /* Stop reading until the reply is sent, so that a client that does not read blocks only itself. */
    bufferevent_disable(stream, EV_READ);
    if (ret != NTC_OK) {
        client->closing = true;
        server_send_result_code(client, ret, &err);
        return;
    }
    g_queue_unlink(&server->clients, &client->link);
    g_queue_push_tail_link(&server->clients, &client->link);
    server->handler(server->context, client, client->request);
}

static void on_reply_sent(struct bufferevent *stream, void *context)
{
    server_client_t *client = context;
    if (client->closing) {
        free_client(client);
        return;
    }
    bufferevent_enable(stream, EV_READ);
    on_readable(stream, client);
}

/* Called on EOF, error or timeout. None can occur while a request is in progress, because the stream then
 * neither reads nor writes. */
static void on_disconnect(struct bufferevent *, short, void *context)
{
    free_client(context);
}

/* Above SERVER_MAX_CLIENTS, closes the least recently used client that has no request or upload in progress,
 * so that idle clients cannot block new ones. Returns false if there is none. */
static bool enforce_client_limit(server_t *server)
{
    if (server->clients.length <= SERVER_MAX_CLIENTS)
        return true;
    for (GList *link = server->clients.head; link != server->clients.tail; link = link->next) {
        server_client_t *client = link->data;
        if (!client->request && !client->upload) {
            free_client(client);
            return true;
        }
    }
    return false;
}

static void on_accept(struct evconnlistener *listener, int fd, struct sockaddr *, int, void *context)
{
    server_t *server = context;
    server->accept_failing = false;
    struct ucred peer;
    struct bufferevent *stream = nullptr;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) == 0)
        stream = bufferevent_socket_new(evconnlistener_get_base(listener), fd, 0);
    if (!stream) {
        close(fd);
        return;
    }

    server_client_t *client = g_new(server_client_t, 1);
    *client = (server_client_t){ .server = server, .link.data = client, .stream = stream, .peer = peer };
    g_queue_push_tail_link(&server->clients, &client->link);
    const struct timeval idle_timeout = { .tv_sec = IDLE_TIMEOUT_S };
    bufferevent_set_timeouts(stream, &idle_timeout, &idle_timeout);
    bufferevent_setcb(stream, on_readable, on_reply_sent, on_disconnect, client);
    bufferevent_enable(stream, EV_READ);
    if (!enforce_client_limit(server)) {
        server_send_result_code(
            client, NTC_EBUSY,
            &(ntc_error_t){
                "control socket: all client connections have a request in progress; retry later" });
        free_client(client);
    }
}

/* Suspends the listener for ACCEPT_RETRY_S; otherwise it would busy-loop when file descriptors are
 * exhausted. */
static void on_accept_error(struct evconnlistener *listener, void *context)
{
    server_t *server = context;
    if (!server->accept_failing)
        log_warning("socket %s: cannot accept (%s), retrying every second", server->path, g_strerror(errno));
    server->accept_failing = true;
    evconnlistener_disable(listener);
    evtimer_add(server->resume_timer, &(struct timeval){ .tv_sec = ACCEPT_RETRY_S });
}

static void on_resume(int, short, void *context)
{
    server_t *server = context;
    evconnlistener_enable(server->listener);
}

static int remove_stale_socket(const char *path, ntc_error_t *err)
{
    struct stat file_stat;
    if (lstat(path, &file_stat) != 0)
        return NTC_OK;
    if (!S_ISSOCK(file_stat.st_mode))
        return ntc_fail(err, NTC_EFAILED, "%s exists and is not a socket; choose another --socket", path);
    control_client_t *connection = nullptr;
    int ret = control_connect(path, &connection, err);
    control_close(connection);
    if (ret == NTC_OK)
        return ntc_fail(err, NTC_EBUSY, "another ntcd is listening on %s; stop it or choose another --socket",
                        path);
    if (ret != NTC_ENOTFOUND)
        return ret;
    return unlink(path) == 0 ? NTC_OK : ntc_fail_errno(err, "cannot remove the stale socket %s", path);
}

static int start_listening(server_t *server, struct event_base *base, ntc_error_t *err)
{
    struct sockaddr_un address;
    int ret = control_make_address(server->path, &address, err);
    if (ret == NTC_OK)
        ret = remove_stale_socket(server->path, err);
    if (ret != NTC_OK)
        return ret;

    g_autofree char *directory = g_path_get_dirname(server->path);
    if (g_mkdir_with_parents(directory, 0750) == 0)
        server->listener =
            evconnlistener_new_bind(base, on_accept, server, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC,
                                    SOMAXCONN, (struct sockaddr *)&address, sizeof(address));
    /* connect() requires write permission, which the daemon's umask denies to its group. */
    if (!server->listener || chmod(server->path, 0660) != 0)
        return ntc_fail(err, NTC_EFAILED, "cannot listen on %s: %s; choose another path with --socket",
                        server->path, g_strerror(errno));
    evconnlistener_set_error_cb(server->listener, on_accept_error);
    return NTC_OK;
}

int server_new(struct event_base *base, const char *path, server_handler_t *handler, void *context,
               server_t **out, ntc_error_t *err)
{
    server_t *server = g_new(server_t, 1);
    *server = (server_t){ .path = g_strdup(path), .handler = handler, .context = context };
    server->resume_timer = evtimer_new(base, on_resume, server);
    int ret = start_listening(server, base, err);
    if (ret == NTC_OK)
        *out = server;
    else
        server_free(server);
    return ret;
}

void server_stop_listening(server_t *server)
{
    if (!server->listener)
        return;
    unlink(server->path);
    evtimer_del(server->resume_timer);
    g_clear_pointer(&server->listener, evconnlistener_free);
}

void server_free(server_t *server)
{
    if (!server)
        return;
    server_stop_listening(server);
    while (server->clients.head)
        free_client(server->clients.head->data);
    event_free(server->resume_timer);
    g_free(server->path);
    g_free(server);
}
