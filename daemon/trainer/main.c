/* ntc-train: trains with local worker processes. */
#include <signal.h>
#include <string.h>

#include "daemon/trainer/pool/process_pool.h"
#include "daemon/trainer/pool/worker.h"
#include "daemon/trainer/run.h"

int main(int argc, char **argv)
{
    ntc_error_t err;
    if (argc == 2 && strcmp(argv[1], WORKER_ARGUMENT) == 0)
        return ntc_error_to_exit_status(worker_serve_tasks(&err), &err);

    /* With an inherited SIG_IGN, waitpid could not return a worker's exit status. */
    signal(SIGCHLD, SIG_DFL);
    trainer_options_t options;
    int ret = trainer_options_parse(argc, argv, &options, &err);
    if (ret == NTC_OK) {
        worker_pool_t pool = process_pool_new(options.workers);
        ret = run_trainer("ntc-train", &options, &pool, &err);
        process_pool_free(&pool);
    }
    trainer_options_clear(&options);
    return ntc_error_to_exit_status(ret, &err);
}
