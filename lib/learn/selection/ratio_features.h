/* Feature construction before FSMS. A tree compares one input with a threshold, so it cannot represent a
 * quotient such as bytes per second / packets per second. This adds the most informative quotients of a
 * table's numeric columns as candidates. Registry features are not divided: the registry defines its own
 * quotients, and its features have masks and costs. */
#pragma once

#include "learn/data/data_split.h"

enum {
    RATIO_FEATURES_MAX_COUNT = 4
};

typedef struct {
    uint32_t numerator, denominator; /* Column indexes. */
} ratio_operands_t;

typedef struct {
    samples_t *view; /* The original columns, then one for each ratio. Read-only. */
    size_t first_column, count;
    ratio_operands_t operands[RATIO_FEATURES_MAX_COUNT];
} ratio_features_t;

/** Selects up to `max_count` ratios on the training rows of `data_split`. `samples` must outlive the result.
 */
ratio_features_t ratio_features_new(const samples_t *samples, const data_split_t *data_split,
                                    size_t max_count);
void ratio_features_clear(ratio_features_t *ratios);

/** Returns nullptr if `column` of ratios->view is an original column. */
static inline const ratio_operands_t *ratio_features_get_operands(const ratio_features_t *ratios,
                                                                  size_t column)
{
    return column - ratios->first_column < ratios->count ? &ratios->operands[column - ratios->first_column]
                                                         : nullptr;
}
