/* The assignment of groups to cross-validation folds. */
#pragma once

#include "learn/data/samples.h"

/** Returns the fold of each group, by group id. Groups are stratified by their rarest class. The caller frees
 * the result. */
uint32_t *folds_assign_groups(const samples_t *samples, uint32_t fold_count, uint64_t seed);

/** Returns a read-only view of `samples` in which exactly the rows of `fold` are test rows. */
samples_t *folds_new_view(const samples_t *samples, const uint32_t *group_folds, uint32_t fold);
void folds_free_view(samples_t *view);
