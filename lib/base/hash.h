/* A hash step for the few fixed-size keys that are hashed for every packet, where XXH3 takes several times as
 * many instructions. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/addr.h"

/** Folds the 128-bit product of `a` and `b`. XOR each with a seed or a constant: a factor of 0 cancels the
 * other. */
static inline uint64_t hash_fold_product(uint64_t a, uint64_t b)
{
    unsigned _BitInt(128) product = (unsigned _BitInt(128))a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_load_word(const void *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof(word));
    return word;
}

/** The seeds must be random if the address comes from the network. */
static inline uint64_t hash_seeded_address(const addr_t *address, const uint64_t seeds[static 2])
{
    return hash_fold_product(hash_load_word(address->bytes) ^ seeds[0],
                             hash_load_word(address->bytes + 8) ^ seeds[1]);
}
