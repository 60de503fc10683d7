/* The read-only memory block that all workers use: column-major, one byte (bin) per value. It starts with a
 * dataset_t, and uses offsets from that header instead of pointers. */
#pragma once

#include <glib.h>

#include "base/rng.h"
#include "learn/hyperparameters.h"
#include "model/hierarchy.h"

/** The evaluation ensemble is trained without the test rows. The final ensemble, if any, includes them. */
typedef enum {
    PHASE_EVALUATION,
    PHASE_FINAL,
    PHASE_COUNT
} dataset_phase_t;

enum {
    BIN_COUNT = 256,
    MASK_COUNT = 4,
    REPLACEMENT_BIN_COUNT = 64,
    SUBCLASS_UNTRAINED = UINT8_MAX /* Of a test row whose application is in no training row. */
};

typedef enum {
    PARTITION_TRAIN,
    PARTITION_VALIDATION,
    PARTITION_TEST
} dataset_partition_t;

typedef struct {
    uint32_t sampling_group; /* Rows are assigned to shards by this id; usually the row's group. */
    float weight;
    uint8_t label; /* The class index. */
    uint8_t partition;
    uint8_t subclass;
} dataset_row_t;

/** A row in which the columns with any of the feature flags in `mask` are masked. Mask 0 is the original
 * row. */
typedef struct {
    uint32_t row;
    float weight;
    uint16_t mask;
    uint16_t label; /* What the trees learn: the subclass of the row. */
} augmented_sample_t;

typedef struct {
    uint64_t offset, count;
} dataset_span_t;

/** Weighted moments of one column in one class, excluding missing values. */
typedef struct {
    double weight, mean, variance;
} dataset_moments_t;

typedef struct {
    uint64_t bins_offset;                   /* One byte per row. */
    uint64_t encoding_offsets[PHASE_COUNT]; /* One byte per row for each target-encoded input. */
    uint64_t moments_offset;                /* One entry per class, for the pooled Fisher score only. */
    uint32_t input_count;                   /* 1, plus any target-encoded inputs. */
    uint32_t flags;
    uint8_t replacement_bins[REPLACEMENT_BIN_COUNT]; /* Used when masked, indexed by row modulo the count. */
} dataset_column_t;

typedef struct {
    uint64_t size, seed;
    hyperparameters_t hyperparameters; /* A mask that matches no column has weight 0. */
    uint32_t shard_count, row_count, column_count;
    uint32_t class_count; /* Labels that occur only in test rows have higher indexes. */
    class_hierarchy_t hierarchy;
    float min_weight[PHASE_COUNT]; /* For dataset_augment_sample, when sampling a shard. */
    uint64_t columns_offset, rows_offsets[PHASE_COUNT];
    dataset_span_t search, validation, test; /* Arrays of augmented_sample_t. */
} dataset_t;

/** Independent random number streams. */
typedef enum {
    RNG_STREAM_SPLIT,
    RNG_STREAM_SHUFFLE,
    RNG_STREAM_SAMPLE_LISTS,
    RNG_STREAM_FOLDS,
    RNG_STREAM_SHARD,
    RNG_STREAM_SUBSAMPLE,
    RNG_STREAM_THRESHOLDS
} rng_stream_t;

static inline rng_t dataset_make_rng(uint64_t seed, rng_stream_t stream, uint32_t index)
{
    return rng_from_seed(seed, (uint64_t)stream << 32 | index);
}

/** Derives a deterministic generator from `stream_rng` and `sampling_group`. */
static inline rng_t dataset_make_group_rng(rng_t stream_rng, uint32_t sampling_group)
{
    return (rng_t){ stream_rng.state ^ (sampling_group * UINT64_C(0xd1342543de82ef95)) };
}

static inline const void *dataset_resolve_offset(const dataset_t *dataset, uint64_t offset)
{
    return (const char *)dataset + offset;
}

static inline const dataset_row_t *dataset_get_rows(const dataset_t *dataset, dataset_phase_t phase)
{
    return dataset_resolve_offset(dataset, dataset->rows_offsets[phase]);
}

static inline const dataset_column_t *dataset_get_column(const dataset_t *dataset, size_t index)
{
    return (const dataset_column_t *)dataset_resolve_offset(dataset, dataset->columns_offset) + index;
}

static inline const uint8_t *dataset_get_bins(const dataset_t *dataset, const dataset_column_t *column,
                                              dataset_phase_t phase, size_t input)
{
    return dataset_resolve_offset(dataset,
                                  input ? column->encoding_offsets[phase] + (input - 1) * dataset->row_count
                                        : column->bins_offset);
}

static inline augmented_sample_t dataset_make_unmasked_sample(const dataset_row_t *rows, uint32_t row)
{
    return (augmented_sample_t){ row, rows[row].weight, 0, rows[row].subclass };
}

/** Whether `row` is in the training shard of tree `tree_index`. `shard_rng` is that tree's RNG_STREAM_SHARD
 * generator. */
static inline bool dataset_is_in_shard(const dataset_t *dataset, rng_t shard_rng, uint32_t tree_index,
                                       const dataset_row_t *row)
{
    rng_t rng = dataset_make_group_rng(shard_rng, row->sampling_group);
    if (dataset->hyperparameters.shard_fraction > 0)
        return (row->partition == PARTITION_TRAIN) &
               (rng_next_double(&rng) < dataset->hyperparameters.shard_fraction);
    return row->partition == PARTITION_TRAIN && row->sampling_group % dataset->shard_count == tree_index;
}

/** Writes up to MASK_COUNT augmented copies of `unmasked` to `samples`, and returns their count. A sample
 * with weight < min_weight is kept with probability weight / min_weight and gets min_weight, so the expected
 * total weight is unchanged. */
static inline size_t dataset_augment_sample(const hyperparameters_t *hyperparameters,
                                            augmented_sample_t unmasked, float min_weight, rng_t *rng,
                                            augmented_sample_t *samples)
{
    size_t count = 0;
    float threshold = min_weight * (float)rng_next_double(rng);
    for (uint16_t mask = 0; mask < MASK_COUNT; mask++) {
        float weight = unmasked.weight * hyperparameters->mask_weights[mask];
        samples[count] = (augmented_sample_t){ unmasked.row, MAX(weight, min_weight), mask, unmasked.label };
        count += weight > threshold;
    }
    return count;
}
