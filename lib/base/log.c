#include "base/log.h"

#include <errno.h>
#include <glib.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

void log_write_line(int priority, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *message = g_strdup_vprintf(format, args);
    va_end(args);

    char *line = text_escape_unprintable(message);
    if (g_log_writer_is_journald(STDERR_FILENO))
        fprintf(stderr, "<%d>%s\n", priority, line);
    else /* On a terminal, erase any progress bar first. */
        fprintf(stderr, "%s%s: %s%s\n", isatty(STDERR_FILENO) ? "\r\033[K" : "",
                program_invocation_short_name, priority == LOG_WARNING ? "warning: " : "", line);
    g_free(line);
    g_free(message);
}
