#include "base/progress.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

static const char full_bar[] = "##############################";
enum {
    BAR_WIDTH = sizeof(full_bar) - 1
};

void progress_show(progress_t *bar, const char *stage, uint64_t completed, uint64_t total)
{
    int64_t now_ns = clock_get_monotonic_ns();
    if (now_ns < bar->next_redraw_ns)
        return;
    bar->is_visible = isatty(STDERR_FILENO);
    bar->next_redraw_ns = bar->is_visible ? now_ns + 100 * NS_PER_MS : INT64_MAX;
    if (!bar->is_visible)
        return;

    char *name = text_escape_unprintable(stage);
    if (total > 0) {
        double fraction = MIN((double)completed / (double)total, 1);
        fprintf(stderr, "\r\033[K[%-*.*s] %3.0f%% %.40s", BAR_WIDTH, (int)(fraction * BAR_WIDTH), full_bar,
                100 * fraction, name);
    } else {
        fprintf(stderr, "\r\033[K%.55s: %" PRIu64, name, completed);
    }
    g_free(name);
}

void progress_clear(progress_t *bar)
{
    if (bar->is_visible)
        fputs("\r\033[K", stderr);
    *bar = (progress_t){};
}
