/* Linear-time radix sort of integers. With qsort, the quartiles would cost more than all other features
 * together. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/** Sorts `values` in ascending order. `scratch` must have `count` elements. */
void sort_values(uint64_t *values, uint64_t *scratch, size_t count);
