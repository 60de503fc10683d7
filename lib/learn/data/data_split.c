#include "learn/data/data_split.h"

#include <math.h>

#include "base/keyed_sort.h"
#include "learn/data/samples_layout.h"
#include "learn/data/subclasses.h"

enum {
    HOLDOUT_INTERVAL = 5,
    HOLDOUT_OFFSET = 2, /* A class keeps two training groups before one is held out. */
    MIN_GROUPS_PER_CLASS = 3,
    SAMPLING_GROUPS_PER_RARE_CLASS = 8,
};

typedef struct {
    const samples_t *samples;
    size_t count;
    sort_entry_t *by_group; /* All rows, sorted by group and then by label id in `samples`. */
} grouped_rows_t;

static uint32_t get_key_group(const sort_entry_t *entry)
{
    return entry->key >> 8;
}

static grouped_rows_t group_rows(const samples_t *samples)
{
    grouped_rows_t grouped = { samples, samples->row_count, g_new(sort_entry_t, samples->row_count) };
    for (uint32_t r = 0; r < grouped.count; r++) {
        const sample_row_t *row = samples_get_row(samples, r);
        grouped.by_group[r] = (sort_entry_t){ (uint64_t)row->group << 8 | row->label, r };
    }
    sort_keyed_rows(grouped.by_group, grouped.count);
    return grouped;
}

