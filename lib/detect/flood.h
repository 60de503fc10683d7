/* Detects SYN, UDP and reflection floods by counting, for each victim and fixed interval, the flows that
 * never became a conversation. Fixed intervals make the result independent of the order in which flows end.
 */
#pragma once

#include "detect/finding.h"
#include "detect/tracker_table.h"

typedef enum {
    FLOOD_LEVEL_NONE,
    FLOOD_LEVEL_SUSTAINED, /* Enough to continue a flood that was detected before. */
    FLOOD_LEVEL_DETECTED,
} flood_level_t;

/** Whether a contact can be part of a flood on its target. */
bool flood_is_candidate(const contact_t *contact);
/** Whether a candidate is observed when its flow ends, instead of when it is first reported. */
bool flood_needs_final_record(const contact_t *contact);
/** Adds a candidate to the evidence. With FLOOD_LEVEL_DETECTED it sets *finding, unless that is nullptr. */
flood_level_t flood_observe(tracker_table_t *trackers, const contact_t *contact, bool are_replies_visible,
                            finding_t *finding);
/** Whether a contact to the victim is within `scope`. */
bool flood_matches(const attack_scope_t *scope, const contact_t *contact);
