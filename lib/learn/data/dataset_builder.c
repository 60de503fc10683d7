/* Computes the dataset's layout and fills it. Nothing fitted here, such as a bin edge, depends on a test
 * row. */
#include <pthread.h>
#include <stdatomic.h>

#include "learn/context.h"
#include "learn/data/port_prior.h"
#include "learn/data/samples_layout.h"
#include "learn/selection/fisher.h"
#include "model/input.h"

/* BINNING_SAMPLE_ROWS is enough to fit 255 bin edges, or to estimate the size of a subsample. */
enum {
    BINNING_SAMPLE_ROWS = 1 << 15,
    SHARD_MIN_SAMPLES = 3000,
    SHARD_MAX_SAMPLES = 60000,
    SHARD_MIN_ROWS_DIVISOR = 8
};

typedef struct {
    training_context_t *context;
    dataset_t header;
    char *block;
    dataset_column_t *columns;
    GArray *search, *validation, *test; /* Of augmented_sample_t. */
    GArray *binning_sample;             /* Row indexes (uint32_t). */
    size_t train_row_count;
    sort_entry_t *by_sampling_group[PHASE_COUNT];
    atomic_size_t next_column;
} dataset_builder_t;

static void disable_unused_masks(dataset_builder_t *builder)
{
    const samples_t *samples = builder->context->samples;
    unsigned flags = 0;
    for (size_t c = 0; c < samples->column_count; c++)
        flags |= samples->columns[c].flags;
    for (unsigned mask = 0; mask < MASK_COUNT; mask++)
        if (mask & ~flags)
            builder->header.hyperparameters.mask_weights[mask] = 0;
}

static void select_binning_sample(dataset_builder_t *builder)
{
    const dataset_row_t *rows = builder->context->data_split.rows[PHASE_EVALUATION];
    rng_t rng = dataset_make_rng(builder->header.seed, RNG_STREAM_SAMPLE_LISTS, 0);
    for (uint32_t r = 0; r < builder->header.row_count; r++)
        if (rows[r].partition != PARTITION_TEST &&
            rng_next_below(&rng, builder->train_row_count) < BINNING_SAMPLE_ROWS)
            g_array_append_val(builder->binning_sample, r);
}

/* Returns the min_weight for which dataset_augment_sample produces about `target_count` samples from the
 * training rows. */
static float compute_min_weight(const dataset_builder_t *builder, dataset_phase_t phase, double target_count)
{
    const dataset_row_t *rows = builder->context->data_split.rows[phase];
    const float *mask_weights = builder->header.hyperparameters.mask_weights;
    double scaled_target_count =
        target_count * builder->binning_sample->len / (double)builder->train_row_count;
    float min_weight = FLT_MAX;
    for (int iteration = 0; iteration < 8 && target_count > 0; iteration++) {
        double weight_below_min = 0, count_above_min = 0, total_count = 0;
        for (size_t i = 0; i < builder->binning_sample->len; i++) {
            for (size_t mask = 0; mask < MASK_COUNT; mask++) {
                float weight =
                    rows[g_array_index(builder->binning_sample, uint32_t, i)].weight * mask_weights[mask];
                weight_below_min += weight < min_weight ? weight : 0;
                count_above_min += weight >= min_weight;
                total_count += weight > 0;
            }
        }
        if (total_count <= scaled_target_count)
            return 0;
        if (count_above_min < scaled_target_count)
            min_weight = (float)(weight_below_min / (scaled_target_count - count_above_min));
    }
    return target_count > 0 ? min_weight : 0;
}

/* Rows of one group are largely redundant, so the count scales with the number of groups: trees are smaller
 * and rare classes have more influence. The lower bound of train_row_count / SHARD_MIN_ROWS_DIVISOR makes
 * the ensemble cover every row of a large dataset several times. */
static double compute_shard_sample_count(const dataset_builder_t *builder)
{
    double count_from_groups = builder->header.hyperparameters.samples_per_group *
                               (double)builder->context->data_split.train_group_count;
    return MAX(CLAMP(count_from_groups, SHARD_MIN_SAMPLES, SHARD_MAX_SAMPLES),
               (double)builder->train_row_count / SHARD_MIN_ROWS_DIVISOR);
}

static void build_sample_lists(dataset_builder_t *builder)
{
    const hyperparameters_t *hyperparameters = &builder->header.hyperparameters;
    const dataset_row_t *rows = builder->context->data_split.rows[PHASE_EVALUATION];
    float min_weight = compute_min_weight(builder, PHASE_EVALUATION, hyperparameters->search_sample_count);
    rng_t rng = dataset_make_rng(builder->header.seed, RNG_STREAM_SAMPLE_LISTS, 1);
    for (uint32_t r = 0; r < builder->header.row_count; r++) {
        augmented_sample_t samples[MASK_COUNT] = { dataset_make_unmasked_sample(rows, r) },
                           unmasked = samples[0];
        if (rows[r].partition == PARTITION_TEST) {
            g_array_append_vals(builder->test, samples, 1);
            continue;
        }
        g_array_append_vals(builder->search, samples,
                            dataset_augment_sample(hyperparameters, unmasked, min_weight, &rng, samples));
        unmasked.weight =
            samples_get_row(builder->context->samples, r)->weight; /* Not balanced, as in production. */
        bool is_validation_row =
            hyperparameters->shard_fraction > 0 || rows[r].partition == PARTITION_VALIDATION;
        if (is_validation_row &&
            (!hyperparameters->max_validation_rows ||
             rng_next_below(&rng, builder->train_row_count) < hyperparameters->max_validation_rows))
            g_array_append_vals(builder->validation, samples,
                                dataset_augment_sample(hyperparameters, unmasked, 0, &rng, samples));
    }
}

