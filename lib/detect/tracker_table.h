/* The detector's evidence, in fixed memory: a set-associative table of trackers, which evicts the weakest,
 * and a direct-mapped filter of recent contacts. */
#pragma once

#include "detect/contact.h"
#include "detect/sketch.h"

enum {
    TRACKER_TIMEOUT_S = 1800 /* Evidence is discarded after this long without an update. */
};

typedef enum : uint8_t {
    TRACK_HORIZONTAL_SCAN,
    TRACK_SCATTERED_SCAN,
    TRACK_VERTICAL_SCAN,
    TRACK_BLOCK_SCAN,
    TRACK_PEER,
    TRACK_CONTROL_SESSION,
    TRACK_DNS_SERVER,
    TRACK_UNREACHABLE,
    TRACK_FLOOD,
    TRACK_REFLECTION,
    TRACK_LOGIN,
    TRACK_CONTACT,
} tracker_kind_t;

/** It has no padding, so it is hashed as bytes. Unused members are zero. */
typedef struct {
    addr_t source, target;
    uint32_t epoch;
    uint16_t port;
    uint8_t proto;
    tracker_kind_t kind;
} tracker_key_t;

/** One cache line. A new tracker is zeroed, except for key_hash and updated_s. */
typedef struct {
    uint64_t key_hash;
    uint32_t updated_s;
    uint32_t evidence; /* A count whose meaning depends on the kind; a higher one is evicted later. */
    int64_t start_ns;  /* The earliest flow that `evidence` counts. */
    union {
        struct {
            int32_t walk, min_walk;
            uint32_t success_count;
            uint8_t suspicion_level;
            uint8_t low_port_count; /* Vertical scans: failures on service ports; it saturates. */
            uint16_t probe_size;    /* UDP scans of unrelated networks: the payload of the last failure. */
            distinct_sketch_t targets;
            uint32_t host_bits, port_bits; /* Block scans: one bit for each hash value. */
        } scan;
        struct {
            distinct_sketch_t sources, ports;
            uint32_t flow_count;
            uint32_t first_contact_count; /* Of the flows that `evidence` counts. */
        } flood;
        struct {
            distinct_sketch_t high_ports, failed_ports;
            uint32_t exchange_port_bits; /* One bit for each hash value of a high port that took payload. */
            uint32_t hour;               /* Of the last contact, since the epoch. */
        } peer;
        struct {
            uint32_t payload_bytes[SIDE_COUNT];
        } login;
    };
} tracker_t;

typedef struct tracker_table tracker_table_t;

tracker_table_t *tracker_table_new(void);
void tracker_table_free(tracker_table_t *table);

/** Returns the tracker of `key`, updated to the time of `contact`. If there is none, it creates one or
 * returns nullptr. The result is valid until the next call. */
tracker_t *tracker_table_get(tracker_table_t *table, const tracker_key_t *key, const contact_t *contact,
                             bool create);
/** Returns the hash of the contact's source, target and protocol, and of `port`. */
uint64_t tracker_hash_contact(const contact_t *contact, uint16_t port);
/** Records contact_hash at the time of `contact`. Returns false if it occurred within TRACKER_TIMEOUT_S. */
bool tracker_table_add_contact(tracker_table_t *table, const contact_t *contact, uint64_t contact_hash);

/* These start to load the memory that tracker_table_get and tracker_table_add_contact will access. */
void tracker_table_prefetch(const tracker_table_t *table, const tracker_key_t *key);
void tracker_table_prefetch_contact(const tracker_table_t *table, uint64_t contact_hash);

/** Adds `amount` to the evidence, and lowers start_ns to the start of the contact. */
void tracker_add_evidence(tracker_t *tracker, const contact_t *contact, uint32_t amount);
uint64_t tracker_hash_bytes(const void *bytes, size_t size);
