/* bench_features CAPTURE: prints the CPU time per flow of several feature plans, at the default window. */
#include <glib.h>
#include <stdio.h>
#include <time.h>

#include "feature/feature.h"
#include "flow/capture_reader.h"

enum {
    MAX_FLOWS = 20000,
    ROUNDS = 9,
    MODEL_FEATURE_COUNT = 32
};

static void collect_flow(void *context, const flow_event_t *event)
{
    GArray *flows = context;
    if (flows->len == MAX_FLOWS)
        return;
    flow_t flow = *event->flow;
    flow.packet_summaries = g_memdup2(flow.packet_summaries, flow.summary_count * sizeof(packet_summary_t));
    g_array_append_val(flows, flow);
}

static void time_plan(const char *title, const GArray *flows, const int *indexes, size_t count)
{
    feature_plan_t *plan = feature_plan_new(indexes, count);
    double *values = g_new(double, count);
    clock_t min_elapsed = 0;
    for (int round = 0; round < ROUNDS; round++) {
        clock_t start = clock();
        for (guint i = 0; i < flows->len; i++)
            feature_plan_compute(plan, &g_array_index(flows, flow_t, i), values);
        clock_t elapsed = clock() - start;
        min_elapsed = round == 0 || elapsed < min_elapsed ? elapsed : min_elapsed;
    }
    printf("%5.0f ns  %zu features: %s\n", 1e9 * (double)min_elapsed / CLOCKS_PER_SEC / flows->len, count,
           title);
    g_free(values);
    feature_plan_free(plan);
}

/* Times `subset_size` features, evenly spaced among those with cost <= max_cost. A `subset_size` of 0
 * selects all of those. */
static void time_feature_subset(const char *title, const GArray *flows, unsigned max_cost, size_t subset_size)
{
    int *indexes = g_new0(int, feature_get_count());
    size_t count = 0;
    for (size_t i = 0; i < feature_get_count(); i++)
        if (feature_get_info(i)->cost <= max_cost)
            indexes[count++] = (int)i;
    for (size_t i = 0; i < subset_size; i++)
        indexes[i] = indexes[i * count / subset_size];
    time_plan(title, flows, indexes, subset_size ? subset_size : count);
    g_free(indexes);
}

int main(int argc, char **argv)
{
    ntc_error_t err;
    GArray *flows = g_array_new(FALSE, FALSE, sizeof(flow_t));
    capture_reader_t reader = { .paths = (const char *const *)argv + 1, .path_count = argc - 1 };
    meter_options_t options = { .settings = flow_settings_get_defaults(),
                                .window = flow_window_make(FLOW_WINDOW_DEFAULT),
                                .on_flow_event = collect_flow,
                                .context = flows };
    int ret = argc > 1 ? capture_reader_run(&reader, &options, &err)
                       : ntc_fail(&err, NTC_EUSAGE, "usage: bench_features CAPTURE...");
    if (ret == NTC_OK) {
        time_feature_subset("low cost", flows, 1, MODEL_FEATURE_COUNT);
        time_feature_subset("any cost", flows, 2, MODEL_FEATURE_COUNT);
        time_feature_subset("all", flows, 2, 0);
    }
    for (guint i = 0; i < flows->len; i++)
        g_free((void *)g_array_index(flows, flow_t, i).packet_summaries);
    g_array_unref(flows);
    return ntc_error_to_exit_status(ret, &err);
}
