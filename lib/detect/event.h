/* An event: one incident, such as all the scanning by one source. */
#pragma once

#include "detect/finding.h"
#include "output/writer.h"

/** The class of an event's flows. */
#define CLASS_ATTACK "ATTACK"

/** A row of the view `events`. Where the flows differ in a member, its has_ flag is false. */
typedef struct {
    int64_t id;
    event_kind_t kind;
    int64_t first_ns, last_ns;
    bool has_client, has_server, has_port, has_proto;
    addr_t client, server; /* The attacker and the victim, whichever of them the flows call the client. */
    uint16_t port;
    uint8_t proto;
    uint64_t flow_count;
    char evidence[EVIDENCE_TEXT_SIZE];
} event_summary_t;

enum {
    EVENT_MAX_SCOPES = 8
};

typedef struct {
    event_summary_t summary;
    attack_scope_t scopes[EVENT_MAX_SCOPES];
    size_t scope_count;  /* A scan that fills `scopes` also matches every failed probe of its source. */
    int64_t last_row_id; /* The event is deleted with this row. */
    bool needs_backfill; /* Rows that were stored before its newest scope was added have not been labelled
                            yet. */
} event_t;

const char *event_get_kind_name(event_kind_t kind);
/** Returns the address that identifies an event of this kind: the victim of a flood, otherwise the attacker.
 */
const addr_t *event_get_key_address(event_kind_t kind, const contact_t *contact);
/** Returns how long before first_ns and after last_ns a flow may start and still belong to the event. */
int64_t event_get_margin_ns(event_kind_t kind);

/** Whether the detector counts a flow when it ends, instead of when it is first reported. */
bool event_counts_final_record(event_kind_t kind, const contact_t *contact);
/** Whether the flow belongs to the event. */
bool event_matches(const event_t *event, const contact_t *contact);
/** Whether one of the event's scopes includes the protocol, ports and targets of a scan's `scope`. */
bool event_covers_scope(const event_t *event, const attack_scope_t *scope);
/** Clears the has_ flag of each member in which the contact differs. */
void event_merge_contact(event_summary_t *summary, const contact_t *contact);

/** Returns a phrase such as "scan from 192.0.2.1 to many hosts, port 22" (g_free). */
char *event_format_title(const event_summary_t *summary);
/** Passes the columns of the view `events` to `write`. */
void event_write(writer_t *writer, const event_summary_t *summary, writer_cells_fn *write);
