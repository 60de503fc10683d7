#include "daemon/trainer/sandbox.h"

#include <linux/ioprio.h>
#include <signal.h>
#include <stdio.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

void sandbox_set_parent_death_signal(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* Errors are ignored: an outer sandbox may deny these calls, and training is correct without them. */
static void lower_priority(void)
{
    setpriority(PRIO_PROCESS, 0, PRIO_MAX - 1);
    syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, IOPRIO_BE_NR - 1));
    FILE *oom_score_file = fopen("/proc/self/oom_score_adj", "we");
    if (oom_score_file) {
        fputs("1000", oom_score_file);
        fclose(oom_score_file);
    }
}

int sandbox_restrict_job(ntc_error_t *err)
{
    lower_priority();
    /* Without no_new_privs, a worker running as root would regain all capabilities on exec. */
    cap_t empty_capabilities = cap_init();
    int ret = NTC_OK;
    if (!empty_capabilities || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        cap_set_proc(empty_capabilities) != 0)
        ret = ntc_fail_errno(err, "cannot drop capabilities");
    cap_free(empty_capabilities);
    sandbox_set_parent_death_signal();
    return ret;
}
