/* A pool of MPI ranks. Rank 0 coordinates training and also runs tasks; the other ranks only run tasks. The
 * ranks of one node share one copy of the dataset. An MPI error or the death of a rank aborts the job (the
 * MPI default). */
#pragma once

#include "learn/pool.h"

/** Collective: every rank calls this, and later mpi_pool_free. */
worker_pool_t mpi_pool_new(void);
/** On rank 0, also makes the other ranks return from mpi_pool_serve_tasks. */
void mpi_pool_free(worker_pool_t *pool);

/** Runs tasks on a rank other than 0. Errors are reported by rank 0. */
void mpi_pool_serve_tasks(const worker_pool_t *pool);

/** Returns the number of ranks on this node. Until the dataset is sealed, the other ranks on rank 0's node
 * sleep, so rank 0 may run this many threads on their CPUs. */
unsigned mpi_pool_get_local_rank_count(const worker_pool_t *pool);
