/* Detects port scans and address sweeps with a threshold random walk on first contacts (Jung, Paxson, Berger
 * and Balakrishnan, 2004). */
#pragma once

#include "detect/finding.h"
#include "detect/tracker_table.h"

/** A scan that the evidence so far suggests. */
typedef struct {
    finding_t finding;
    tracker_key_t key;
    unsigned failures_per_success;
    bool is_conclusive; /* A long flow that is still open, such as an FTP session, would not explain it. */
} scan_suspicion_t;

/** Adds a first contact to the evidence. Returns true, and sets *suspicion, when the walk passes its
 * threshold, and again if it becomes conclusive later. Unanswered UDP and ICMP are conclusive only if
 * are_replies_visible. */
bool scan_observe(tracker_table_t *trackers, const contact_t *contact, bool are_replies_visible,
                  scan_suspicion_t *suspicion);
/** Starts to load the evidence that scan_observe will access. */
void scan_prefetch(const tracker_table_t *trackers, const contact_t *contact);
/** Whether the walk is still past its threshold, and no exemption applies. Call it once for each suspicion,
 * with the contact that raised it, after the flows that were open at that time: failed contacts often end
 * before the successful ones. */
bool scan_confirm(tracker_table_t *trackers, const scan_suspicion_t *suspicion, const contact_t *contact,
                  bool are_replies_visible);
/** Whether a contact from the scanner is a probe within `scope`. A scope of nullptr matches every failed
 * probe. */
bool scan_matches(const attack_scope_t *scope, const contact_t *contact);
