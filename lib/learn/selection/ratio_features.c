#include "learn/selection/ratio_features.h"

#include <math.h>

#include "base/keyed_sort.h"
#include "learn/data/samples_layout.h"
#include "model/ensemble.h"

/* Scoring takes MAX_OPERANDS^2 / 2 sorts of at most MAX_SCORED_ROWS values, for a table of any size. */
enum {
    MAX_OPERANDS = 32,
    MAX_SCORED_ROWS = 8192,
    MIN_ROWS_PER_BIN = 32,
    MAX_SCORED_BINS = 128
};

/* In bits per row. A smaller gain over both operands may be sampling noise. */
static constexpr double MIN_INFORMATION_GAIN = 0.02;

typedef struct {
    const samples_t *samples;
    const data_split_t *data_split;
    GArray *rows; /* uint32_t: a sample of the training rows. */
    sort_entry_t *entries;
} ratio_scorer_t;

typedef struct {
    ratio_operands_t operands;
    double score;   /* Lower is better. */
    double *values; /* For an operand: its values in the scored rows. */
} scored_candidate_t;

static GArray *sample_training_rows(const samples_t *samples, const data_split_t *data_split)
{
    GArray *rows = g_array_new(false, false, sizeof(uint32_t));
    rng_t rng = rng_from_seed(0, 0);
    for (uint32_t r = 0; r < samples->row_count; r++)
        if (data_split->rows[PHASE_EVALUATION][r].partition != PARTITION_TEST &&
            rng_next_below(&rng, samples->row_count - data_split->test_row_count) < MAX_SCORED_ROWS)
            g_array_append_val(rows, r);
    return rows;
}

/* Returns the entropy of the class, in bits per row, given the equal-frequency bin of `values`. */
static double compute_conditional_entropy(const ratio_scorer_t *scorer, const double *values)
{
    size_t count = scorer->rows->len, min_bin_size = MAX(count / MAX_SCORED_BINS, MIN_ROWS_PER_BIN);
    for (size_t i = 0; i < count; i++)
        scorer->entries[i] =
            (sort_entry_t){ value_to_ordered_bits(values[i]), g_array_index(scorer->rows, uint32_t, i) };
    sort_keyed_rows(scorer->entries, count);
    double entropy = 0;
    for (size_t first = 0, end; first < count; first = end) {
        end = sort_find_run_end(scorer->entries, count, MIN(first + min_bin_size, count) - 1);
        uint32_t class_counts[MODEL_MAX_CLASSES] = {};
        for (size_t i = first; i < end; i++)
            class_counts[scorer->data_split->rows[PHASE_EVALUATION][scorer->entries[i].row].label]++;
        for (size_t c = 0; c < scorer->data_split->class_count; c++)
            entropy -= class_counts[c] ? class_counts[c] * log2(class_counts[c] / (double)(end - first)) : 0;
    }
    return entropy / (double)count;
}

static int compare_scores(const void *a, const void *b)
{
    const scored_candidate_t *x = a, *y = b;
    return (x->score > y->score) - (x->score < y->score);
}

static void clear_candidate(void *candidate)
{
    g_free(((scored_candidate_t *)candidate)->values);
}

/* Returns the MAX_OPERANDS numeric columns with the lowest conditional entropy, each as a numerator. */
static GArray *list_operands(const ratio_scorer_t *scorer)
{
    GArray *operands = g_array_new(false, false, sizeof(scored_candidate_t));
    g_array_set_clear_func(operands, clear_candidate);
    for (uint32_t c = 0; c < scorer->samples->column_count; c++) {
        const feature_info_t *info = samples_get_column(scorer->samples, c);
        if (info->kind != FEATURE_NUMERIC || feature_find(info->name) >= 0)
            continue;
        scored_candidate_t operand = { { c }, .values = g_new(double, scorer->rows->len) };
        for (size_t i = 0; i < scorer->rows->len; i++)
            operand.values[i] =
                samples_get_value(scorer->samples, g_array_index(scorer->rows, uint32_t, i), c);
        operand.score = compute_conditional_entropy(scorer, operand.values);
        g_array_sort(g_array_append_val(operands, operand), compare_scores);
        g_array_set_size(operands, MIN(operands->len, MAX_OPERANDS));
    }
    return operands;
}

