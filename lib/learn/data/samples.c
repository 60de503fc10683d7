#include "learn/data/samples_layout.h"

#include <math.h>

#include "model/ensemble.h"

static samples_name_table_t name_table_new(void)
{
    return (samples_name_table_t){ g_hash_table_new(g_str_hash, g_str_equal), g_ptr_array_new() };
}

static void name_table_clear(samples_name_table_t *table)
{
    g_hash_table_unref(table->id_by_name);
    g_ptr_array_unref(table->names);
}

/* Returns the id of `name`, adding it if it is new. A nullptr name gets a new id on every call. */
static uint32_t name_table_intern(samples_name_table_t *table, const char *name, GStringChunk *strings)
{
    void *id;
    if (name && g_hash_table_lookup_extended(table->id_by_name, name, nullptr, &id))
        return GPOINTER_TO_UINT(id);
    char *copy = name ? g_string_chunk_insert(strings, name) : nullptr;
    if (copy)
        g_hash_table_insert(table->id_by_name, copy, GUINT_TO_POINTER(table->names->len));
    g_ptr_array_add(table->names, copy);
    return table->names->len - 1;
}

static int check_columns(const feature_info_t *columns, size_t count, ntc_error_t *err)
{
    if (count == 0)
        return ntc_fail(err, NTC_EINPUT, "there are no feature columns to train on");
    if (count > SAMPLES_MAX_COLUMNS)
        return ntc_fail(err, NTC_ELIMIT, "%zu columns exceed the limit of %d", count, SAMPLES_MAX_COLUMNS);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t c = 0; c < count; c++) {
        if (!ensemble_name_is_valid(columns[c].name))
            return ntc_fail(err, NTC_EINPUT, "a column name must be 1 to %d bytes of UTF-8, got \"%s\"",
                            MODEL_MAX_NAME, columns[c].name);
        if (!g_hash_table_add(seen, (char *)columns[c].name))
            return ntc_fail(err, NTC_EINPUT, "two columns are named \"%s\"", columns[c].name);
    }
    return NTC_OK;
}

int samples_new(const feature_info_t *columns, size_t count, samples_t **out, ntc_error_t *err)
{
    int ret = check_columns(columns, count, err);
    if (ret != NTC_OK)
        return ret;
    samples_t *samples = g_new(samples_t, 1);
    *samples = (samples_t){
        .column_count = count,
        .columns = g_new(feature_info_t, count),
        .column_offsets = g_new0(size_t, count + 1),
        .blocks = g_ptr_array_new_with_free_func(g_free),
        .rows = g_array_new(false, false, sizeof(sample_row_t)),
        .labels = name_table_new(),
        .applications = name_table_new(),
        .groups = name_table_new(),
        .strings = g_string_chunk_new(1 << 16),
    };
    for (size_t c = 0; c < count; c++) {
        samples->columns[c] =
            (feature_info_t){ .name = g_string_chunk_insert(samples->strings, columns[c].name),
                              .kind = columns[c].kind,
                              .flags = columns[c].flags,
                              .cost = columns[c].cost };
        samples->column_offsets[c + 1] =
            samples->column_offsets[c] +
            BLOCK_ROWS * (columns[c].kind == FEATURE_CATEGORICAL ? sizeof(double) : sizeof(uint32_t));
    }
    name_table_intern(&samples->applications, nullptr, samples->strings);
    *out = samples;
    return NTC_OK;
}

void samples_free(samples_t *samples)
{
    if (!samples)
        return;
    g_free(samples->columns);
    g_free(samples->column_offsets);
    g_ptr_array_unref(samples->blocks);
    g_array_unref(samples->rows);
    name_table_clear(&samples->labels);
    name_table_clear(&samples->applications);
    name_table_clear(&samples->groups);
    g_string_chunk_free(samples->strings);
    g_free(samples);
}

static int check_sample(const samples_t *samples, const sample_t *sample, ntc_error_t *err)
{
    if (samples->row_count == SAMPLES_MAX_ROWS)
        return ntc_fail(err, NTC_ELIMIT, "more rows than the limit of %d", SAMPLES_MAX_ROWS);
    if (!(sample->weight >= 0 && sample->weight <= 1e12))
        return ntc_fail(err, NTC_EINPUT, "a row's weight must be from 0 to 1e12");
    if (sample->application && !ensemble_name_is_valid(sample->application))
        return ntc_fail(err, NTC_EINPUT, "the name of an application must be 1 to %d bytes of UTF-8",
                        MODEL_MAX_NAME);
    if (g_hash_table_contains(samples->labels.id_by_name, sample->label))
        return NTC_OK;
    if (!ensemble_name_is_valid(sample->label))
        return ntc_fail(err, NTC_EINPUT, "the name of a class must be 1 to %d bytes of UTF-8",
                        MODEL_MAX_NAME);
    if (samples->labels.names->len == MODEL_MAX_CLASSES)
        return ntc_fail(err, NTC_ELIMIT, "more classes than the limit of %d; check the label column",
                        MODEL_MAX_CLASSES);
    return NTC_OK;
}

