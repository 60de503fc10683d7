/* Conversion of feature values to tree inputs. Training and inference use the same functions. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "feature/feature.h"

enum {
    ENSEMBLE_MAX_INPUTS = 1 << 12,
    TREE_MAX_NODES = 1 << 20,
    MAX_VOTE_WEIGHT = 255, /* Votes are integers, so their sum is independent of the order of addition. */
};

/** Reserved values of the last input of a target-encoded feature. Higher values are quantized group
 * counts. */
enum {
    GROUP_COUNT_MISSING,
    GROUP_COUNT_UNSEEN_KEY
};

/** A quantized class frequency is 0 for no group, and otherwise 1 + round(fraction * FREQUENCY_STEPS). */
enum {
    FREQUENCY_STEPS = 15
};

/** Returns the input count of a target-encoded feature: the raw value, one frequency per class and the group
 * count. */
static inline size_t get_encoded_input_count(size_t class_count)
{
    return class_count + 2;
}

constexpr float INPUT_MISSING = -FLT_MAX;

static inline uint64_t value_to_category_key(double value)
{
    return value >= 0 && value < 0x1p63 ? (uint64_t)(int64_t)value : UINT64_MAX;
}

/** Returns the quotient of two feature values, each rounded to float as in training. It is missing unless
 * numerator >= 0 and denominator > 0, because tables also write -1 for an absent value. */
static inline double compute_ratio(double numerator, double denominator)
{
    return numerator >= 0 && denominator >= FLT_MIN && numerator <= FLT_MAX && denominator <= FLT_MAX
               ? (double)(float)numerator / (float)denominator
               : FEATURE_MISSING;
}

/** Maps `number` to an integer with the same ordering, which is faster to compare. */
static inline uint32_t float_to_ordered_bits(float number)
{
    uint32_t bits;
    number += 0.0F; /* Normalizes -0 to +0. */
    memcpy(&bits, &number, sizeof(bits));
    return bits ^ (-(bits >> 31) | 0x80000000U);
}

static inline float ordered_bits_to_float(uint32_t ordered_bits)
{
    float number;
    uint32_t bits = ordered_bits >> 31 ? ordered_bits ^ 0x80000000U : ~ordered_bits;
    memcpy(&number, &bits, sizeof(number));
    return number;
}

/** Returns the ordered bits of `value` rounded to float and clamped to [INPUT_MISSING, FLT_MAX]. */
static inline uint32_t value_to_ordered_bits(double value)
{
    uint32_t ordered_bits = float_to_ordered_bits((float)value),
             min_bits = float_to_ordered_bits(INPUT_MISSING), max_bits = float_to_ordered_bits(FLT_MAX);
    ordered_bits = ordered_bits < max_bits ? ordered_bits : max_bits;
    return ordered_bits > min_bits ? ordered_bits : min_bits;
}
