#include "learn/tree/matrix.h"

#include "model/input.h"

/* Samples gathered per batch, so that their matrix rows stay in the L1 cache. */
enum {
    GATHER_BATCH_SIZE = 256
};

static size_t compute_gcd(size_t a, size_t b)
{
    return b ? compute_gcd(b, a % b) : a;
}

/* A golden-ratio stride distributes adjacent inputs, such as one column's target encoding, evenly over the
 * row. */
static void permute_inputs(matrix_t *matrix)
{
    size_t step = 1 + (size_t)((double)matrix->width * 0.382);
    while (compute_gcd(matrix->width, step) != 1)
        step++;
    matrix->positions = g_new(uint16_t, matrix->width);
    matrix->inputs = g_new(uint16_t, matrix->width);
    for (size_t input = 0; input < matrix->width; input++) {
        matrix->positions[input] = input * step % matrix->width;
        matrix->inputs[matrix->positions[input]] = input;
    }
}

matrix_t matrix_new(const column_selection_t *selection, size_t row_count)
{
    matrix_t matrix = {};
    for (size_t c = 0; c < selection->column_count; c++)
        matrix.width += dataset_get_column(selection->dataset, selection->columns[c])->input_count;
    matrix.stride = matrix.width > MATRIX_LANES ? matrix.width + MATRIX_LANES : MATRIX_LANES;
    permute_inputs(&matrix);
    matrix.bins = g_malloc0_n(row_count + 1, matrix.stride);
    return matrix;
}

void matrix_clear(matrix_t *matrix)
{
    g_free(matrix->bins);
    g_free(matrix->positions);
    g_free(matrix->inputs);
}

/* Fills eight positions of each sample's row with one store. */
static void gather_word(uint8_t *destination, size_t stride, const uint8_t *const *sources,
                        const augmented_sample_t *samples, size_t count)
{
    const uint8_t *local_sources[sizeof(uint64_t)];
    memcpy(local_sources, sources, sizeof(local_sources));
    for (size_t i = 0; i < count; i++) {
        uint64_t word = 0;
        for (size_t byte = 0; byte < sizeof(word); byte++)
            word |= (uint64_t)local_sources[byte][samples[i].row] << 8 * byte;
        word = GUINT64_TO_LE(word);
        memcpy(destination + i * stride, &word, sizeof(word));
    }
}

/* A masked payload feature is missing, as in a header-only capture. A masked port is replaced by a port that
 * is not in the target encoding table. */
static void mask_column(uint8_t *destination, const uint16_t *positions, const dataset_column_t *column,
                        uint32_t row)
{
    destination[positions[0]] = column->replacement_bins[row % REPLACEMENT_BIN_COUNT];
    for (size_t input = 1; input < column->input_count; input++)
        destination[positions[input]] = GROUP_COUNT_MISSING;
    if (column->input_count > 1 && !(column->flags & FEATURE_USES_PAYLOAD))
        destination[positions[column->input_count - 1]] = GROUP_COUNT_UNSEEN_KEY;
}

static void apply_masks(const matrix_t *matrix, const column_selection_t *selection, uint8_t *destination,
                        const augmented_sample_t *samples, size_t count)
{
    uint16_t masked_indexes[MASK_COUNT][GATHER_BATCH_SIZE]; /* By column flags: the samples that mask it. */
    size_t masked_counts[MASK_COUNT] = {};
    const uint16_t *positions = matrix->positions;
    for (size_t flags = 1; flags < MASK_COUNT; flags++) {
        for (size_t i = 0; i < count; i++) {
            masked_indexes[flags][masked_counts[flags]] = i;
            masked_counts[flags] += (samples[i].mask & flags) != 0;
        }
    }
    for (size_t c = 0; c < selection->column_count; c++) {
        const dataset_column_t *column = dataset_get_column(selection->dataset, selection->columns[c]);
        for (const uint16_t *i = masked_indexes[column->flags];
             i < masked_indexes[column->flags] + masked_counts[column->flags]; i++)
            mask_column(destination + *i * matrix->stride, positions, column, samples[*i].row);
        positions += column->input_count;
    }
}

/* Returns the bin array of the input at each position, padded with 8 valid pointers for gather_word. */
static const uint8_t **list_sources(const matrix_t *matrix, const column_selection_t *selection)
{
    const uint8_t **sources = g_new0(const uint8_t *, matrix->width + sizeof(uint64_t));
    const uint16_t *position = matrix->positions;
    for (size_t c = 0; c < selection->column_count; c++) {
        const dataset_column_t *column = dataset_get_column(selection->dataset, selection->columns[c]);
        for (size_t input = 0; input < column->input_count; input++)
            sources[*position++] = dataset_get_bins(selection->dataset, column, selection->phase, input);
    }
    for (size_t padding = 0; padding < sizeof(uint64_t); padding++)
        sources[matrix->width + padding] = sources[0];
    return sources;
}

void matrix_gather(const matrix_t *matrix, const column_selection_t *selection,
                   const augmented_sample_t *samples, size_t count)
{
    g_autofree const uint8_t **sources = list_sources(matrix, selection);
    for (size_t first = 0; first < count; first += GATHER_BATCH_SIZE) {
        size_t batch_size = MIN(count - first, GATHER_BATCH_SIZE);
        uint8_t *destination = matrix->bins + first * matrix->stride;
        for (size_t position = 0; position < matrix->width; position += sizeof(uint64_t))
            gather_word(destination + position, matrix->stride, sources + position, samples + first,
                        batch_size);
        apply_masks(matrix, selection, destination, samples + first, batch_size);
        for (size_t i = 0; i < batch_size && matrix->width > MATRIX_LANES; i++)
            memcpy(destination + i * matrix->stride + matrix->width, destination + i * matrix->stride,
                   MATRIX_LANES);
    }
}
