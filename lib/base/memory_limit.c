#include "base/memory_limit.h"

#include <errno.h>
#include <glib.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    RESERVE_BYTES = 32 << 20 /* For storing the open flows. */
};

typedef struct {
    const char *option; /* Of ulimit; nullptr if there is no limit. */
    unsigned long long kibibytes;
} memory_limit_t;

static memory_limit_t limit;

[[gnu::constructor]] static void read_limit(void)
{
    struct rlimit address_space = { RLIM_INFINITY }, data = { RLIM_INFINITY };
    getrlimit(RLIMIT_AS, &address_space);
    getrlimit(RLIMIT_DATA, &data);
    rlim_t size = MIN(address_space.rlim_cur, data.rlim_cur);
    limit = (memory_limit_t){ size == RLIM_INFINITY   ? nullptr
                              : size == data.rlim_cur ? "-d"
                                                      : "-v",
                              size / 1024 };
}

static void on_glib_error(const char *domain, GLogLevelFlags level, const char *message, void *)
{
    if (!strstr(message, "failed to allocate")) {
        g_log_default_handler(domain, level, message, nullptr);
        return;
    }
    fprintf(stderr, "%s: out of memory under the limit of ulimit %s %llu\n", program_invocation_short_name,
            limit.option, limit.kibibytes);
    _exit(EXIT_FAILURE);
}

void memory_limit_install_handler(void)
{
    if (!limit.option)
        return;
    mallopt(M_ARENA_MAX, 1); /* Each further arena reserves 64 MiB of address space. */
    g_log_set_handler("GLib", G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL, on_glib_error, nullptr);
}

int memory_limit_check(size_t size, const char *purpose, ntc_error_t *err)
{
    if (!limit.option)
        return NTC_OK;
    size += RESERVE_BYTES;
    void *probe =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (probe == MAP_FAILED)
        return ntc_fail(err, NTC_ELIMIT, "the memory limit (ulimit %s %llu) leaves less than %zu MiB for %s",
                        limit.option, limit.kibibytes, size >> 20, purpose);
    munmap(probe, size);
    return NTC_OK;
}
