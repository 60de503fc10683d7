/* A pool of local worker processes. They map the dataset from a sealed memfd, run one task at a time, and
 * are killed when the thread that uses the pool exits. If a worker dies, the run fails. The pool can be
 * reused for consecutive training runs. */
#pragma once

#include "learn/pool.h"

worker_pool_t process_pool_new(unsigned worker_count);
/** Kills the workers and blocks until they have been reaped. */
void process_pool_free(worker_pool_t *pool);
