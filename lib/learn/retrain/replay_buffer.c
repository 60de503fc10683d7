#include "learn/retrain/replay_buffer.h"

#include <math.h>

#include "base/keyed_sort.h"
#include "base/protobuf_unpack.h"
#include "base/rng.h"
#include "learn/data/payload_anonymizer.h"
#include "learn/data/samples_layout.h"
#include "model/classifier.h"
#include "model/format.h"
#include "replay_buffer.pb-c.h"

enum {
    MAX_ROWS_PER_CLASS = 600,
    OVERRIDE_ROWS_PER_STRATUM = 256,
    MAX_UNPACKED_BYTES = 256 << 20,
};

typedef struct {
    const samples_t *samples;
    size_t columns[REPLAY_BUFFER_MAX_COLUMNS], column_count;
    GArray *rows; /* Row indexes (uint32_t). */
} replay_selection_t;

/* Selects the network-invariant features or, if there are none, the features of `model`. */
static void select_columns(replay_selection_t *selection, const model_t *model)
{
    for (int pass = 0; pass < 2 && selection->column_count == 0; pass++) {
        for (size_t c = 0; c < samples_get_column_count(selection->samples); c++) {
            const char *name = samples_get_column(selection->samples, c)->name;
            int feature = feature_find(name);
            bool is_selected = feature >= 0 && feature_get_info(feature)->flags & FEATURE_NETWORK_INVARIANT;
            for (size_t f = 0; pass > 0 && f < model_get_feature_count(model); f++)
                is_selected |= g_str_equal(name, model_get_feature_name(model, f));
            if (is_selected && selection->column_count < REPLAY_BUFFER_MAX_COLUMNS)
                selection->columns[selection->column_count++] = c;
        }
    }
}

/* A stratum is an application or, for rows without one, a class and a server port. */
static uint64_t get_stratum(const samples_t *samples, size_t row, int port_column)
{
    const sample_row_t *metadata = samples_get_row(samples, row);
    double port = port_column < 0 || metadata->application ? 0 : samples_get_value(samples, row, port_column);
    return (uint64_t)metadata->label << 56 | (uint64_t)metadata->application << 24 |
           (uint64_t)CLAMP(port, 0, 1 << 23);
}

/* Orders the rows of one stratum round-robin by group, and returns the number of groups. */
static size_t interleave_groups(const samples_t *samples, sort_entry_t *entries, size_t count, rng_t *rng)
{
    for (size_t i = 0; i < count; i++)
        entries[i].key =
            (uint64_t)samples_get_row(samples, entries[i].row)->group << 32 | rng_next(rng) >> 32;
    sort_keyed_rows(entries, count);
    size_t group_count = 0;
    for (uint64_t i = 0, group = UINT64_MAX, index_in_group = 0; i < count; i++) {
        index_in_group = entries[i].key >> 32 == group ? index_in_group + 1 : 0;
        group_count += index_in_group == 0;
        group = entries[i].key >> 32;
        entries[i].key = index_in_group << 32 | rng_next(rng) >> 32;
    }
    sort_keyed_rows(entries, count);
    return group_count;
}

/* Selects min_stratum_rows rows of each stratum, and more of one with many groups. */
static void select_rows(replay_selection_t *selection, const bool *is_candidate, size_t min_stratum_rows)
{
    const samples_t *samples = selection->samples;
    int port_column = samples_find_column(samples, "service");
    g_autofree sort_entry_t *entries = g_new(sort_entry_t, samples->row_count + 1);
    size_t count = 0, class_start = 0;
    for (uint32_t r = 0; r < samples->row_count; r++)
        if (is_candidate ? is_candidate[r] : !samples_get_row(samples, r)->is_test)
            entries[count++] = (sort_entry_t){ get_stratum(samples, r, port_column), r };
    sort_keyed_rows(entries, count);

    rng_t rng = {};
    GArray *rows = selection->rows;
    for (size_t first = 0, end; first < count; first = end) {
        end = sort_find_run_end(entries, count, first);
        bool ends_class = end == count || entries[end].key >> 56 != entries[first].key >> 56;
        size_t group_count = interleave_groups(samples, entries + first, end - first, &rng);
        size_t quota = MAX(min_stratum_rows, (size_t)(2 + 5 * sqrt((double)group_count)));
        for (size_t i = first; i < MIN(end, first + quota); i++)
            g_array_append_val(rows, entries[i].row);
        while (ends_class && rows->len - class_start > MAX_ROWS_PER_CLASS)
            g_array_remove_index_fast(rows, class_start + rng_next_below(&rng, rows->len - class_start));
        class_start = ends_class ? rows->len : class_start;
    }
}

