/* Passes the packets that can contain a name to the dissectors. It runs in the preprocessor, while the frame
 * is still valid, so a payload is copied only if its message is incomplete. */
#pragma once

#include "flow/names/name_event.h"
#include "packet/packet.h"

typedef struct name_extractor name_extractor_t; /* Not thread-safe. */

name_extractor_t *name_extractor_new(void);
void name_extractor_free(name_extractor_t *extractor); /* Accepts nullptr. */
/** Discards the state of all streams. */
void name_extractor_reset(name_extractor_t *extractor);

/** Returns the events that `packet` causes, usually none. Free them with name_event_free_list. */
name_event_t *name_extractor_add_packet(name_extractor_t *extractor, const packet_t *packet,
                                        uint32_t flow_hash);
/** Call it a little before name_extractor_add_packet, with the same arguments. */
void name_extractor_prefetch(const name_extractor_t *extractor, const packet_t *packet, uint32_t flow_hash);
