#include "feature/feature.h"

#include <glib.h>

#include "feature/context.h"
#include "feature/moore/moore.h"
#include "feature/payload_features.h"

static const feature_set_t *const tables[] = { &moore_features, &first_packets_features, &payload_features };

/* A feature_definition_t without its metadata, so that a plan fits in a few cache lines. */
typedef struct {
    feature_fn *compute;
    unsigned side, arg;
} plan_step_t;

struct feature_plan {
    feature_context_t context;
    size_t count;
    plan_step_t steps[];
};

size_t feature_get_count(void)
{
    size_t count = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        count += tables[i]->count;
    return count;
}

static const feature_definition_t *get_definition(size_t index)
{
    size_t table = 0;
    while (table + 1 < G_N_ELEMENTS(tables) && index >= tables[table]->count)
        index -= tables[table++]->count;
    return &tables[table]->definitions[index];
}

const feature_info_t *feature_get_info(size_t index)
{
    return &get_definition(index)->info;
}

int feature_find(const char *name)
{
    for (size_t i = 0, count = feature_get_count(); i < count; i++)
        if (strcmp(feature_get_info(i)->name, name) == 0)
            return (int)i;
    return -1;
}

feature_plan_t *feature_plan_new(const int *indexes, size_t count)
{
    feature_plan_t *plan = g_malloc0(sizeof(*plan) + count * sizeof(plan_step_t));
    plan->count = count;
    for (size_t i = 0; i < count; i++) {
        const feature_definition_t *definition = get_definition(indexes[i]);
        plan->steps[i] = (plan_step_t){ definition->compute, definition->side, definition->arg };
    }
    return plan;
}

feature_plan_t *feature_plan_new_all(void)
{
    size_t count = feature_get_count();
    int *indexes = g_new(int, count);
    for (size_t i = 0; i < count; i++)
        indexes[i] = (int)i;
    feature_plan_t *plan = feature_plan_new(indexes, count);
    g_free(indexes);
    return plan;
}

void feature_plan_free(feature_plan_t *plan)
{
    if (plan)
        feature_context_clear(&plan->context);
    g_free(plan);
}

void feature_plan_compute(feature_plan_t *plan, const flow_t *flow, double *values)
{
    plan->context.flow = flow;
    plan->context.cached_mask = 0;
    for (size_t i = 0; i < plan->count; i++) {
        const plan_step_t *step = &plan->steps[i];
        values[i] = step->compute(&plan->context, step->side, step->arg);
    }
}
