/* The error convention: 0 is success, a negative code is failure, and an ntc_error_t holds the message for
 * the user. Library code returns errors; the caller that has the context logs them, once. */
#pragma once

#include <errno.h>

/** Any negated errno value is also a valid error code. */
enum {
    NTC_OK = 0,
    NTC_ENOMEM = -ENOMEM,
    NTC_EINPUT = -1000, /* Malformed, corrupt or unsupported input. */
    NTC_EUSAGE,         /* An invalid option, argument or setting. */
    NTC_ELIMIT,         /* A documented limit was exceeded. */
    NTC_ENOTFOUND,
    NTC_EBUSY,
    NTC_EFAILED,
};

enum {
    NTC_EXIT_SUCCESS,
    NTC_EXIT_FAILURE,
    NTC_EXIT_USAGE
};

typedef struct {
    char text[1024];
} ntc_error_t;

/** Formats the message into err->text. The arguments may point into err->text, to prepend context. */
[[gnu::format(printf, 2, 3)]] void ntc_error_set(ntc_error_t *err, const char *format, ...);

/** Like ntc_error_set, and appends ": " and strerror(errno). Preserves errno. */
[[gnu::format(printf, 2, 3)]] void ntc_error_set_errno(ntc_error_t *err, const char *format, ...);

static inline int ntc_errno_to_code(void)
{
    int code = -errno;
    return code < 0 ? code : NTC_EFAILED;
}

/* Usage: `return ntc_fail(err, NTC_EINPUT, "%s: ...", path);`. These are macros so that static analysers see
 * the returned code. */
#define ntc_fail(err, code, ...) (ntc_error_set(err, __VA_ARGS__), (code))
#define ntc_fail_errno(err, ...) (ntc_error_set_errno(err, __VA_ARGS__), ntc_errno_to_code())

/** For the end of main(): logs `err` if `code` is negative, and returns the process exit status. */
int ntc_error_to_exit_status(int code, const ntc_error_t *err);

/** Combines two results. If later_ret is an error, logs err (if ret is one too), replaces it with later_err
 * and returns later_ret. Otherwise returns ret. */
int ntc_error_combine(int ret, ntc_error_t *err, int later_ret, const ntc_error_t *later_err);
