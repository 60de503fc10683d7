#include "learn/data/bins.h"

#include "base/keyed_sort.h"
#include "model/input.h"

typedef struct {
    float value;
    double weight;
} distinct_value_t;

static size_t list_distinct_values(const uint32_t *ordered_bits, const uint32_t *rows, size_t row_count,
                                   distinct_value_t *distinct)
{
    g_autofree sort_entry_t *sorted = g_new(sort_entry_t, row_count);
    size_t present_count = 0, count = 0;
    for (size_t i = 0; i < row_count; i++) {
        sorted[present_count] = (sort_entry_t){ ordered_bits[rows[i]] };
        present_count += ordered_bits[rows[i]] != float_to_ordered_bits(INPUT_MISSING);
    }
    sort_keyed_rows(sorted, present_count);
    for (size_t first = 0, end; first < present_count; first = end) {
        end = sort_find_run_end(sorted, present_count, first);
        /* Cap the weight, so that a frequent value fills at most one bin. */
        double weight = MIN((double)(end - first), 1 + (double)present_count / BIN_COUNT);
        distinct[count++] = (distinct_value_t){ ordered_bits_to_float(sorted[first].key), weight };
    }
    return count;
}

static float compute_midpoint(float low, float high)
{
    float middle = (float)(((double)low + high) / 2);
    return middle < high ? middle : low;
}

void bin_edges_fit(bin_edges_t *edges, const uint32_t *ordered_bits, const uint32_t *rows, size_t row_count)
{
    g_autofree distinct_value_t *distinct = g_new(distinct_value_t, row_count);
    size_t count = list_distinct_values(ordered_bits, rows, row_count, distinct);
    double remaining_weight = 0, bin_weight = 0;
    for (size_t i = 0; i < count; i++)
        remaining_weight += distinct[i].weight;

    *edges = (bin_edges_t){ 1, { INPUT_MISSING } };
    for (size_t i = 0; i + 1 < count && edges->count < BIN_COUNT - 1; i++) {
        size_t remaining_bins = BIN_COUNT - edges->count;
        bin_weight += distinct[i].weight;
        if (count - i <= remaining_bins ||
            bin_weight + distinct[i + 1].weight / 2 >= remaining_weight / (double)remaining_bins) {
            edges->values[edges->count++] = compute_midpoint(distinct[i].value, distinct[i + 1].value);
            remaining_weight -= bin_weight;
            bin_weight = 0;
        }
    }
}

enum {
    PREFIX_BITS = 16,
    PREFIX_COUNT = 1 << PREFIX_BITS
};

/* A lookup table on the top PREFIX_BITS bits leaves few candidate edges, usually one. A binary search
 * selects among them. */
void bin_edges_apply(const bin_edges_t *edges, const uint32_t *ordered_bits, size_t count, uint8_t *bins)
{
    uint32_t edge_bits[2 * BIN_COUNT];
    uint8_t edges_below[PREFIX_COUNT];
    size_t filled = 0, prefix_edge_count = 0, max_prefix_edge_count = 0;
    memset(edge_bits, 0xff, sizeof(edge_bits));
    for (size_t c = 0; c < edges->count; c++) {
        edge_bits[c] = float_to_ordered_bits(edges->values[c]);
        size_t end = (edge_bits[c] >> (32 - PREFIX_BITS)) + 1;
        memset(edges_below + filled, (int)c, end - filled);
        prefix_edge_count = end == filled ? prefix_edge_count + 1 : 1;
        max_prefix_edge_count = MAX(max_prefix_edge_count, prefix_edge_count);
        filled = end;
    }
    memset(edges_below + filled, (int)edges->count, PREFIX_COUNT - filled);

    for (size_t r = 0; r < count; r++)
        bins[r] = edges_below[ordered_bits[r] >> (32 - PREFIX_BITS)];
    for (size_t step = (size_t)1 << (g_bit_storage(max_prefix_edge_count) - 1); step > 0; step /= 2)
        for (size_t r = 0; r < count; r++)
            bins[r] += (ordered_bits[r] > edge_bits[bins[r] + step - 1]) * step;
}
