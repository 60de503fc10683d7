#include "learn/data/flow_samples.h"

#include "model/classifier.h"

int flow_samples_init(flow_samples_t *flow_samples, ntc_error_t *err)
{
    g_autofree int *indexes = g_new(int, feature_get_count());
    g_autofree feature_info_t *columns = g_new(feature_info_t, feature_get_count());
    size_t count = 0;
    for (size_t i = 0; i < feature_get_count(); i++) {
        if (feature_get_info(i)->flags & FEATURE_EXPORT_ONLY)
            continue;
        indexes[count] = (int)i;
        columns[count++] = *feature_get_info(i);
    }
    *flow_samples = (flow_samples_t){ .plan = feature_plan_new(indexes, count), .values = g_new(double, count) };
    return samples_new(columns, count, &flow_samples->samples, err);
}

void flow_samples_clear(flow_samples_t *flow_samples)
{
    samples_free(flow_samples->samples);
    feature_plan_free(flow_samples->plan);
    g_free(flow_samples->values);
    *flow_samples = (flow_samples_t){};
}

int flow_samples_add(flow_samples_t *flow_samples, const flow_t *flow, const sample_t *sample,
                     ntc_error_t *err)
{
    char group[FLOW_GROUP_SIZE];
    sample_t completed_sample = *sample;
    completed_sample.kind = flow_get_kind(flow);
    if (!completed_sample.group)
        completed_sample.group = flow_format_group(flow, group);
    feature_plan_compute(flow_samples->plan, flow, flow_samples->values);
    return samples_add(flow_samples->samples, flow_samples->values, &completed_sample, err);
}
