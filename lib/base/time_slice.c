#include "base/time_slice.h"

#include <linux/sched.h>
#include <linux/sched/types.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    LONG_SLICE_NS = 30'000'000
};

void time_slice_lengthen(void)
{
    struct sched_attr attributes = {};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) != 0 ||
        attributes.sched_policy != SCHED_NORMAL)
        return;
    attributes.sched_runtime = LONG_SLICE_NS;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}
