/* Detects password guessing: many short sessions of similar size from one client to a login service, each of
 * which ends before any data is transferred. It uses only sizes and directions, so encryption does not
 * matter. */
#pragma once

#include "detect/finding.h"
#include "detect/tracker_table.h"

bool login_is_service_port(uint16_t port);
bool login_is_mail_port(uint16_t port);
/** Adds an ended session to the evidence. predicted_class identifies a login service on another port. Returns
 * true, and sets *finding, if its source is guessing passwords. */
bool login_observe(tracker_table_t *trackers, const contact_t *contact, const char *predicted_class,
                   finding_t *finding);
/** Whether a contact from the client is a failed login within `scope`. */
bool login_matches(const attack_scope_t *scope, const contact_t *contact);
