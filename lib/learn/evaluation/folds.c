#include "learn/evaluation/folds.h"

#include "base/keyed_sort.h"
#include "base/rng.h"
#include "learn/data/samples_layout.h"

uint32_t *folds_assign_groups(const samples_t *samples, uint32_t fold_count, uint64_t seed)
{
    size_t group_count = samples->groups.names->len, class_row_counts[MODEL_MAX_CLASSES] = {};
    for (size_t r = 0; r < samples->row_count; r++)
        class_row_counts[samples_get_row(samples, r)->label]++;

    /* The sort key is the rarest class + 1, then a random number. */
    g_autofree sort_entry_t *groups = g_new0(sort_entry_t, group_count);
    for (size_t r = 0; r < samples->row_count; r++) {
        const sample_row_t *row = samples_get_row(samples, r);
        uint64_t *key = &groups[row->group].key;
        if (!*key || class_row_counts[row->label] < class_row_counts[*key - 1])
            *key = row->label + 1;
    }
    rng_t rng = rng_from_seed(seed, fold_count);
    for (uint32_t g = 0; g < group_count; g++)
        groups[g] = (sort_entry_t){ groups[g].key << 32 | (uint32_t)rng_next(&rng), g };
    sort_keyed_rows(groups, group_count);

    uint32_t *group_folds = g_new(uint32_t, group_count);
    for (size_t i = 0; i < group_count; i++)
        group_folds[groups[i].row] = i % fold_count;
    return group_folds;
}

samples_t *folds_new_view(const samples_t *samples, const uint32_t *group_folds, uint32_t fold)
{
    samples_t *view = g_memdup2(samples, sizeof(*samples));
    view->rows = g_array_copy(samples->rows);
    for (size_t r = 0; r < view->row_count; r++) {
        sample_row_t *row = &g_array_index(view->rows, sample_row_t, r);
        row->is_test = group_folds[row->group] == fold;
    }
    return view;
}

void folds_free_view(samples_t *view)
{
    g_array_unref(view->rows);
    g_free(view);
}
