#include "learn/data/target_encoding.h"

#include "learn/data/payload_anonymizer.h"
#include "learn/data/samples_layout.h"
#include "model/input.h"

/* With more distinct keys than this, keys that occur in only one group are omitted: they are identifiers,
 * and would inflate the model. */
enum {
    HIGH_CARDINALITY_KEYS = 1 << 16
};

/* Leave-one-group-out is disabled for a key that occurs in at least this many sampling groups. Removing one
 * group changes its frequencies only slightly, and that change would leak the row's label. */
enum {
    LEAVE_OUT_GROUP_LIMIT = 12
};

typedef struct {
    const dataset_row_t *rows;
    size_t row_count, class_count;
    uint8_t *bins;
    uint32_t group_counts[MODEL_MAX_CLASSES]; /* Sampling groups that have the current key, per class. */
} target_encoder_t;

sort_entry_t *target_encoding_sort_rows(const dataset_row_t *rows, size_t count)
{
    sort_entry_t *order = g_new(sort_entry_t, count);
    for (uint32_t r = 0; r < count; r++)
        order[r] = (sort_entry_t){ (uint64_t)rows[r].sampling_group << 8 | rows[r].label, r };
    sort_keyed_rows(order, count);
    return order;
}

static uint32_t quantize_frequencies(const target_encoder_t *encoder, uint8_t *frequencies)
{
    uint32_t total = 0;
    for (size_t c = 0; c < encoder->class_count; c++)
        total += encoder->group_counts[c];
    for (size_t c = 0; c < encoder->class_count; c++)
        frequencies[c] = encoder->group_counts[c]
                             ? 1 + ((uint64_t)encoder->group_counts[c] * FREQUENCY_STEPS + total / 2) / total
                             : 0;
    frequencies[encoder->class_count] = GROUP_COUNT_UNSEEN_KEY + (total ? MIN(g_bit_storage(total), 5) : 0);
    return total;
}

static void write_bins(const target_encoder_t *encoder, uint32_t row, const uint8_t *frequencies)
{
    for (size_t input = 0; input <= encoder->class_count; input++)
        if (frequencies[input]) /* Usually 0, and the dataset is zero-initialized. */
            encoder->bins[input * encoder->row_count + row] = frequencies[input];
}

/* Adds `delta` to encoder->group_counts once per distinct (sampling group, label) of the training rows in
 * `entries`. */
static void update_group_counts(target_encoder_t *encoder, const sort_entry_t *entries, size_t count,
                                int delta)
{
    const dataset_row_t *last = nullptr;
    for (size_t i = 0; i < count; i++) {
        const dataset_row_t *row = &encoder->rows[entries[i].row];
        if (row->partition != PARTITION_TRAIN)
            continue;
        if (!last || last->sampling_group != row->sampling_group || last->label != row->label)
            encoder->group_counts[row->label] += delta;
        last = row;
    }
}

/* `entries` are the rows that have `key`, if any. encoder->group_counts holds the prior on entry. */
static void encode_key(target_encoder_t *encoder, uint64_t key, const sort_entry_t *entries, size_t count,
                       uint32_t min_group_count, target_encoding_table_t *table)
{
    uint8_t table_frequencies[MODEL_MAX_CLASSES + 1], leave_out_frequencies[MODEL_MAX_CLASSES + 1];
    update_group_counts(encoder, entries, count, 1);
    uint32_t group_count = quantize_frequencies(encoder, table_frequencies);
    if (group_count >= min_group_count) {
        g_array_append_val(table->keys, key);
        g_byte_array_append(table->frequencies, table_frequencies, encoder->class_count + 1);
    } else {
        memset(table_frequencies, 0, encoder->class_count);
        table_frequencies[encoder->class_count] = GROUP_COUNT_UNSEEN_KEY;
    }
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && encoder->rows[entries[end].row].sampling_group ==
                                  encoder->rows[entries[first].row].sampling_group)
            end++;
        if (group_count < LEAVE_OUT_GROUP_LIMIT) {
            update_group_counts(encoder, entries + first, end - first, -1);
            quantize_frequencies(encoder, leave_out_frequencies);
            update_group_counts(encoder, entries + first, end - first, 1);
        }
        for (size_t i = first; i < end; i++)
            write_bins(encoder, entries[i].row,
                       group_count < LEAVE_OUT_GROUP_LIMIT &&
                               encoder->rows[entries[i].row].partition == PARTITION_TRAIN
                           ? leave_out_frequencies
                           : table_frequencies);
    }
    memset(encoder->group_counts, 0, encoder->class_count * sizeof(*encoder->group_counts));
}

static size_t count_training_keys(const dataset_row_t *rows, const sort_entry_t *entries, size_t count)
{
    size_t key_count = 0;
    for (size_t i = 0, last = 0; i < count; i++) {
        if (rows[entries[i].row].partition == PARTITION_TRAIN) {
            key_count += key_count == 0 || entries[i].key != entries[last].key;
            last = i;
        }
    }
    return key_count;
}

void target_encoding_build(const samples_t *samples, size_t column, const dataset_row_t *rows,
                           const sort_entry_t *by_sampling_group, size_t class_count, const GArray *prior,
                           target_encoding_table_t *table, uint8_t *bins)
{
    g_autofree sort_entry_t *entries = g_new(sort_entry_t, samples->row_count);
    size_t count = 0;
    for (size_t i = 0; i < samples->row_count; i++) {
        double value = samples_get_value(samples, by_sampling_group[i].row, column);
        if (is_value_suppressed(value))
            bins[class_count * samples->row_count + by_sampling_group[i].row] = GROUP_COUNT_UNSEEN_KEY;
        else if (value != FEATURE_MISSING)
            entries[count++] = (sort_entry_t){ value_to_category_key(value), by_sampling_group[i].row };
    }
    sort_keyed_rows(entries, count);

    *table = (target_encoding_table_t){ g_array_new(false, false, sizeof(uint64_t)), g_byte_array_new() };
    target_encoder_t encoder = { rows, samples->row_count, class_count, bins };
    uint32_t min_group_count = count_training_keys(rows, entries, count) > HIGH_CARDINALITY_KEYS ? 2 : 1;
    const sort_entry_t *priors = prior ? (const sort_entry_t *)prior->data : nullptr;
    size_t prior_count = prior ? prior->len : 0;
    for (size_t first = 0, end, p = 0; first < count || p < prior_count; first = end) {
        bool has_rows = first < count && (p == prior_count || entries[first].key <= priors[p].key);
        uint64_t key = has_rows ? entries[first].key : priors[p].key;
        for (; p < prior_count && priors[p].key == key; p++)
            encoder.group_counts[priors[p].row]++;
        end = has_rows ? sort_find_run_end(entries, count, first) : first;
        encode_key(&encoder, key, entries + first, end - first, min_group_count, table);
    }
}

void target_encoding_clear(target_encoding_table_t *table)
{
    if (table->keys) {
        g_array_unref(table->keys);
        g_byte_array_unref(table->frequencies);
    }
    *table = (target_encoding_table_t){};
}
