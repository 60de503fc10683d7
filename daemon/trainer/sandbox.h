/* Limits the priority and privileges of training, so that it does not affect the daemon. */
#pragma once

#include "base/error.h"

/** Makes the kernel send SIGKILL to this process when its parent thread exits. */
void sandbox_set_parent_death_signal(void);

/** Sets the parent death signal. Also sets, for this process and its workers, the lowest CPU and I/O
 * priority, no capabilities, and the maximum oom_score_adj. Call before starting any thread. */
int sandbox_restrict_job(ntc_error_t *err);
