/* Records what else a host does, where that explains its failed contacts without a scan. */
#pragma once

#include "detect/tracker_table.h"

typedef enum {
    PEER_TO_PEER_UNLIKELY,
    PEER_TO_PEER_POSSIBLE, /* It contacts many high ports, as a NAT gateway also does. */
    PEER_TO_PEER_LIKELY,   /* It fails to reach many hosts, each on its own port. */
} peer_to_peer_level_t;

/** Call it for every record, including those whose contact is CONTACT_IGNORED. `application` may be nullptr.
 */
void exemption_observe(tracker_table_t *trackers, const contact_t *contact, const char *application);
/** Adds a first contact to the evidence that its source is a peer-to-peer client. Returns
 * PEER_TO_PEER_UNLIKELY unless the contact failed. */
peer_to_peer_level_t exemption_observe_peer(tracker_table_t *trackers, const contact_t *contact,
                                            bool is_high_port);

/* These describe the contact's source. */
bool exemption_is_peer_to_peer(tracker_table_t *trackers, const contact_t *contact);
bool exemption_is_dns_server(tracker_table_t *trackers, const contact_t *contact);
/** Whether it has a session with the target in a protocol that negotiates further ports, such as FTP. */
bool exemption_has_control_session(tracker_table_t *trackers, const contact_t *contact);
