#include "control/client.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Timeout for sends and for status replies, so that monitoring does not block on a hung daemon. */
enum {
    TIMEOUT_S = 10
};

struct control_client {
    int fd;
    GByteArray *buffer;
};

int control_make_address(const char *path, struct sockaddr_un *out, ntc_error_t *err)
{
    *out = (struct sockaddr_un){ .sun_family = AF_UNIX };
    if (!*path || g_strlcpy(out->sun_path, path, sizeof(out->sun_path)) >= sizeof(out->sun_path))
        return ntc_fail(err, NTC_EUSAGE, "socket '%s': the path must have 1 to %zu bytes", path,
                        sizeof(out->sun_path) - 1);
    return NTC_OK;
}

static void set_timeout(int fd, int option, time_t seconds)
{
    setsockopt(fd, SOL_SOCKET, option, &(struct timeval){ .tv_sec = seconds }, sizeof(struct timeval));
}

static int set_connect_error(const char *path, ntc_error_t *err)
{
    if (errno == ENOENT || errno == ECONNREFUSED)
        return ntc_fail(err, NTC_ENOTFOUND,
                        "no ntcd is listening on %s; start it (systemctl start ntcd), or specify its socket "
                        "with --socket",
                        path);
    if (errno == EACCES)
        return ntc_fail(err, -EACCES, "no permission to use %s; use sudo, or join the group ntcd", path);
    return ntc_fail_errno(err, "cannot connect to %s", path);
}

int control_connect(const char *path, control_client_t **out, ntc_error_t *err)
{
    struct sockaddr_un address;
    int ret = control_make_address(path, &address, err);
    if (ret != NTC_OK)
        return ret;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return ntc_fail_errno(err, "cannot create a socket");
    set_timeout(fd, SO_SNDTIMEO, TIMEOUT_S);
    if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) != 0) {
        ret = set_connect_error(path, err);
        close(fd);
        return ret;
    }
    *out = g_new(control_client_t, 1);
    **out = (control_client_t){ fd, g_byte_array_new() };
    return NTC_OK;
}

void control_close(control_client_t *client)
{
    if (!client)
        return;
    close(client->fd);
    g_byte_array_unref(client->buffer);
    g_free(client);
}

static int set_io_error(ssize_t result, ntc_error_t *err)
{
    if (result == 0 || errno == ECONNRESET || errno == EPIPE)
        return ntc_fail(err, -ECONNRESET, "ntcd closed the connection; see its log for the cause");
    if (errno == EAGAIN)
        return ntc_fail(err, -ETIMEDOUT, "ntcd did not reply within %d s", TIMEOUT_S);
    return ntc_fail_errno(err, "I/O error on the control socket");
}

static int send_buffer(control_client_t *client, ntc_error_t *err)
{
    const GByteArray *buffer = client->buffer;
    for (size_t offset = 0; offset < buffer->len;) {
        ssize_t sent =
            TEMP_FAILURE_RETRY(send(client->fd, buffer->data + offset, buffer->len - offset, MSG_NOSIGNAL));
        if (sent <= 0)
            return set_io_error(sent, err);
        offset += sent;
    }
    return NTC_OK;
}

static int receive_bytes(control_client_t *client, size_t size, ntc_error_t *err)
{
    g_byte_array_set_size(client->buffer, size);
    for (size_t offset = 0; offset < size;) {
        ssize_t received =
            TEMP_FAILURE_RETRY(recv(client->fd, client->buffer->data + offset, size - offset, 0));
        if (received <= 0)
            return set_io_error(received, err);
        offset += received;
    }
    return NTC_OK;
}

static int receive_reply(control_client_t *client, ProtobufCMessage **reply, ntc_error_t *err)
{
    size_t size = 0;
    int ret = receive_bytes(client, CONTROL_FRAME_HEADER_SIZE, err);
    if (ret == NTC_OK)
        ret = control_frame_parse_header(client->buffer->data, &size, err);
    if (ret == NTC_OK)
        ret = receive_bytes(client, size, err);
    if (ret == NTC_OK)
        ret = control_frame_unpack(&ntc__control__reply__descriptor, client->buffer->data, size, reply, err);
    return ret;
}

int control_send_request(control_client_t *client, const Ntc__Control__Request *request,
                         Ntc__Control__Reply **reply, ntc_error_t *err)
{
    /* Other commands have no timeout, because they may be queued behind a long import or prune. */
    bool is_status_request = request->command_case == NTC__CONTROL__REQUEST__COMMAND_STATUS;
    set_timeout(client->fd, SO_RCVTIMEO, is_status_request ? TIMEOUT_S : 0);

    g_byte_array_set_size(client->buffer, 0);
    int ret = control_frame_pack(&request->base, client->buffer, err);
    if (ret == NTC_OK)
        ret = send_buffer(client, err);
    /* The daemon sends an error reply before it closes a rejected connection, so a reply may be readable
     * after ECONNRESET. */
    if (ret != NTC_OK && ret != -ECONNRESET)
        return ret;

    ProtobufCMessage *message = nullptr;
    ret = receive_reply(client, &message, err);
    if (ret != NTC_OK)
        return ret;
    Ntc__Control__Reply *decoded_reply = (Ntc__Control__Reply *)message;
    if (decoded_reply->code != NTC_OK)
        ret = ntc_fail(err, decoded_reply->code < 0 ? decoded_reply->code : NTC_EFAILED, "%s",
                       decoded_reply->message);
    if (ret == NTC_OK && reply)
        *reply = decoded_reply;
    else
        control_frame_free_message(decoded_reply);
    return ret;
}

int control_upload(control_client_t *client, Ntc__Control__Request__CommandCase command, GBytes *data,
                   Ntc__Control__Reply **reply, ntc_error_t *err)
{
    Ntc__Control__Part chunk = NTC__CONTROL__PART__INIT;
    Ntc__Control__Request request = NTC__CONTROL__REQUEST__INIT;
    request.command_case = command;
    request.model_import = &chunk; /* model_import and label_import alias the same union member. */

    size_t remaining;
    uint8_t *next = (uint8_t *)g_bytes_get_data(data, &remaining);
    for (; remaining > CONTROL_FRAME_CHUNK_SIZE;
         next += CONTROL_FRAME_CHUNK_SIZE, remaining -= CONTROL_FRAME_CHUNK_SIZE) {
        chunk.data = (ProtobufCBinaryData){ CONTROL_FRAME_CHUNK_SIZE, next };
        int ret = control_send_request(client, &request, nullptr, err);
        if (ret != NTC_OK)
            return ret;
    }
    chunk.data = (ProtobufCBinaryData){ remaining, next };
    chunk.last = true;
    return control_send_request(client, &request, reply, err);
}

int control_wait_for_exit(control_client_t *client, ntc_error_t *err)
{
    int ret = receive_bytes(client, 1, err);
    if (ret == NTC_OK)
        return ntc_fail(err, NTC_EFAILED, "ntcd sent unexpected data after the stop reply");
    return ret == -ECONNRESET ? NTC_OK : ret;
}