static uint64_t reserve_bytes(dataset_builder_t *builder, size_t size)
{
    uint64_t offset = (builder->header.size + 63) / 64 * 64;
    builder->header.size = offset + size;
    return offset;
}

static dataset_span_t reserve_samples(dataset_builder_t *builder, const GArray *samples)
{
    return (dataset_span_t){ reserve_bytes(builder, samples->len * sizeof(augmented_sample_t)),
                             samples->len };
}

static void compute_layout(dataset_builder_t *builder)
{
    dataset_t *header = &builder->header;
    const data_split_t *data_split = &builder->context->data_split;
    header->size = sizeof(*header);
    header->columns_offset = reserve_bytes(builder, header->column_count * sizeof(dataset_column_t));
    for (size_t phase = 0; phase < data_split->phase_count; phase++)
        header->rows_offsets[phase] = reserve_bytes(builder, header->row_count * sizeof(dataset_row_t));
    header->search = reserve_samples(builder, builder->search);
    header->validation = reserve_samples(builder, builder->validation);
    header->test = reserve_samples(builder, builder->test);
    for (size_t c = 0; c < header->column_count; c++) {
        const feature_info_t *info = samples_get_column(builder->context->samples, c);
        dataset_column_t *column = &builder->columns[c];
        bool is_target_encoded = header->hyperparameters.target_encoding && info->kind == FEATURE_CATEGORICAL;
        column->input_count = is_target_encoded ? get_encoded_input_count(header->class_count) : 1;
        column->flags = info->flags % MASK_COUNT;
        column->bins_offset = reserve_bytes(builder, header->row_count);
        for (size_t phase = 0; is_target_encoded && phase < data_split->phase_count; phase++)
            column->encoding_offsets[phase] =
                reserve_bytes(builder, (size_t)(column->input_count - 1) * header->row_count);
        if (!header->hyperparameters.filter_by_class)
            column->moments_offset = reserve_bytes(builder, header->class_count * sizeof(dataset_moments_t));
    }
}

/* A server on a non-standard port may use any port, so the replacement bins are uniform over the value
 * range, not over the rows. */
static void compute_replacement_bins(dataset_column_t *column, const bin_edges_t *edges)
{
    if (column->flags != FEATURE_USES_PORT)
        return;
    uint32_t ordered_bits[REPLACEMENT_BIN_COUNT];
    double low = edges->count > 1 ? edges->values[1] : 0,
           high = edges->count > 1 ? edges->values[edges->count - 1] : 0;
    for (size_t i = 0; i < REPLACEMENT_BIN_COUNT; i++)
        ordered_bits[i] = float_to_ordered_bits(
            (float)(low + (high - low) * (double)(i + 1) / (REPLACEMENT_BIN_COUNT - 1)));
    bin_edges_apply(edges, ordered_bits, REPLACEMENT_BIN_COUNT, column->replacement_bins);
}

static void fill_column(dataset_builder_t *builder, size_t index, uint32_t *ordered_bits)
{
    const training_context_t *context = builder->context;
    dataset_column_t *column = (dataset_column_t *)(builder->block + builder->header.columns_offset) + index;
    column_encoding_t *encoding = &context->encodings[index];
    g_autoptr(GArray) prior =
        port_prior_list(samples_get_column(context->samples, index), &context->data_split);
    for (size_t phase = 0; column->input_count > 1 && phase < context->data_split.phase_count; phase++)
        target_encoding_build(context->samples, index, context->data_split.rows[phase],
                              builder->by_sampling_group[phase], context->data_split.class_count, prior,
                              &encoding->target_encodings[phase],
                              (uint8_t *)builder->block + column->encoding_offsets[phase]);
    size_t count = builder->header.row_count;
    const uint32_t *binning_sample = (const void *)builder->binning_sample->data;
    samples_get_ordered_bits(context->samples, index, ordered_bits);
    bin_edges_fit(&encoding->edges, ordered_bits, binning_sample, builder->binning_sample->len);
    bin_edges_apply(&encoding->edges, ordered_bits, count, (uint8_t *)builder->block + column->bins_offset);
    /* Compare the values: categorical values that differ only in their low bits have equal ordered bits. */
    for (size_t i = 1; i < builder->binning_sample->len && !encoding->is_nonconstant; i++)
        encoding->is_nonconstant = samples_get_value(context->samples, binning_sample[i], index) !=
                                   samples_get_value(context->samples, binning_sample[0], index);
    compute_replacement_bins(column, &encoding->edges);
    if (column->moments_offset)
        fisher_compute_moments(ordered_bits, context->data_split.rows[PHASE_EVALUATION], count,
                               context->data_split.class_count,
                               (void *)(builder->block + column->moments_offset));
}