static uint32_t intern_name(GPtrArray *names, const char *name)
{
    guint index = names->len;
    if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, &index))
        g_ptr_array_add(names, (char *)name);
    return index;
}

static Ntc__ReplayBufferColumn *pack_column(const replay_selection_t *selection, size_t c,
                                            GPtrArray *allocations)
{
    Ntc__ReplayBufferColumn *column = g_new(Ntc__ReplayBufferColumn, 1);
    ntc__replay_buffer_column__init(column);
    column->feature = (char *)samples_get_column(selection->samples, c)->name;
    column->values = g_new(double, selection->rows->len);
    column->value_indexes = g_new(uint32_t, selection->rows->len);
    g_ptr_array_add(allocations, column);
    g_ptr_array_add(allocations, column->values);
    g_ptr_array_add(allocations, column->value_indexes);
    for (guint r = 0; r < selection->rows->len; r++) {
        double value = samples_get_value(selection->samples, g_array_index(selection->rows, uint32_t, r), c);
        uint32_t value_index = 0;
        while (value_index < column->n_values && column->values[value_index] != value)
            value_index++;
        if (value_index == column->n_values)
            column->values[column->n_values++] = value;
        column->value_indexes[column->n_value_indexes++] = value_index;
    }
    return column;
}

static ProtobufCBinaryData pack_buffer(const replay_selection_t *selection)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GPtrArray) allocations = g_ptr_array_new_with_free_func(g_free);
    Ntc__ReplayBufferColumn *columns[REPLAY_BUFFER_MAX_COLUMNS];
    Ntc__ReplayBuffer buffer = NTC__REPLAY_BUFFER__INIT;
    buffer.is_anonymized = true;
    buffer.n_labels = buffer.n_applications = selection->rows->len;
    g_ptr_array_add(allocations, buffer.labels = g_new(uint32_t, buffer.n_labels));
    g_ptr_array_add(allocations, buffer.applications = g_new(uint32_t, buffer.n_labels));
    for (guint r = 0; r < buffer.n_labels; r++) {
        sample_t sample = samples_get_sample(selection->samples, g_array_index(selection->rows, uint32_t, r));
        buffer.labels[r] = intern_name(names, sample.label);
        buffer.applications[r] = intern_name(names, sample.application ?: sample.label);
    }
    buffer.names = (char **)names->pdata;
    buffer.n_names = names->len;
    for (buffer.columns = columns; buffer.n_columns < selection->column_count; buffer.n_columns++)
        columns[buffer.n_columns] = pack_column(selection, selection->columns[buffer.n_columns], allocations);
    uint8_t *bytes = g_malloc(ntc__replay_buffer__get_packed_size(&buffer));
    return (ProtobufCBinaryData){ ntc__replay_buffer__pack(&buffer, bytes), bytes };
}

/* `is_candidate` is nullptr for the base ensemble. */
static int attach_buffer(model_t **model, const samples_t *samples, const bool *is_candidate,
                         ntc_error_t *err)
{
    Ntc__Model message = *model_get_message(*model);
    Ntc__Ensemble **target = is_candidate ? &message.override_ensemble : &message.base_ensemble;
    samples_t *anonymized = payload_anonymizer_new_view(samples, is_candidate != nullptr);
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(uint32_t));
    replay_selection_t selection = { anonymized, .rows = rows };
    select_columns(&selection, *model);
    select_rows(&selection, is_candidate, is_candidate ? OVERRIDE_ROWS_PER_STRATUM : 0);

    Ntc__Ensemble ensemble = **target;
    ensemble.replay_buffer = pack_buffer(&selection);
    *target = &ensemble;
    int ret = model_replace(model, &message, err);
    g_free(ensemble.replay_buffer.data);
    payload_anonymizer_free_view(anonymized);
    return ret;
}

