#include "base/stop_signal.h"

#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"

static constexpr int64_t GRACE_PERIOD_NS = NS_PER_S;

enum {
    SILENCE_TIMEOUT_MS = 200
};

static _Atomic int64_t first_signal_ns; /* Monotonic time, or 0. */
static int wakeup_fd = -1;              /* Readable after a signal, whichever thread handled it. */

static bool is_grace_period_over(void)
{
    return first_signal_ns != 0 && clock_get_monotonic_ns() - first_signal_ns > GRACE_PERIOD_NS;
}

static void on_stop_signal(int signal_number)
{
    int saved_errno = errno;
    if ((signal_number == SIGINT || signal_number == SIGQUIT) && is_grace_period_over()) {
        signal(signal_number, SIG_DFL);
        raise(signal_number);
    }
    if (first_signal_ns == 0)
        first_signal_ns = clock_get_monotonic_ns();
    [[maybe_unused]] ssize_t written_size = write(wakeup_fd, &(uint64_t){ 1 }, sizeof(uint64_t));
    errno = saved_errno;
}

void stop_signal_install(void)
{
    wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    for (size_t i = 0; i < STOP_SIGNAL_COUNT; i++) {
        struct sigaction current;
        if (STOP_SIGNALS[i] != SIGHUP || sigaction(SIGHUP, nullptr, &current) != 0 ||
            current.sa_handler != SIG_IGN)
            sigaction(STOP_SIGNALS[i],
                      &(struct sigaction){ .sa_handler = on_stop_signal, .sa_flags = SA_RESTART }, nullptr);
    }
}

bool stop_signal_is_received(void)
{
    return first_signal_ns != 0;
}

bool stop_signal_wait_readable(int fd)
{
    struct pollfd fds[] = { { fd, POLLIN }, { wakeup_fd, POLLIN } };
    while (!stop_signal_is_received())
        if (poll(fds, 2, -1) > 0 ? fds[0].revents != 0 : errno != EINTR)
            return true;
    return !is_grace_period_over() && TEMP_FAILURE_RETRY(poll(fds, 1, SILENCE_TIMEOUT_MS)) > 0;
}
