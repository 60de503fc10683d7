/* Thread-safe logging to standard error, one line per call, with control characters escaped. Under systemd
 * each line is prefixed with its syslog priority for the journal. */
#pragma once

#include <syslog.h>

[[gnu::format(printf, 2, 3)]] void log_write_line(int priority, const char *format, ...);

#define log_error(...) log_write_line(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_write_line(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_write_line(LOG_INFO, __VA_ARGS__)
