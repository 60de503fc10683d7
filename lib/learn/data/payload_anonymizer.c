#include "learn/data/payload_anonymizer.h"

#include "base/keyed_sort.h"
#include "base/rng.h"
#include "learn/data/samples_layout.h"

/* A byte mask has bit i set for byte i, counted from the start of the payload. */
enum {
    BYTE_MASK_COUNT = 1 << PAYLOAD_MAX_STORED_BYTES
};

/* A feature whose value is a big-endian range of payload bytes, shifted left by `shift` bits. */
typedef struct {
    const char *suffix;
    unsigned first_byte, byte_count, shift;
} payload_feature_t;

static const payload_feature_t payload_features[] = {
    { "first_1", 0, 1, 1 }, { "first_2", 0, 2 }, { "first_4", 0, 4 }, { "first_3to4", 2, 2 },
    { "byte_1", 0, 1 },     { "byte_2", 1, 1 },  { "byte_3", 2, 1 },  { "byte_4", 3, 1 },
};
static const char *const side_prefixes[SIDE_COUNT] = { "client_", "server_" };

/* The payload bytes of one side of one row. */
typedef struct {
    uint32_t bytes; /* Big-endian. */
    uint8_t known_mask, kept_mask;
    uint32_t kept_row_count; /* Rows with the same value of the kept bytes. */
} row_payload_t;

static const payload_feature_t *find_payload_feature(const char *name, side_t side)
{
    for (size_t i = 0; g_str_has_prefix(name, side_prefixes[side]) && i < G_N_ELEMENTS(payload_features); i++)
        if (g_str_equal(name + strlen(side_prefixes[side]), payload_features[i].suffix))
            return &payload_features[i];
    return nullptr;
}

unsigned payload_anonymizer_get_byte_count(const char *name)
{
    const payload_feature_t *feature =
        find_payload_feature(name, SIDE_CLIENT) ?: find_payload_feature(name, SIDE_SERVER);
    return feature ? feature->byte_count : 0;
}

static unsigned get_byte_mask(const payload_feature_t *feature)
{
    return ((1U << feature->byte_count) - 1) << feature->first_byte;
}

static uint32_t expand_byte_mask(unsigned byte_mask)
{
    uint32_t bits = 0;
    for (unsigned i = 0; i < PAYLOAD_MAX_STORED_BYTES; i++)
        bits = bits << 8 | (byte_mask >> i & 1 ? 0xff : 0);
    return bits;
}

static bool is_exact_value(const payload_feature_t *feature, double value)
{
    return value >= 0 && value < (double)(UINT64_C(1) << (8 * feature->byte_count + feature->shift)) &&
           !is_value_suppressed(value);
}

static void read_column(const samples_t *samples, size_t column, const payload_feature_t *feature,
                        bool include_test_rows, row_payload_t *payloads)
{
    unsigned shift = 8 * (PAYLOAD_MAX_STORED_BYTES - feature->first_byte - feature->byte_count);
    for (size_t r = 0; r < samples->row_count; r++) {
        double value = samples_get_value(samples, r, column);
        if (is_exact_value(feature, value) && (include_test_rows || !samples_get_row(samples, r)->is_test)) {
            payloads[r].bytes |= (uint32_t)value >> feature->shift << shift;
            payloads[r].known_mask |= get_byte_mask(feature);
        }
    }
}

static bool is_run_common(const samples_t *samples, const sort_entry_t *run, size_t count)
{
    uint32_t groups[PAYLOAD_MIN_GROUPS];
    size_t group_count = 0;
    for (size_t i = 0; i < count && group_count < PAYLOAD_MIN_GROUPS; i++) {
        groups[group_count] = samples_get_row(samples, run[i].row)->group;
        size_t first_match = 0;
        while (groups[first_match] != groups[group_count])
            first_match++;
        group_count += first_match == group_count;
    }
    return count >= PAYLOAD_MIN_ROWS && group_count == PAYLOAD_MIN_GROUPS;
}

/* Keeps the bytes of `byte_mask` in each row where their value is common, unless the row already keeps more
 * bytes, or as many with a more frequent value. */
