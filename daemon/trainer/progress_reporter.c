#include "daemon/trainer/progress_reporter.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"

bool progress_reporter_update(void *context, const char *stage, uint64_t done, uint64_t total)
{
    progress_reporter_t *reporter = context;
    if (reporter->job_fd < 0) {
        /* Clear the bar at the end of a stage, because a warning may be printed next. */
        if (total > 0 && done >= total)
            progress_reporter_clear(reporter);
        else
            progress_show(&reporter->bar, stage, done, total);
        return true;
    }
    int64_t now = clock_get_monotonic_ns();
    if (stage == reporter->stage && now < reporter->next_report_ns)
        return true;
    reporter->stage = stage;
    reporter->next_report_ns = now + 100 * NS_PER_MS;
    return dprintf(reporter->job_fd, "progress %" PRIu64 " %" PRIu64 " %s\n", done, total, stage) > 0;
}

void progress_reporter_clear(progress_reporter_t *reporter)
{
    progress_clear(&reporter->bar);
}

static void send_line(const progress_reporter_t *reporter, const char *keyword, const char *message)
{
    g_autofree char *printable_message = text_escape_unprintable(message);
    if (reporter->job_fd >= 0)
        dprintf(reporter->job_fd, "%s %s\n", keyword, printable_message);
}

void progress_reporter_send_gate_result(const progress_reporter_t *reporter, bool passes_gate,
                                        const char *reason)
{
    send_line(reporter, passes_gate ? "better 1" : "better 0", reason);
}

void progress_reporter_send_error(const progress_reporter_t *reporter, const char *reason)
{
    send_line(reporter, "error", reason);
}