/* Returns the ratios that are more informative than both of their operands, in descending order of gain. */
static GArray *score_ratios(const ratio_scorer_t *scorer)
{
    g_autoptr(GArray) operands = list_operands(scorer);
    GArray *ratios = g_array_new(false, false, sizeof(scored_candidate_t));
    g_autofree double *values = g_new(double, scorer->rows->len);
    for (size_t a = 0; a < operands->len; a++) {
        for (size_t b = a + 1; b < operands->len; b++) {
            const scored_candidate_t *numerator = &g_array_index(operands, scored_candidate_t, a),
                                     *denominator = &g_array_index(operands, scored_candidate_t, b);
            for (size_t i = 0; i < scorer->rows->len; i++)
                values[i] = compute_ratio(numerator->values[i], denominator->values[i]);
            scored_candidate_t ratio = { { numerator->operands.numerator, denominator->operands.numerator },
                                         compute_conditional_entropy(scorer, values) - numerator->score };
            if (ratio.score < -MIN_INFORMATION_GAIN)
                g_array_append_val(ratios, ratio);
        }
    }
    g_array_sort(ratios, compare_scores);
    return ratios;
}

static bool has_column(const samples_t *samples, const char *name)
{
    for (size_t c = 0; c < samples->column_count; c++)
        if (g_str_equal(samples->columns[c].name, name))
            return true;
    return false;
}

/* Skips a ratio whose name is too long or is already in use. */
static void append_ratio(ratio_features_t *ratios, ratio_operands_t operands)
{
    samples_t *view = ratios->view;
    g_autofree char *name = g_strdup_printf("%s / %s", view->columns[operands.numerator].name,
                                            view->columns[operands.denominator].name);
    if (!ensemble_name_is_valid(name) || has_column(view, name))
        return;
    double *values = g_new(double, view->row_count);
    for (size_t first = 0; first < view->row_count; first += BLOCK_ROWS) {
        const uint32_t *numerators = samples_get_cells(view, first / BLOCK_ROWS, operands.numerator),
                       *denominators = samples_get_cells(view, first / BLOCK_ROWS, operands.denominator);
        for (size_t r = 0; r < MIN(view->row_count - first, BLOCK_ROWS); r++)
            values[first + r] =
                compute_ratio(ordered_bits_to_float(numerators[r]), ordered_bits_to_float(denominators[r]));
    }
    view->replaced_columns[view->column_count] = values;
    view->columns[view->column_count++] =
        (feature_info_t){ .name = g_steal_pointer(&name), .kind = FEATURE_NUMERIC };
    ratios->operands[ratios->count++] = operands;
}

ratio_features_t ratio_features_new(const samples_t *samples, const data_split_t *data_split,
                                    size_t max_count)
{
    size_t capacity = samples->column_count + RATIO_FEATURES_MAX_COUNT;
    ratio_features_t ratios = { g_memdup2(samples, sizeof(*samples)), samples->column_count };
    ratios.view->columns = g_new0(feature_info_t, capacity);
    ratios.view->replaced_columns = g_new0(double *, capacity);
    for (size_t c = 0; c < samples->column_count; c++) {
        ratios.view->columns[c] = samples->columns[c];
        ratios.view->replaced_columns[c] = samples->replaced_columns ? samples->replaced_columns[c] : nullptr;
    }
    if (max_count == 0)
        return ratios;

    g_autoptr(GArray) rows = sample_training_rows(samples, data_split);
    g_autofree sort_entry_t *entries = g_new(sort_entry_t, rows->len);
    g_autoptr(GArray) scored = score_ratios(&(ratio_scorer_t){ samples, data_split, rows, entries });
    for (size_t i = 0; i < scored->len && ratios.count < MIN(max_count, RATIO_FEATURES_MAX_COUNT); i++)
        append_ratio(&ratios, g_array_index(scored, scored_candidate_t, i).operands);
    return ratios;
}

void ratio_features_clear(ratio_features_t *ratios)
{
    if (!ratios->view)
        return;
    for (size_t c = ratios->first_column; c < ratios->view->column_count; c++) {
        g_free((char *)ratios->view->columns[c].name);
        g_free(ratios->view->replaced_columns[c]);
    }
    g_free(ratios->view->columns);
    g_free(ratios->view->replaced_columns);
    g_free(ratios->view);
    *ratios = (ratio_features_t){};
}