static void keep_common_values(const samples_t *samples, unsigned byte_mask, row_payload_t *payloads,
                               sort_entry_t *entries)
{
    size_t count = 0;
    uint32_t bits = expand_byte_mask(byte_mask);
    for (uint32_t r = 0; r < samples->row_count; r++)
        if ((payloads[r].known_mask & byte_mask) == byte_mask)
            entries[count++] = (sort_entry_t){ payloads[r].bytes & bits, r };
    sort_keyed_rows(entries, count);
    for (size_t first = 0, end; first < count; first = end) {
        end = sort_find_run_end(entries, count, first);
        if (!is_run_common(samples, entries + first, end - first))
            continue;
        for (size_t i = first; i < end; i++) {
            row_payload_t *payload = &payloads[entries[i].row];
            int gain = __builtin_popcount(byte_mask) - __builtin_popcount(payload->kept_mask);
            if (gain > 0 || (gain == 0 && end - first > payload->kept_row_count)) {
                payload->kept_mask = byte_mask;
                payload->kept_row_count = end - first;
            }
        }
    }
}

/* Randomizes `value` from the low nibble of the first byte in `rare_mask` to its end. */
static double suppress_value(const payload_feature_t *feature, double value, unsigned rare_mask, rng_t *rng)
{
    unsigned byte_count = feature->first_byte + feature->byte_count - __builtin_ctz(rare_mask);
    uint64_t random_bits = ((UINT64_C(1) << (8 * byte_count - 4)) - 1) << feature->shift;
    return (double)(((uint64_t)value & ~random_bits) | (rng_next(rng) & random_bits)) + 0.5;
}

static double *anonymize_column(const samples_t *samples, size_t column, const payload_feature_t *feature,
                                const row_payload_t *payloads)
{
    double *values = g_new(double, samples->row_count + 1);
    rng_t rng = rng_from_seed(column, 0);
    for (size_t r = 0; r < samples->row_count; r++) {
        unsigned rare_mask = get_byte_mask(feature) & payloads[r].known_mask & ~payloads[r].kept_mask;
        values[r] = samples_get_value(samples, r, column);
        if (rare_mask && is_exact_value(feature, values[r]))
            values[r] = suppress_value(feature, values[r], rare_mask, &rng);
    }
    return values;
}

static void anonymize_side(const samples_t *samples, side_t side, bool include_test_rows, double **columns)
{
    g_autofree row_payload_t *payloads = g_new0(row_payload_t, samples->row_count + 1);
    bool has_payload_columns = false;
    for (size_t c = 0; c < samples->column_count; c++) {
        const payload_feature_t *feature = find_payload_feature(samples->columns[c].name, side);
        if (feature)
            read_column(samples, c, feature, include_test_rows, payloads);
        has_payload_columns |= feature != nullptr;
    }
    if (!has_payload_columns)
        return;
    g_autofree sort_entry_t *entries = g_new(sort_entry_t, samples->row_count + 1);
    for (unsigned byte_mask = 1; byte_mask < BYTE_MASK_COUNT; byte_mask++)
        keep_common_values(samples, byte_mask, payloads, entries);
    for (size_t c = 0; c < samples->column_count; c++) {
        const payload_feature_t *feature = find_payload_feature(samples->columns[c].name, side);
        if (feature)
            columns[c] = anonymize_column(samples, c, feature, payloads);
    }
}

samples_t *payload_anonymizer_new_view(const samples_t *samples, bool include_test_rows)
{
    samples_t *view = g_memdup2(samples, sizeof(*samples));
    view->replaced_columns = g_new0(double *, samples->column_count + 1);
    for (side_t side = 0; side < SIDE_COUNT; side++)
        anonymize_side(samples, side, include_test_rows, view->replaced_columns);
    return view;
}

void payload_anonymizer_free_view(samples_t *view)
{
    if (!view)
        return;
    for (size_t c = 0; c < view->column_count; c++)
        g_free(view->replaced_columns[c]);
    g_free(view->replaced_columns);
    g_free(view);
}