int replay_buffer_attach(model_t **model, const samples_t *samples, ntc_error_t *err)
{
    if (classifier_check_model(*model, err) != NTC_OK)
        return NTC_OK;
    return attach_buffer(model, samples, nullptr, err);
}

int replay_buffer_attach_to_override(model_t **model, const samples_t *samples, const bool *is_candidate,
                                     ntc_error_t *err)
{
    return attach_buffer(model, samples, is_candidate, err);
}

static bool are_indexes_valid(const uint32_t *indexes, size_t count, size_t expected_count, size_t limit)
{
    for (size_t i = 0; i < count; i++)
        if (indexes[i] >= limit)
            return false;
    return count == expected_count;
}

static bool is_buffer_valid(const Ntc__ReplayBuffer *buffer)
{
    size_t row_count = buffer->n_labels;
    bool is_valid =
        row_count <= (size_t)MODEL_MAX_CLASSES * MAX_ROWS_PER_CLASS && buffer->n_columns > 0 &&
        buffer->n_columns <= REPLAY_BUFFER_MAX_COLUMNS &&
        are_indexes_valid(buffer->labels, row_count, row_count, buffer->n_names) &&
        are_indexes_valid(buffer->applications, buffer->n_applications, row_count, buffer->n_names);
    for (size_t n = 0; is_valid && n < buffer->n_names; n++)
        is_valid = g_utf8_validate(buffer->names[n], -1, nullptr);
    for (size_t c = 0; is_valid && c < buffer->n_columns; c++) {
        const Ntc__ReplayBufferColumn *column = buffer->columns[c];
        is_valid =
            feature_find(column->feature) >= 0 &&
            are_indexes_valid(column->value_indexes, column->n_value_indexes, row_count, column->n_values);
        for (size_t v = 0; is_valid && v < column->n_values; v++)
            is_valid = isfinite(column->values[v]);
    }
    return is_valid;
}

static int unpack_rows(const Ntc__ReplayBuffer *buffer, samples_t **out, ntc_error_t *err)
{
    feature_info_t columns[REPLAY_BUFFER_MAX_COLUMNS];
    for (size_t c = 0; c < buffer->n_columns; c++)
        columns[c] = *feature_get_info(feature_find(buffer->columns[c]->feature));
    int ret = samples_new(columns, buffer->n_columns, out, err);
    for (size_t r = 0; r < buffer->n_labels && ret == NTC_OK; r++) {
        double values[REPLAY_BUFFER_MAX_COLUMNS];
        for (size_t c = 0; c < buffer->n_columns; c++)
            values[c] = buffer->columns[c]->values[buffer->columns[c]->value_indexes[r]];
        const char *label = buffer->names[buffer->labels[r]],
                   *application = buffer->names[buffer->applications[r]];
        bool has_application = !g_str_equal(application, label) && strlen(application) <= MODEL_MAX_NAME;
        sample_t sample = { label, has_application ? application : nullptr,
                            buffer->is_anonymized ? nullptr : label };
        ret = samples_add(*out, values, &sample, err);
    }
    return ret;
}

int replay_buffer_read(const Ntc__Ensemble *ensemble, samples_t **out, ntc_error_t *err)
{
    Ntc__ReplayBuffer *buffer =
        protobuf_unpack_limited(&ntc__replay_buffer__descriptor, ensemble->replay_buffer.data,
                                ensemble->replay_buffer.len, MAX_UNPACKED_BYTES);
    int ret = buffer && is_buffer_valid(buffer)
                  ? unpack_rows(buffer, out, err)
                  : ntc_fail(err, NTC_EINPUT, "its replay buffer is missing or corrupt");
    ntc__replay_buffer__free_unpacked(buffer, nullptr);
    return ret;
}
