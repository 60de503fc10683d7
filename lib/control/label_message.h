/* Converts labels and filters to and from control messages. */
#pragma once

#include "control/frame.h"
#include "label/label_import.h"
#include "record/filter.h"

/** Sets message->conditions from the conditions that rules support. Call label_message_clear afterwards. */
void label_message_set_filter(Ntc__Control__Label *message, const flow_filter_t *filter);
void label_message_clear(Ntc__Control__Label *message);
/** Validates the message's conditions. Strings in *out borrow from the message. */
int label_message_get_filter(const Ntc__Control__Label *message, flow_filter_t *out, ntc_error_t *err);

/** Serialises an import for upload (g_bytes_unref). */
GBytes *label_message_pack_import(const label_import_t *import);
/** On success *out borrows from *message, which the caller frees. */
int label_message_unpack_import(GBytes *data, ProtobufCMessage **message, label_import_t *out,
                                ntc_error_t *err);
