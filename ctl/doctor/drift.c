#include "ctl/doctor/drift.h"

#include <math.h>
#include <stdlib.h>

#include "model/classifier.h"
#include "store/read/sampling.h"

enum {
    HISTORY_FLOWS = 6000,
    RECENT_FLOWS = 1000,
    WINDOW_FLOWS = 100,
    MAX_WINDOWS = 12
};
static constexpr int64_t RECENT_NS = 3600 * NS_PER_S;
/* A statistic must exceed its maximum over the baseline windows by this margin, plus sampling error. */
static constexpr double DRIFT_MARGIN = 0.1;

/* One row per flow: the model's inputs, then 1 if the predicted class is UNKNOWN, else 0. */
typedef struct {
    feature_plan_t *plan;
    size_t column_count;
    GArray *values, *ids;
    int64_t earliest_ns, latest_ns;
} drift_sample_t;

typedef struct {
    const drift_sample_t *sample;
    size_t first_row, count;
} sample_window_t;

static int add_flow(const flow_record_t *row, void *arg, ntc_error_t *)
{
    drift_sample_t *sample = arg;
    size_t start = sample->values->len;
    double *values =
        &g_array_index(g_array_set_size(sample->values, start + sample->column_count), double, start);
    feature_plan_compute(sample->plan, &row->flow, values);
    values[sample->column_count - 1] = strcmp(row->model_class, CLASS_UNKNOWN) == 0;
    g_array_append_val(sample->ids, row->id);
    sample->earliest_ns = MIN(sample->earliest_ns, row->flow.last_ns);
    sample->latest_ns = MAX(sample->latest_ns, row->flow.last_ns);
    return NTC_OK;
}

static int sample_flows(command_context_t *context, const flow_filter_t *filter, size_t limit,
                        drift_sample_t *sample, sample_window_t *out)
{
    size_t first_row = sample->ids->len;
    int ret = db_sample_flows(context->db, filter, limit, add_flow, sample, context->err);
    *out = (sample_window_t){ sample, first_row, sample->ids->len - first_row };
    return ret;
}

static double get_value(sample_window_t window, size_t row, size_t column)
{
    return g_array_index(window.sample->values, double,
                         (window.first_row + row) * window.sample->column_count + column);
}

