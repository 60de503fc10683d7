/* Detects a prediction that one direction of the flow contradicts. The trees can be unanimous on the client's
 * payload alone, as for an HTTP request that an SSH server answers with its version. The evidence is the
 * target encoding of each feature with FEATURE_IDENTIFIES_PROTOCOL. Training and inference use the same
 * functions. */
#pragma once

#include "model/input.h"

/** Zero-initialize for each prediction. */
typedef struct {
    bool has_excluding_key;  /* No training group with the key is of the predicted class. */
    bool has_opposing_key;   /* Fewer than one in six are. */
    bool has_supporting_key; /* At least half are. */
} contradiction_t;

/** The arguments are a key's quantized inputs. A key that only one training group contains is no evidence. */
static inline void contradiction_add_key(contradiction_t *evidence, unsigned class_frequency,
                                         unsigned group_count)
{
    if (group_count <= GROUP_COUNT_UNSEEN_KEY + 1)
        return;
    evidence->has_excluding_key |= class_frequency == 0;
    evidence->has_opposing_key |= class_frequency <= 1 + FREQUENCY_STEPS / 6;
    evidence->has_supporting_key |= class_frequency > 1 + FREQUENCY_STEPS / 2;
}

/** Opposing keys alone are normal for a small class that shares a protocol, such as TLS, with a large one. */
static inline bool contradiction_is_found(const contradiction_t *evidence)
{
    return evidence->has_excluding_key || (evidence->has_opposing_key && evidence->has_supporting_key);
}
