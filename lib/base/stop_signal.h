/* Turns the signals that ask a process to stop into a flag, for a program that reads its input in a loop. */
#pragma once

#include <signal.h>

/** The signals that terminate a process by default and that come from outside it. */
constexpr int STOP_SIGNALS[] = {
    SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXCPU, SIGPWR, SIGALRM, SIGUSR1, SIGUSR2
};

enum {
    STOP_SIGNAL_COUNT = sizeof(STOP_SIGNALS) / sizeof(STOP_SIGNALS[0])
};

/** Catches STOP_SIGNALS, except an ignored SIGHUP (nohup). SIGINT or SIGQUIT terminates the process if it
 * comes more than a second after the first signal; timeout(1) sends its signal twice at once. */
void stop_signal_install(void);

/** Thread-safe. */
bool stop_signal_is_received(void);

/** Blocks until `fd` is readable or at its end. After a stop signal it waits only briefly, for the last
 * output of a writer that got the same signal, and then returns false. */
bool stop_signal_wait_readable(int fd);
