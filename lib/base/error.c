#include "base/error.h"

#include <glib.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"

void ntc_error_set(ntc_error_t *err, const char *format, ...)
{
    ntc_error_t fresh;
    va_list args;
    va_start(args, format);
    vsnprintf(fresh.text, sizeof(fresh.text), format, args);
    va_end(args);
    *err = fresh;
}

void ntc_error_set_errno(ntc_error_t *err, const char *format, ...)
{
    int cause = errno;
    va_list args;
    va_start(args, format);
    char *what = g_strdup_vprintf(format, args);
    va_end(args);
    ntc_error_set(err, "%s: %s", what, g_strerror(cause));
    g_free(what);
    errno = cause;
}

int ntc_exit_status(int code, const ntc_error_t *err)
{
    if (code >= NTC_OK)
        return NTC_EXIT_DONE;
    log_error("%s", err->text);
    return code == NTC_EUSAGE ? NTC_EXIT_USAGE : NTC_EXIT_FAILED;
}

int ntc_error_combine(int ret, ntc_error_t *err, int later_ret, const ntc_error_t *later_err)
{
    if (later_ret == NTC_OK)
        return ret;
    if (ret != NTC_OK)
        log_error("%s", err->text);
    *err = *later_err;
    return later_ret;
}
