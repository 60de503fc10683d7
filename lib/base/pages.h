/* Memory for large tables, directly from the kernel. It is zeroed and page-aligned, and only the pages that
 * are touched take physical memory. */
#pragma once

#include <stddef.h>

/** Returns nullptr, with errno set, if the address space cannot be reserved. */
void *pages_try_allocate(size_t size);
/** Terminates the program on failure, as g_malloc does. */
void *pages_allocate(size_t size);
/** `size` is that of the allocation. Accepts nullptr. */
void pages_free(void *pages, size_t size);
