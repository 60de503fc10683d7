/* ntc-train-mpi: trains on the ranks that mpirun or Slurm has started. Only rank 0 reads and writes files. */
#include <mpi.h>

#include "daemon/trainer/pool/mpi_pool.h"
#include "daemon/trainer/run.h"

static int train_on_ranks(int parsed, trainer_options_t *options, ntc_error_t *err)
{
    int threading, rank, status = NTC_EXIT_DONE;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pool_t pool = rank_pool_new();
    if (rank == 0) {
        options->workers = rank_pool_local_ranks(&pool);
        status = ntc_exit_status(
            parsed == NTC_OK ? run_trainer("ntc-train-mpi", options, &pool, err) : parsed, err);
    } else {
        rank_pool_serve(&pool);
    }
    rank_pool_free(&pool);
    MPI_Bcast(&status, 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Finalize();
    return status;
}

int main(int argc, char **argv)
{
    ntc_error_t err;
    trainer_options_t options;
    int parsed = trainer_options_parse(argc, argv, &options, &err), status;
    if (parsed == NTC_OK && (options.help || options.version))
        status = ntc_exit_status(run_trainer("ntc-train-mpi", &options, nullptr, &err), &err);
    else
        status = train_on_ranks(parsed, &options, &err);
    trainer_options_clear(&options);
    return status;
}