/* Claims and fills columns until none is left. Only the calling thread, which passes `err`, reports
 * progress. */
static int fill_pending_columns(dataset_builder_t *builder, ntc_error_t *err)
{
    g_autofree uint32_t *ordered_bits = g_new(uint32_t, builder->header.row_count);
    size_t count = builder->header.column_count;
    for (size_t index; (index = atomic_fetch_add(&builder->next_column, 1)) < count;) {
        int ret = err ? training_context_report_progress(builder->context, index, count, err) : NTC_OK;
        if (ret != NTC_OK) {
            atomic_store(&builder->next_column, count);
            return ret;
        }
        fill_column(builder, index, ordered_bits);
    }
    return NTC_OK;
}

static void *run_fill_thread(void *builder)
{
    fill_pending_columns(builder, nullptr);
    return nullptr;
}

static int fill_columns(dataset_builder_t *builder, ntc_error_t *err)
{
    pthread_t threads[15];
    size_t thread_count = 0;
    while (thread_count + 1 < builder->context->options->thread_count &&
           thread_count < G_N_ELEMENTS(threads) &&
           pthread_create(&threads[thread_count], nullptr, run_fill_thread, builder) == 0)
        thread_count++;
    int ret = fill_pending_columns(builder, err);
    while (thread_count > 0)
        pthread_join(threads[--thread_count], nullptr);
    return ret;
}

static void copy_samples(const dataset_builder_t *builder, dataset_span_t span, const GArray *samples)
{
    if (span.count > 0)
        memcpy(builder->block + span.offset, samples->data, span.count * sizeof(augmented_sample_t));
}

static int fill_dataset(dataset_builder_t *builder, ntc_error_t *err)
{
    dataset_t *header = &builder->header;
    const hyperparameters_t *hyperparameters = &header->hyperparameters;
    const data_split_t *data_split = &builder->context->data_split;
    for (size_t phase = 0; phase < data_split->phase_count; phase++) {
        memcpy(builder->block + header->rows_offsets[phase], data_split->rows[phase],
               header->row_count * sizeof(dataset_row_t));
        if (hyperparameters->samples_per_group > 0)
            header->min_weight[phase] =
                compute_min_weight(builder, phase, compute_shard_sample_count(builder));
        if (hyperparameters->target_encoding)
            builder->by_sampling_group[phase] =
                target_encoding_sort_rows(data_split->rows[phase], header->row_count);
    }
    memcpy(builder->block, header, sizeof(*header));
    memcpy(builder->block + header->columns_offset, builder->columns,
           header->column_count * sizeof(dataset_column_t));
    copy_samples(builder, header->search, builder->search);
    copy_samples(builder, header->validation, builder->validation);
    copy_samples(builder, header->test, builder->test);
    return fill_columns(builder, err);
}

int dataset_build(training_context_t *context, ntc_error_t *err)
{
    const samples_t *samples = context->samples;
    dataset_builder_t builder = {
        .context = context,
        .header = { .seed = context->options->seed,
                    .hyperparameters = context->options->hyperparameters,
                    .shard_count = context->options->shard_count,
                    .row_count = samples->row_count,
                    .column_count = samples->column_count,
                    .class_count = context->data_split.class_count,
                    .hierarchy = context->data_split.hierarchy },
        .columns = g_new0(dataset_column_t, samples->column_count),
        .search = g_array_new(false, false, sizeof(augmented_sample_t)),
        .validation = g_array_new(false, false, sizeof(augmented_sample_t)),
        .test = g_array_new(false, false, sizeof(augmented_sample_t)),
        .binning_sample = g_array_new(false, false, sizeof(uint32_t)),
        .train_row_count = samples->row_count - context->data_split.test_row_count,
    };
    context->encodings = g_new0(column_encoding_t, samples->column_count);
    disable_unused_masks(&builder);
    select_binning_sample(&builder);
    build_sample_lists(&builder);
    compute_layout(&builder);
    context->timings.dataset_bytes = builder.header.size;

    void *block = nullptr;
    const void *sealed_block = nullptr;
    int ret = context->pool->allocate_dataset(context->pool->context, builder.header.size, &block, err);
    builder.block = block;
    if (ret == NTC_OK)
        ret = fill_dataset(&builder, err);
    if (ret == NTC_OK)
        ret = context->pool->seal_dataset(context->pool->context, &sealed_block, err);
    context->dataset = sealed_block;

    g_free(builder.columns);
    g_array_unref(builder.search);
    g_array_unref(builder.validation);
    g_array_unref(builder.test);
    g_array_unref(builder.binning_sample);
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        g_free(builder.by_sampling_group[phase]);
    return ret;
}
