#include "base/pages.h"

#include <glib.h>
#include <sys/mman.h>

enum {
    HUGE_PAGE_SIZE = 2 << 20
};

void *pages_try_allocate(size_t size)
{
    char *pages =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        return nullptr;
    if (size > HUGE_PAGE_SIZE) /* Except the first page, so that a small capture does not zero a huge page. */
        madvise(pages + HUGE_PAGE_SIZE, size - HUGE_PAGE_SIZE, MADV_HUGEPAGE);
    return pages;
}

void *pages_allocate(size_t size)
{
    void *pages = pages_try_allocate(size);
    if (!pages)
        g_log("GLib", G_LOG_LEVEL_ERROR, "failed to allocate %zu bytes", size);
    return pages;
}

void pages_free(void *pages, size_t size)
{
    if (pages)
        munmap(pages, size);
}
