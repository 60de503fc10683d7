/* k-anonymity for payload bytes. Training reads its rows through this module, so no part of a model can hold
 * a payload value that few flows or few groups showed, such as a PIN.
 *
 * Of the first bytes of each side, a row keeps the largest subset whose joint value is common. Every other
 * byte keeps only its high nibble, and its low nibble is random. A feature value that includes such a byte is
 * suppressed: it gets the fraction 0.5, and target encoding treats it as an unseen key. */
#pragma once

#include <math.h>

#include "learn/data/samples.h"

/** A value is common if it occurs in at least this many rows and groups. */
enum {
    PAYLOAD_MIN_ROWS = 5,
    PAYLOAD_MIN_GROUPS = 3
};

/** Returns a read-only view of `samples`, which must outlive it. Unless `include_test_rows` is set, test rows
 * are neither counted nor changed. */
samples_t *payload_anonymizer_new_view(const samples_t *samples, bool include_test_rows);
void payload_anonymizer_free_view(samples_t *view); /* Accepts nullptr. */

/** Returns the number of payload bytes in the value of the feature `name`: 0 for most features. */
unsigned payload_anonymizer_get_byte_count(const char *name);

static inline bool is_value_suppressed(double value)
{
    return value != floor(value);
}
