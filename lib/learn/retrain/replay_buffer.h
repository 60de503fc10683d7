/* An ensemble's replay buffer: a small sample of its training rows, for rehearsal during retraining. The rows
 * hold feature values only, without addresses, names, timestamps or rare payload values. */
#pragma once

#include "learn/data/samples.h"
#include "model.pb-c.h"

enum {
    REPLAY_BUFFER_MAX_COLUMNS = 128
};

/** Replaces *model, which learn_train_model built from `samples`, with a copy whose base ensemble has a
 * replay buffer. A model that the daemon cannot use is left unchanged. */
int replay_buffer_attach(model_t **model, const samples_t *samples, ntc_error_t *err);
/** Likewise for the override ensemble. Its buffer is a sample of the rows with is_candidate[row] set. */
int replay_buffer_attach_to_override(model_t **model, const samples_t *samples, const bool *is_candidate,
                                     ntc_error_t *err);

/** Sets *out to the rows of the buffer of `ensemble`; the caller frees it also after a failure. Rows of a
 * buffer that may hold rare payload values have their class as their group, and other rows have no group. */
int replay_buffer_read(const Ntc__Ensemble *ensemble, samples_t **out, ntc_error_t *err);
