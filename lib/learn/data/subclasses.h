/* Assigns each row its subclass: the pair of its class and its application, which is what the trees learn. */
#pragma once

#include "learn/data/data_split.h"

/** Sets the hierarchy and application names of `data_split`, whose class indexes must be assigned, and the
 * subclass of each of `rows`. With more than MODEL_MAX_CLASSES pairs, those with the fewest rows lose their
 * application. */
void subclasses_assign(data_split_t *data_split, const samples_t *samples, const learn_options_t *options,
                       dataset_row_t *rows);
