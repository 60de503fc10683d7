#include "learn/data/subclasses.h"

#include "learn/data/samples_layout.h"

typedef struct {
    uint64_t key;            /* First, for g_int64_hash. */
    const char *application; /* nullptr: no finer label than the class. */
    size_t train_row_count;
    uint8_t label, subclass;
} label_pair_t;

static label_pair_t *intern_pair(GHashTable *pairs, const samples_t *samples, uint8_t label,
                                 uint32_t application_id)
{
    uint64_t key = (uint64_t)application_id << 8 | label;
    label_pair_t *pair = g_hash_table_lookup(pairs, &key);
    if (!pair) {
        pair = g_new(label_pair_t, 1);
        *pair = (label_pair_t){ .key = key,
                                .application = samples->applications.names->pdata[application_id],
                                .train_row_count = 0,
                                .label = label,
                                .subclass = SUBCLASS_UNTRAINED };
        g_hash_table_add(pairs, pair);
    }
    return pair;
}

static int compare_by_name(gconstpointer left, gconstpointer right)
{
    const label_pair_t *a = *(label_pair_t *const *)left, *b = *(label_pair_t *const *)right;
    return a->label != b->label ? a->label - b->label : g_strcmp0(a->application, b->application);
}

/* Pairs without an application come first, then the others by descending row count. */
static int compare_by_priority(gconstpointer left, gconstpointer right)
{
    const label_pair_t *a = *(label_pair_t *const *)left, *b = *(label_pair_t *const *)right;
    if (!a->application != !b->application)
        return a->application ? 1 : -1;
    if (a->train_row_count != b->train_row_count)
        return a->train_row_count < b->train_row_count ? 1 : -1;
    return compare_by_name(left, right);
}

/* Returns the pairs that become subclasses, sorted by name. */
static GPtrArray *select_pairs(GHashTable *pairs, const samples_t *samples, size_t class_count)
{
    GPtrArray *selected = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, pairs);
    for (gpointer pair; g_hash_table_iter_next(&iterator, &pair, nullptr);)
        if (((label_pair_t *)pair)->train_row_count > 0)
            g_ptr_array_add(selected, pair);
    if (selected->len > MODEL_MAX_CLASSES) {
        for (size_t c = 0; c < class_count; c++) {
            label_pair_t *pair = intern_pair(pairs, samples, c, 0);
            if (pair->train_row_count == 0)
                g_ptr_array_add(selected, pair);
        }
        g_ptr_array_sort(selected, compare_by_priority);
        g_ptr_array_set_size(selected, MODEL_MAX_CLASSES);
    }
    g_ptr_array_sort(selected, compare_by_name);
    return selected;
}

static label_pair_t *find_row_pair(GHashTable *pairs, const samples_t *samples,
                                   const learn_options_t *options, const dataset_row_t *rows, size_t row)
{
    uint32_t application_id = samples_get_row(samples, row)->application;
    return intern_pair(pairs, samples, rows[row].label,
                       options->hyperparameters.learn_applications ? application_id : 0);
}

void subclasses_assign(data_split_t *data_split, const samples_t *samples, const learn_options_t *options,
                       dataset_row_t *rows)
{
    g_autoptr(GHashTable) pairs = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, nullptr);
    for (size_t r = 0; r < samples->row_count; r++)
        find_row_pair(pairs, samples, options, rows, r)->train_row_count +=
            options->refit || rows[r].partition != PARTITION_TEST;

    g_autoptr(GPtrArray) selected = select_pairs(pairs, samples, data_split->class_count);
    for (size_t s = 0; s < selected->len; s++) {
        label_pair_t *pair = selected->pdata[s];
        pair->subclass = s;
        data_split->application_names[s] = pair->application;
        hierarchy_append_subclass(&data_split->hierarchy, pair->label);
    }
    for (size_t r = 0; r < samples->row_count; r++) {
        const label_pair_t *pair = find_row_pair(pairs, samples, options, rows, r);
        if (pair->subclass == SUBCLASS_UNTRAINED && pair->train_row_count > 0)
            pair = intern_pair(pairs, samples, pair->label, 0);
        rows[r].subclass = pair->subclass;
    }
}