static uint32_t *make_permutation(size_t count, rng_t rng)
{
    uint32_t *order = g_new0(uint32_t, count);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t other = rng_next_below(&rng, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    return order;
}

static size_t count_partition_rows(const dataset_row_t *rows, size_t count, dataset_partition_t partition)
{
    size_t match_count = 0;
    for (size_t r = 0; r < count; r++)
        match_count += rows[r].partition == partition;
    return match_count;
}

static size_t count_training_rows(const dataset_row_t *rows, const sort_entry_t *entries, size_t count)
{
    size_t match_count = 0;
    for (size_t i = 0; i < count; i++)
        match_count += rows[entries[i].row].partition == PARTITION_TRAIN;
    return match_count;
}

/* For each label, counts the groups that have a training row with that label. */
static void count_groups(const grouped_rows_t *grouped, const dataset_row_t *rows, size_t *group_counts)
{
    for (size_t first = 0, end; first < grouped->count; first = end) {
        end = sort_find_run_end(grouped->by_group, grouped->count, first);
        group_counts[rows[grouped->by_group[first].row].label] +=
            count_training_rows(rows, grouped->by_group + first, end - first) > 0;
    }
}

/* Moves one in HOLDOUT_INTERVAL of the training groups to `partition`. Groups are stratified by their rarest
 * class, so that rare classes occur in both partitions. */
static void hold_out_groups(const grouped_rows_t *grouped, dataset_row_t *rows, dataset_partition_t partition,
                            uint64_t seed)
{
    size_t group_count = grouped->samples->groups.names->len;
    size_t group_counts[MODEL_MAX_CLASSES] = {}, assigned_counts[MODEL_MAX_CLASSES] = {};
    count_groups(grouped, rows, group_counts);

    g_autofree uint8_t *rarest_labels = g_new0(uint8_t, group_count); /* Label + 1; 0 if none. */
    for (size_t r = 0; r < grouped->count; r++) {
        uint8_t *rarest_label = &rarest_labels[samples_get_row(grouped->samples, r)->group];
        if (rows[r].partition == PARTITION_TRAIN &&
            (!*rarest_label || group_counts[rows[r].label] < group_counts[*rarest_label - 1]))
            *rarest_label = rows[r].label + 1;
    }
    g_autofree uint32_t *order =
        make_permutation(group_count, dataset_make_rng(seed, RNG_STREAM_SPLIT, partition));
    g_autofree bool *is_held_out = g_new0(bool, group_count);
    for (size_t g = 0; g < group_count; g++)
        if (rarest_labels[order[g]])
            is_held_out[order[g]] =
                assigned_counts[rarest_labels[order[g]] - 1]++ % HOLDOUT_INTERVAL == HOLDOUT_OFFSET;
    for (size_t r = 0; r < grouped->count; r++)
        if (rows[r].partition == PARTITION_TRAIN && is_held_out[samples_get_row(grouped->samples, r)->group])
            rows[r].partition = partition;
}

typedef struct {
    const char *name;
    bool is_trained;
    uint8_t original_index;
} label_order_entry_t;

static int compare_labels(const void *a, const void *b)
{
    const label_order_entry_t *x = a, *y = b;
    return x->is_trained != y->is_trained ? y->is_trained - x->is_trained : strcmp(x->name, y->name);
}

/* Assigns label indexes in an order that does not depend on the test rows: trained labels first, by name. */
static void assign_label_indexes(data_split_t *data_split, const samples_t *samples, bool train_all_labels,
                                 dataset_row_t *rows)
{
    label_order_entry_t labels[MODEL_MAX_CLASSES] = {};
    uint8_t new_indexes[MODEL_MAX_CLASSES] = {};
    data_split->label_count = samples->labels.names->len;
    for (size_t l = 0; l < data_split->label_count; l++)
        labels[l] = (label_order_entry_t){ samples->labels.names->pdata[l], train_all_labels, l };
    for (size_t r = 0; r < samples->row_count; r++)
        labels[samples_get_row(samples, r)->label].is_trained |= !samples_get_row(samples, r)->is_test;
    qsort(labels, data_split->label_count, sizeof(*labels), compare_labels);
    for (size_t l = 0; l < data_split->label_count; l++) {
        data_split->label_names[l] = labels[l].name;
        data_split->class_count += labels[l].is_trained;
        new_indexes[labels[l].original_index] = l;
    }
    for (size_t r = 0; r < samples->row_count; r++) {
        const sample_row_t *row = samples_get_row(samples, r);
        rows[r] = (dataset_row_t){ .label = new_indexes[row->label],
                                   .partition = row->is_test ? PARTITION_TEST : PARTITION_TRAIN };
        if (train_all_labels || !row->is_test)
            data_split->flow_kinds[rows[r].label] |= 1U << row->kind;
    }
}

/* Sets each row's sampling group to its group. Out-of-bag evaluation needs several groups per class, so the
 * rows of a class with fewer than MIN_GROUPS_PER_CLASS are divided among SAMPLING_GROUPS_PER_RARE_CLASS. */
static void assign_sampling_groups(const grouped_rows_t *grouped, dataset_row_t *rows)
{
    size_t group_counts[MODEL_MAX_CLASSES] = {}, assigned_counts[MODEL_MAX_CLASSES] = {};
    count_groups(grouped, rows, group_counts);
    for (size_t r = 0; r < grouped->count; r++) {
        uint8_t label = rows[r].label;
        rows[r].sampling_group = samples_get_row(grouped->samples, r)->group;
        if (group_counts[label] < MIN_GROUPS_PER_CLASS && rows[r].partition == PARTITION_TRAIN)
            rows[r].sampling_group = grouped->samples->groups.names->len +
                                     label * SAMPLING_GROUPS_PER_RARE_CLASS +
                                     assigned_counts[label]++ % SAMPLING_GROUPS_PER_RARE_CLASS;
    }
}

/* Numbers the training rows in random order, so that disjoint shards get them round-robin. */
static void assign_round_robin(size_t count, dataset_row_t *rows, uint64_t seed)
{
    g_autofree uint32_t *order = make_permutation(count, dataset_make_rng(seed, RNG_STREAM_SHUFFLE, 0));
    uint32_t next_id = 0;
    for (size_t i = 0; i < count; i++)
        if (rows[order[i]].partition == PARTITION_TRAIN)
            rows[order[i]].sampling_group = next_id++;
}

/* With exponents of 1, all groups of a subclass would have equal total weight, and so would all subclasses of
 * a class, and all classes. */
static constexpr double GROUP_BALANCE_EXPONENT = 0.8;
static constexpr double SUBCLASS_BALANCE_EXPONENT = 0.4;
static constexpr double CLASS_BALANCE_EXPONENT = 0.7;

/* Weights the rows of one group and class by the group's number of training rows in each subclass, and adds
 * the weights to `subclass_totals`. `row_counts` is all zero on entry and on return. */
static void balance_group(const sort_entry_t *entries, size_t count, dataset_row_t *rows, size_t *row_counts,
                          double *subclass_totals)
{
    for (size_t i = 0; i < count; i++)
        row_counts[rows[entries[i].row].subclass] += rows[entries[i].row].partition == PARTITION_TRAIN;
    for (size_t i = 0; i < count; i++) {
        dataset_row_t *row = &rows[entries[i].row];
        row->weight = row_counts[row->subclass] > 1
                          ? powf((float)row_counts[row->subclass], -GROUP_BALANCE_EXPONENT)
                          : 1;
        subclass_totals[row->subclass] += row->partition == PARTITION_TRAIN ? row->weight : 0;
    }
    for (size_t i = 0; i < count; i++)
        row_counts[rows[entries[i].row].subclass] = 0;
}

static void balance_weights(const grouped_rows_t *grouped, const class_hierarchy_t *hierarchy,
                            dataset_row_t *rows)
{
    size_t row_counts[SUBCLASS_UNTRAINED + 1] = {};
    double totals[SUBCLASS_UNTRAINED + 1] = {},
                                       factors[SUBCLASS_UNTRAINED + 1] = { [SUBCLASS_UNTRAINED] = 1 };
    for (size_t first = 0, end; first < grouped->count; first = end) {
        end = sort_find_run_end(grouped->by_group, grouped->count, first);
        balance_group(grouped->by_group + first, end - first, rows, row_counts, totals);
    }
    /* Without applications, balancing the subclasses would balance the classes twice. */
    double exponent = hierarchy_has_applications(hierarchy) ? SUBCLASS_BALANCE_EXPONENT : 0;
    double class_totals[MODEL_MAX_CLASSES] = {};
    for (size_t s = 0; s < hierarchy->subclass_count; s++) {
        factors[s] = pow(MAX(totals[s], 1), -exponent);
        class_totals[hierarchy->subclass_classes[s]] += totals[s] * factors[s];
    }
    for (size_t s = 0; s < hierarchy->subclass_count; s++)
        factors[s] *= pow(MAX(class_totals[hierarchy->subclass_classes[s]], 1), -CLASS_BALANCE_EXPONENT);
    for (size_t r = 0; r < grouped->count; r++)
        rows[r].weight *= (float)factors[rows[r].subclass];
}

static void prepare_phase(const grouped_rows_t *grouped, const class_hierarchy_t *hierarchy,
                          const learn_options_t *options, dataset_row_t *rows)
{
    if (options->hyperparameters.shard_fraction > 0)
        assign_sampling_groups(grouped, rows);
    else
        assign_round_robin(grouped->count, rows, options->seed);
    for (size_t r = 0; r < grouped->count; r++)
        rows[r].weight = 1;
    if (options->hyperparameters.balance_weights)
        balance_weights(grouped, hierarchy, rows);
    for (size_t r = 0; r < grouped->count; r++)
        rows[r].weight *= samples_get_row(grouped->samples, r)->weight;
}

static void count_partition_groups(data_split_t *data_split, const grouped_rows_t *grouped,
                                   const dataset_row_t *rows)
{
    uint32_t last_group[2] = { UINT32_MAX, UINT32_MAX };
    for (size_t i = 0; i < grouped->count; i++) {
        bool is_test = rows[grouped->by_group[i].row].partition == PARTITION_TEST;
        *(is_test ? &data_split->test_group_count : &data_split->train_group_count) +=
            last_group[is_test] != get_key_group(&grouped->by_group[i]);
        last_group[is_test] = get_key_group(&grouped->by_group[i]);
    }
}

static int check_labels(const data_split_t *data_split, const learn_options_t *options,
                        size_t train_row_count, ntc_error_t *err)
{
    if (train_row_count == 0)
        return ntc_fail(err, NTC_EINPUT, "there are no labelled training rows");
    for (size_t c = 0; c < data_split->class_count && !options->base_model; c++)
        if (g_strcmp0(data_split->label_names[c], CLASS_UNKNOWN) == 0)
            return ntc_fail(err, NTC_EINPUT,
                            CLASS_UNKNOWN " cannot be a class; rename it or remove those rows");
    if (data_split->class_count < 2 && !options->base_model)
        return ntc_fail(err, NTC_EINPUT, "every row is of class %s; training needs at least two classes",
                        data_split->label_names[0]);
    return NTC_OK;
}

static int split_rows(data_split_t *data_split, const grouped_rows_t *grouped, const learn_options_t *options,
                      ntc_error_t *err)
{
    dataset_row_t *rows = data_split->rows[PHASE_EVALUATION];
    if (!data_split->has_explicit_test_rows)
        hold_out_groups(grouped, rows, PARTITION_TEST, options->seed);
    data_split->test_row_count = count_partition_rows(rows, grouped->count, PARTITION_TEST);
    count_partition_groups(data_split, grouped, rows);
    if (options->hyperparameters.shard_fraction > 0)
        return NTC_OK;
    hold_out_groups(grouped, rows, PARTITION_VALIDATION, options->seed);
    if (count_partition_rows(rows, grouped->count, PARTITION_VALIDATION) == 0)
        return ntc_fail(
            err, NTC_EINPUT,
            "%zu training groups are too few to hold out validation rows; use more or smaller groups",
            data_split->train_group_count);
    return NTC_OK;
}

int data_split_compute(data_split_t *data_split, const samples_t *samples, const learn_options_t *options,
                       ntc_error_t *err)
{
    size_t count = samples->row_count;
    dataset_row_t *rows = g_new0(dataset_row_t, count + 1);
    *data_split = (data_split_t){ .phase_count = 1, .rows = { rows } };
    assign_label_indexes(data_split, samples, options->refit, rows);
    size_t train_row_count = count_partition_rows(rows, count, PARTITION_TRAIN);
    data_split->has_explicit_test_rows = train_row_count < count;
    int ret = check_labels(data_split, options, train_row_count, err);
    if (ret != NTC_OK)
        return ret;

    subclasses_assign(data_split, samples, options, rows);
    grouped_rows_t grouped = group_rows(samples);
    ret = split_rows(data_split, &grouped, options, err);
    if (data_split->test_row_count > 0 &&
        (options->refit || (!data_split->has_explicit_test_rows && !options->paper))) {
        dataset_row_t *final_rows = data_split->rows[data_split->phase_count++] =
            g_memdup2(rows, count * sizeof(*rows));
        for (size_t r = 0; r < count; r++)
            final_rows[r].partition =
                final_rows[r].partition == PARTITION_TEST ? PARTITION_TRAIN : final_rows[r].partition;
    }
    for (size_t phase = 0; phase < data_split->phase_count; phase++)
        prepare_phase(&grouped, &data_split->hierarchy, options, data_split->rows[phase]);
    g_free(grouped.by_group);
    return ret;
}

void data_split_clear(data_split_t *data_split)
{
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        g_free(data_split->rows[phase]);
    *data_split = (data_split_t){};
}