static double compute_unknown_fraction(sample_window_t window)
{
    double unknown_count = 0;
    for (size_t row = 0; row < window.count; row++)
        unknown_count += get_value(window, row, window.sample->column_count - 1);
    return divide_or_zero(unknown_count, (double)window.count);
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double *copy_sorted_column(sample_window_t window, size_t column)
{
    double *values = g_new(double, window.count);
    for (size_t row = 0; row < window.count; row++)
        values[row] = get_value(window, row, column);
    qsort(values, window.count, sizeof(*values), compare_doubles);
    return values;
}

/* Returns the Kolmogorov-Smirnov distance, the maximum difference of the empirical CDFs, between `baseline`
 * (sorted) and `column` of `window`. */
static double compute_ks_distance(const double *baseline, size_t baseline_count, sample_window_t window,
                                  size_t column)
{
    g_autofree double *window_values = copy_sorted_column(window, column);
    double max_distance = 0;
    for (size_t i = 0, j = 0; i < baseline_count && j < window.count;) {
        double next_value = MIN(baseline[i], window_values[j]);
        while (i < baseline_count && baseline[i] <= next_value)
            i++;
        while (j < window.count && window_values[j] <= next_value)
            j++;
        max_distance =
            MAX(max_distance, fabs((double)i / (double)baseline_count - (double)j / (double)window.count));
    }
    return max_distance;
}

static size_t count_windows(sample_window_t baseline)
{
    return CLAMP(baseline.count / WINDOW_FLOWS, 1, MAX_WINDOWS);
}

static sample_window_t get_window(sample_window_t baseline, size_t n)
{
    size_t size = baseline.count / count_windows(baseline);
    return (sample_window_t){ baseline.sample, baseline.first_row + n * size, size };
}

static void compare_to_baseline(const model_t *model, sample_window_t baseline, sample_window_t recent,
                                drift_t *drift)
{
    /* The two-sample Kolmogorov-Smirnov critical value at significance level 0.01. */
    double critical_value = 1.63 * sqrt(1 / (double)baseline.count + 1 / (double)recent.count);
    double max_unknown_fraction = 0, max_excess = 0;
    for (size_t n = 0; n < count_windows(baseline); n++)
        max_unknown_fraction = fmax(max_unknown_fraction, compute_unknown_fraction(get_window(baseline, n)));
    *drift = (drift_t){ .is_measured = true,
                        .baseline_unknown_fraction = compute_unknown_fraction(baseline),
                        .recent_unknown_fraction = compute_unknown_fraction(recent),
                        .input_count = model_get_feature_count(model) };
    drift->has_unknown_drift =
        drift->recent_unknown_fraction > max_unknown_fraction + DRIFT_MARGIN + critical_value / 2;
    for (size_t column = 0; column < drift->input_count; column++) {
        g_autofree double *sorted = copy_sorted_column(baseline, column);
        double max_baseline_distance = 0,
               recent_distance = compute_ks_distance(sorted, baseline.count, recent, column);
        for (size_t n = 0; n < count_windows(baseline); n++)
            max_baseline_distance =
                fmax(max_baseline_distance,
                     compute_ks_distance(sorted, baseline.count, get_window(baseline, n), column));
        double excess = recent_distance - (max_baseline_distance + DRIFT_MARGIN + critical_value);
        drift->drifted_input_count += excess > 0;
        if (excess > max_excess)
            g_strlcpy(drift->max_drift_input, model_get_feature_name(model, column),
                      sizeof(drift->max_drift_input));
        max_excess = fmax(max_excess, excess);
    }
    drift->has_input_drift =
        drift->drifted_input_count > 0 && drift->drifted_input_count * 5 >= drift->input_count;
}

/* The recent window is the last hour within the newest quarter of the flows, or that entire quarter if the
 * hour has fewer than WINDOW_FLOWS flows. */
static int sample_and_compare(command_context_t *context, const model_t *model, int64_t newest_ns,
                              drift_sample_t *sample, drift_t *drift)
{
    flow_filter_t filter = { .model_id = model_get_id(model) };
    sample_window_t history, recent;
    int ret = sample_flows(context, &filter, HISTORY_FLOWS, sample, &history);
    if (ret != NTC_OK || history.count < DRIFT_MIN_FLOWS ||
        sample->latest_ns - RECENT_NS < sample->earliest_ns)
        return ret;
    sample_window_t newest_quarter = { sample, history.count - history.count / 4, history.count / 4 };
    filter.after_id = g_array_index(sample->ids, int64_t, newest_quarter.first_row - 1);
    filter.has_since = true;
    filter.since_ns = newest_ns - RECENT_NS;
    ret = sample_flows(context, &filter, RECENT_FLOWS, sample, &recent);
    if (ret == NTC_OK)
        compare_to_baseline(model, (sample_window_t){ sample, 0, history.count / 2 },
                            recent.count < WINDOW_FLOWS ? newest_quarter : recent, drift);
    return ret;
}

typedef struct {
    char *model_id;
    int64_t last_ns;
} newest_flow_t;

static int record_newest_flow(const flow_record_t *row, void *arg, ntc_error_t *)
{
    *(newest_flow_t *)arg = (newest_flow_t){ g_strdup(row->model_id), row->flow.last_ns };
    return NTC_OK;
}

int drift_measure(command_context_t *context, drift_t *out)
{
    *out = (drift_t){};
    newest_flow_t newest = {};
    int ret = db_iterate_flows(context->db, &(flow_query_t){ .tail_count = 1 }, record_newest_flow, &newest,
                               context->err);
    g_autofree char *id = newest.model_id;
    g_autoptr(model_t) model = nullptr;
    if (ret != NTC_OK || !id)
        return ret;
    ret = context_load_model(context, id, &model);
    if (ret == NTC_OK)
        ret = classifier_check_model(model, context->err);
    if (ret != NTC_OK)
        return ret == NTC_ENOTFOUND ? NTC_OK : ret;
    size_t input_count = model_get_feature_count(model);
    int *indexes = g_new(int, input_count);
    for (size_t i = 0; i < input_count; i++)
        indexes[i] = feature_find(model_get_feature_name(model, i));
    g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(double));
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(int64_t));
    drift_sample_t sample = {
        feature_plan_new(indexes, input_count), input_count + 1, values, ids, INT64_MAX, 0
    };
    ret = sample_and_compare(context, model, newest.last_ns, &sample, out);
    feature_plan_free(sample.plan);
    g_free(indexes);
    return ret;
}
