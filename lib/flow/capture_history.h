/* Recognises a capture that has been read before, whatever its name, format or compression, so that its
 * packets are not counted twice. A capture's fingerprint is a hash of its first frames. */
#pragma once

#include <glib.h>

#include "packet/frame.h"

typedef struct {
    uint64_t fingerprint;
    uint64_t packet_count; /* How many of its packets have been read, from the start. */
    bool has_changed;
} capture_history_entry_t;

/** A set of capture_history_entry_t by fingerprint, which owns its entries (g_hash_table_unref). */
GHashTable *capture_history_new(void);
/** Returns the entry of a fingerprint, and adds it if it is new. */
capture_history_entry_t *capture_history_add(GHashTable *history, uint64_t fingerprint);

/** The state of reading one capture. Start with a zeroed one. */
typedef struct {
    uint64_t fingerprint;
    uint64_t known_packet_count; /* Packets at the start of the capture that have been read before. */
} capture_match_t;

/** Call it for each of the capture's first frames, up to a fixed number. A capture that has grown since it
 * was read matches the fingerprint of its earlier, shorter form. */
void capture_history_match_frame(GHashTable *history, const frame_t *frame, capture_match_t *match);
