/* Fuzzes the control socket of an in-process daemon that has a temporary state directory and no capture
 * interface. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "control/client.h"
#include "daemon/service.h"
#include "fuzz/fuzzer.h"
#include "support/check.h"

static void *directory;
static service_t service;

static void abort_unless(bool condition)
{
    if (!condition)
        abort();
}

static void stop_service(void)
{
    service_close(&service, &(ntc_error_t){ "" });
    teardown_temp_directory(&directory);
}

static void start_service(void)
{
    static char state_dir[PATH_MAX], socket_path[PATH_MAX];
    static const char *const overrides[] = { state_dir, socket_path };
    static const config_source_t source = { .overrides = overrides, .override_count = 2 };
    abort_unless(setup_temp_directory(&directory) == 0);
    snprintf(state_dir, sizeof(state_dir), "store.state_dir=%s", (char *)directory);
    snprintf(socket_path, sizeof(socket_path), "control.socket=%s/socket", (char *)directory);

    config_t config;
    ntc_error_t err;
    abort_unless(config_load(&source, &config, &err) == NTC_OK);
    abort_unless(service_open(&service, &source, &config, &err) == NTC_OK);
    signal(SIGINT, SIG_DFL); /* These signals must terminate the fuzzer, not just the event loop. */
    signal(SIGTERM, SIG_DFL);
    atexit(stop_service);
}

/* Each message is prefixed by one length byte, so that mutations rarely break the framing. A length of 255
 * sends the remaining input unframed. */
static GByteArray *encode_frames(const uint8_t *data, size_t size)
{
    GByteArray *stream = g_byte_array_new();
    for (size_t offset = 0, length; offset < size; offset += 1 + length) {
        bool raw = data[offset] == UINT8_MAX;
        length = MIN(raw ? size : data[offset], size - offset - 1);
        if (!raw)
            g_byte_array_append(stream, (const uint8_t *)&(uint32_t){ htonl(length) },
                                CONTROL_FRAME_HEADER_SIZE);
        g_byte_array_append(stream, data + offset + 1, length);
    }
    return stream;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!directory)
        start_service();
    struct sockaddr_un address;
    abort_unless(control_make_address(service.config.socket, &address, &(ntc_error_t){ "" }) == NTC_OK);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    abort_unless(fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0);
    g_autoptr(GByteArray) stream = encode_frames(data, size);
    send(fd, stream->data, stream->len, 0);
    shutdown(fd, SHUT_WR);

    /* The daemon closes the connection after its last reply. A request without a reply causes a fuzzer
     * timeout. */
    for (char reply[4096];;) {
        ssize_t received = recv(fd, reply, sizeof(reply), 0);
        if (received < 0 && errno == EAGAIN)
            event_base_loop(service.base, EVLOOP_ONCE);
        else if (received <= 0)
            break;
    }
    close(fd);
    return 0;
}
