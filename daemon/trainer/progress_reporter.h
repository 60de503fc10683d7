/* Reports training progress: as a progress bar on a terminal, or to the daemon as lines on --job-fd:
 * "progress DONE TOTAL STAGE", "better 1|0 MESSAGE" and "error MESSAGE". */
#pragma once

#include "base/progress.h"

typedef struct {
    int job_fd; /* -1 unless started by the daemon. */
    progress_t bar;
    const char *stage;
    int64_t next_report_ns;
} progress_reporter_t;

/** The training progress callback; `context` is a progress_reporter_t. Returns false if the write to job_fd
 * fails. */
bool progress_reporter_update(void *context, const char *stage, uint64_t done, uint64_t total);
/** Erases the progress bar. Call before printing other output. */
void progress_reporter_clear(progress_reporter_t *reporter);
void progress_reporter_send_gate_result(const progress_reporter_t *reporter, bool passes_gate,
                                        const char *reason);
void progress_reporter_send_error(const progress_reporter_t *reporter, const char *reason);
