/* A worker pool that runs every task in the calling thread, for one call of learn_train_model. */
#pragma once

#include "learn/pool.h"

worker_pool_t local_pool_new(void);
void local_pool_free(worker_pool_t *pool);
