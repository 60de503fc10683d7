/* The model file format: a header followed by a protobuf message. */
#pragma once

#include "model.pb-c.h"
#include "model/model.h"

/** Like model_decode, but takes ownership of the reference to `file`, also on failure. */
int model_from_bytes(GBytes *file, model_t **out, ntc_error_t *err);
/** Serializes `message` and validates it like a loaded model. */
int model_from_message(const Ntc__Model *message, model_t **out, ntc_error_t *err);
/** Replaces *model with the model of `message`, which may point into it. A failure leaves *model unchanged.
 */
int model_replace(model_t **model, const Ntc__Model *message, ntc_error_t *err);
const Ntc__Model *model_get_message(const model_t *model);

GBytes *model_format_pack(const Ntc__Model *message);
/** Verifies the header and the checksum and unpacks the message, without validating its contents. */
int model_format_unpack(GBytes *file, Ntc__Model **message, uint64_t *checksum, ntc_error_t *err);
void model_format_free(Ntc__Model *message); /* Accepts nullptr. */
