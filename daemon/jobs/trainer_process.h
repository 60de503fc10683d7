/* One ntc-train child process on the daemon's database, monitored from the event loop. It runs in its own
 * process group, all of which has been reaped when on_exit is called. */
#pragma once

#include <event2/event.h>

#include "model/model.h"

typedef struct trainer_process trainer_process_t;

typedef struct {
    char stage[64];
    uint64_t done, total;
    /* The fields below are final once the process has exited. */
    GBytes *model;                     /* The unvalidated model file, or nullptr on failure. */
    bool passes_gate;                  /* No worse than base_model on the same held-out flows. */
    char message[sizeof(ntc_error_t)]; /* The reason for passes_gate, or the error message. */
} trainer_process_state_t;

typedef struct {
    const char *db_path;
    const model_t *base_model;
    unsigned worker_count;          /* 0: ntc-train's default. */
    void (*on_exit)(void *context); /* Called once, from the event loop. */
    void *context;
    const char *forget; /* The argument of --forget, or "". */
} trainer_process_options_t;

int trainer_process_start(struct event_base *loop, const trainer_process_options_t *options,
                          trainer_process_t **out, ntc_error_t *err);
const trainer_process_state_t *trainer_process_get_state(const trainer_process_t *process);
/** Sends SIGKILL to the process group without blocking; on_exit is called as usual. */
void trainer_process_kill(trainer_process_t *process);
/** Kills the process if it is still running, without calling on_exit. Accepts nullptr. */
void trainer_process_free(trainer_process_t *process);
