#include "export/collector_socket.h"

#include <netdb.h>
#include <poll.h>
#include <unistd.h>

#include "export/output.h"
#include "output/value.h"

enum {
    CONNECT_TIMEOUT_MS = 3000
};

static int report_error(const collector_socket_t *collector, int code, ntc_error_t *err)
{
    /* RestrictAddressFamilies= causes the first of these errors, and IPAddressDeny= the others. */
    bool may_be_sandboxed = code == EAFNOSUPPORT || code == EPERM || code == ETIMEDOUT;
    return ntc_fail(err, -code, "cannot send to %s: %s%s", collector->url, strerrordesc_np(code),
                    may_be_sandboxed
                        ? " (under systemd, the drop-in ipfix.conf must allow this collector; see "
                          "integration.md)"
                        : "");
}

static bool wait_for_events(int fd, short events, int timeout_ms)
{
    return poll(&(struct pollfd){ fd, events }, 1, timeout_ms) > 0;
}

/* Returns 0 or an errno value. */
static int connect_socket(collector_socket_t *collector, const struct addrinfo *address)
{
    int fd = socket(address->ai_family, address->ai_socktype | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    collector->fd = fd;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int)) != 0 ||
        (connect(fd, address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS))
        return errno;
    if (!wait_for_events(fd, POLLOUT, CONNECT_TIMEOUT_MS))
        return ETIMEDOUT;
    int code;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){ sizeof(code) }) == 0 ? code : errno;
}

int collector_socket_open(collector_socket_t *collector, ntc_error_t *err)
{
    const struct addrinfo hints = { .ai_socktype = collector->address.is_udp ? SOCK_DGRAM : SOCK_STREAM,
                                    .ai_flags = AI_NUMERICSERV };
    struct addrinfo *addresses;
    int code = getaddrinfo(collector->address.host, format_text("%u", collector->address.port).text, &hints,
                           &addresses);
    if (code != 0)
        return ntc_fail(err, NTC_ENOTFOUND, "cannot resolve %s: %s", collector->address.host,
                        gai_strerror(code));

    const struct addrinfo *address = addresses;
    for (unsigned i = 0; i < collector->attempt_count; i++)
        address = address->ai_next ?: addresses;
    collector->attempt_count = address->ai_next ? collector->attempt_count + 1 : 0;
    code = connect_socket(collector, address);
    freeaddrinfo(addresses);
    if (code == 0)
        return NTC_OK;
    collector_socket_close(collector);
    return report_error(collector, code, err);
}

void collector_socket_close(collector_socket_t *collector)
{
    if (collector->fd >= 0)
        close(collector->fd);
    collector->fd = -1;
}

int collector_socket_check(collector_socket_t *collector, int timeout_ms, ntc_error_t *err)
{
    if (!wait_for_events(collector->fd, POLLIN, timeout_ms))
        return NTC_OK;
    char discarded[4096]; /* IPFIX has no messages from the collector. */
    ssize_t size = recv(collector->fd, discarded, sizeof(discarded), 0);
    if (size == 0 && !collector->address.is_udp)
        return ntc_fail(err, -ECONNRESET, "%s closed the connection", collector->url);
    return size < 0 && errno != EAGAIN ? report_error(collector, errno, err) : NTC_OK;
}

int collector_socket_send(collector_socket_t *collector, const uint8_t *data, size_t size, size_t *offset,
                          ntc_error_t *err)
{
    while (*offset < size) {
        ssize_t sent_size = send(collector->fd, data + *offset, size - *offset, MSG_NOSIGNAL);
        if (sent_size >= 0)
            *offset += sent_size;
        else if (errno != EAGAIN)
            return report_error(collector, errno, err);
        else if (!wait_for_events(collector->fd, POLLOUT, EXPORT_POLL_TIMEOUT_MS))
            return ntc_fail(err, -EAGAIN, "%s accepts no data", collector->url);
    }
    return NTC_OK;
}