static sample_row_t make_row_metadata(samples_t *samples, const sample_t *sample)
{
    const char *application = sample->application;
    return (sample_row_t){
        .group = name_table_intern(&samples->groups, sample->group, samples->strings),
        .weight = sample->weight > 0 ? fmaxf((float)sample->weight, 1e-12F) : 1,
        .application =
            application ? name_table_intern(&samples->applications, application, samples->strings) : 0,
        .label = name_table_intern(&samples->labels, sample->label, samples->strings),
        .kind = sample->kind,
        .is_test = sample->is_test,
    };
}

int samples_add(samples_t *samples, const double *values, const sample_t *sample, ntc_error_t *err)
{
    int ret = check_sample(samples, sample, err);
    if (ret != NTC_OK)
        return ret;
    size_t block = samples->row_count / BLOCK_ROWS, row_in_block = samples->row_count % BLOCK_ROWS;
    if (row_in_block == 0) {
        void *cells = g_try_malloc(samples->column_offsets[samples->column_count]);
        if (!cells)
            return ntc_fail(err, NTC_ENOMEM, "out of memory after %zu rows", samples->row_count);
        g_ptr_array_add(samples->blocks, cells);
    }
    for (size_t c = 0; c < samples->column_count; c++) {
        if (samples->columns[c].kind == FEATURE_CATEGORICAL)
            ((double *)samples_get_cells(samples, block, c))[row_in_block] = values[c];
        else
            ((uint32_t *)samples_get_cells(samples, block, c))[row_in_block] =
                value_to_ordered_bits(values[c]);
    }
    sample_row_t row = make_row_metadata(samples, sample);
    g_array_append_val(samples->rows, row);
    samples->row_count++;
    return NTC_OK;
}

size_t samples_get_count(const samples_t *samples)
{
    return samples->row_count;
}

size_t samples_get_column_count(const samples_t *samples)
{
    return samples->column_count;
}

const feature_info_t *samples_get_column(const samples_t *samples, size_t column)
{
    return &samples->columns[column];
}

int samples_find_column(const samples_t *samples, const char *name)
{
    for (size_t c = 0; c < samples->column_count; c++)
        if (strcmp(samples->columns[c].name, name) == 0)
            return (int)c;
    return -1;
}

static const double *get_replaced_values(const samples_t *samples, size_t column)
{
    return samples->replaced_columns ? samples->replaced_columns[column] : nullptr;
}

double samples_get_value(const samples_t *samples, size_t row, size_t column)
{
    const double *replaced = get_replaced_values(samples, column);
    if (replaced)
        return replaced[row];
    const void *cells = samples_get_cells(samples, row / BLOCK_ROWS, column);
    if (samples->columns[column].kind == FEATURE_CATEGORICAL)
        return ((const double *)cells)[row % BLOCK_ROWS];
    float value = ordered_bits_to_float(((const uint32_t *)cells)[row % BLOCK_ROWS]);
    return value == INPUT_MISSING ? FEATURE_MISSING : value;
}

sample_t samples_get_sample(const samples_t *samples, size_t row)
{
    const sample_row_t *metadata = samples_get_row(samples, row);
    return (sample_t){ .label = samples->labels.names->pdata[metadata->label],
                       .application = samples->applications.names->pdata[metadata->application],
                       .group = samples->groups.names->pdata[metadata->group],
                       .weight = metadata->weight,
                       .is_test = metadata->is_test,
                       .kind = metadata->kind };
}

const char *samples_get_label(const samples_t *samples, size_t row)
{
    return samples_get_sample(samples, row).label;
}

void samples_get_ordered_bits(const samples_t *samples, size_t column, uint32_t *ordered_bits)
{
    const double *replaced = get_replaced_values(samples, column);
    for (size_t first = 0; first < samples->row_count; first += BLOCK_ROWS) {
        const void *cells =
            replaced ? replaced + first : samples_get_cells(samples, first / BLOCK_ROWS, column);
        size_t count = MIN(samples->row_count - first, BLOCK_ROWS);
        if (replaced || samples->columns[column].kind == FEATURE_CATEGORICAL)
            for (size_t r = 0; r < count; r++)
                ordered_bits[first + r] = value_to_ordered_bits(((const double *)cells)[r]);
        else
            memcpy(ordered_bits + first, cells, count * sizeof(*ordered_bits));
    }
}
