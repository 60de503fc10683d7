/* Clear errors under a limit on the address space (ulimit -v) or on the data segment (ulimit -d). */
#pragma once

#include <stddef.h>

#include "base/error.h"

/** Makes a failed GLib allocation exit with status 1 and a message, instead of aborting. Call it before
 * starting threads. */
void memory_limit_install_handler(void);

/** Fails with a message that names the limit and `purpose`, unless `size` bytes and a reserve are still
 * available. Without a limit it makes no allocation. */
int memory_limit_check(size_t size, const char *purpose, ntc_error_t *err);
