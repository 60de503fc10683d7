/* Encodes rows as IPFIX messages (RFC 7011) with libfixbuf. docs/integration.md lists the templates. */
#pragma once

#include <glib.h>

#include "export/settings.h"
#include "record/record.h"

typedef struct ipfix_encoder ipfix_encoder_t;

/** Free it with g_free. */
typedef struct {
    size_t size;
    uint32_t record_count; /* Data records, including options records. */
    uint32_t flow_count;   /* The rows whose last record is in this message. */
    uint8_t bytes[];
} ipfix_message_t;

ipfix_encoder_t *ipfix_encoder_new(const ipfix_settings_t *settings);
void ipfix_encoder_free(ipfix_encoder_t *encoder);

/* These append each message that they complete to `messages`. */

/** Adds the records of a row, after the options record of its application if that is new. */
void ipfix_encoder_add_record(ipfix_encoder_t *encoder, const flow_record_t *record, GQueue *messages);
/** Completes the partly filled message, if there is one. */
void ipfix_encoder_flush(ipfix_encoder_t *encoder, GQueue *messages);
/** Encodes all templates, and the options record of every application so far. Flush the encoder first. */
void ipfix_encoder_write_templates(ipfix_encoder_t *encoder, GQueue *messages);

/** Sets the sequence number and the export time. The sender does this, because a message may be sent later
 * than it was encoded, and in another transport session. */
void ipfix_message_update_header(ipfix_message_t *message, uint32_t sequence_number);
