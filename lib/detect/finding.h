/* What a detection method reports when its evidence passes the threshold: which flows belong to the attack.
 */
#pragma once

#include "detect/contact.h"

/** The numbers are stored. */
typedef enum : uint8_t {
    EVENT_SCAN,
    EVENT_FLOOD,
    EVENT_BRUTE_FORCE,
    EVENT_KIND_COUNT
} event_kind_t;

typedef struct {
    uint8_t proto;
    bool has_port;
    uint16_t port;
    addr_range_t targets;               /* Scans: one host, one network, or all addresses. */
    uint32_t payload_bytes[SIDE_COUNT]; /* The size of a typical login session, or of a UDP probe. */
} attack_scope_t;

enum {
    EVIDENCE_TEXT_SIZE = 160
};

typedef struct {
    attack_scope_t scope;
    int64_t start_ns;
    bool has_many_sources;
    char evidence[EVIDENCE_TEXT_SIZE]; /* One phrase, for the operator. */
} finding_t;
