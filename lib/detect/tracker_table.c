#include "detect/tracker_table.h"

#include <glib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/clock.h"
#include "base/pages.h"
#include "base/prefetch.h"

enum {
    SET_COUNT = 1 << 14,
    WAY_COUNT = 4,
    CONTACT_SLOT_COUNT = 1 << 18,
    EVIDENCE_HALF_LIFE_S = 60, /* For eviction: evidence counts half after this long without an update. */
};

typedef struct {
    uint16_t fingerprint, minute;
} recent_contact_t;

struct tracker_table {
    tracker_t sets[SET_COUNT][WAY_COUNT];
    recent_contact_t contacts[CONTACT_SLOT_COUNT];
};

tracker_table_t *tracker_table_new(void)
{
    /* Only the touched pages take memory, so a small capture does not pay for the whole table. */
    return pages_allocate(sizeof(tracker_table_t));
}

void tracker_table_free(tracker_table_t *table)
{
    pages_free(table, sizeof(*table));
}

uint64_t tracker_hash_bytes(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}

/* Inlined for a constant size, with the last 8 bytes as the seed, XXH3 takes two multiplications. */
[[gnu::flatten]] static uint64_t hash_key(const tracker_key_t *key)
{
    uint64_t seed;
    static_assert(sizeof(*key) == offsetof(tracker_key_t, epoch) + sizeof(seed));
    memcpy(&seed, (const char *)key + offsetof(tracker_key_t, epoch), sizeof(seed));
    return XXH3_64bits_withSeed(key, offsetof(tracker_key_t, epoch), seed);
}

/* Flows arrive when they end, so times are not in order. */
static uint32_t get_age_s(const tracker_t *tracker, uint32_t now_s)
{
    return now_s > tracker->updated_s ? now_s - tracker->updated_s : tracker->updated_s - now_s;
}

/* Returns an unused tracker, or else the one with the lowest ratio of evidence to age. */
static tracker_t *find_weakest(tracker_t set[WAY_COUNT], uint32_t now_s)
{
    tracker_t *weakest = set;
    double weakest_weight = 1, weakest_age_s = 0;
    for (tracker_t *tracker = set; tracker < set + WAY_COUNT; tracker++) {
        if (!tracker->key_hash)
            return tracker;
        double weight = 1.0 + tracker->evidence,
               age_s = (double)EVIDENCE_HALF_LIFE_S + get_age_s(tracker, now_s);
        if (weight * weakest_age_s < weakest_weight * age_s) {
            weakest = tracker;
            weakest_weight = weight;
            weakest_age_s = age_s;
        }
    }
    return weakest;
}

tracker_t *tracker_table_get(tracker_table_t *table, const tracker_key_t *key, const contact_t *contact,
                             bool create)
{
    uint64_t hash = hash_key(key) | UINT64_C(1) << 63;
    uint32_t now_s = (uint32_t)(contact->flow->first_ns / NS_PER_S);
    tracker_t *set = table->sets[hash % SET_COUNT], *tracker = set;
    while (tracker < set + WAY_COUNT && tracker->key_hash != hash)
        tracker++;
    bool is_present = tracker < set + WAY_COUNT;
    if (is_present && get_age_s(tracker, now_s) <= TRACKER_TIMEOUT_S) {
        tracker->updated_s = MAX(tracker->updated_s, now_s);
        return tracker;
    }
    if (!create)
        return nullptr;
    tracker = is_present ? tracker : find_weakest(set, now_s);
    memset(tracker, 0, sizeof(*tracker));
    tracker->key_hash = hash;
    tracker->updated_s = now_s;
    return tracker;
}

uint64_t tracker_hash_contact(const contact_t *contact, uint16_t port)
{
    tracker_key_t key = { *contact->source, *contact->target, 0, port, contact->flow->proto, TRACK_CONTACT };
    return hash_key(&key);
}

void tracker_table_prefetch(const tracker_table_t *table, const tracker_key_t *key)
{
    prefetch_for_read(table->sets[hash_key(key) % SET_COUNT], sizeof(table->sets[0]));
}

void tracker_table_prefetch_contact(const tracker_table_t *table, uint64_t contact_hash)
{
    prefetch_for_read(&table->contacts[contact_hash % CONTACT_SLOT_COUNT], 1);
}

bool tracker_table_add_contact(tracker_table_t *table, const contact_t *contact, uint64_t contact_hash)
{
    recent_contact_t *slot = &table->contacts[contact_hash % CONTACT_SLOT_COUNT], previous = *slot;
    *slot = (recent_contact_t){ contact_hash >> 48 | 1, contact->flow->first_ns / (60 * NS_PER_S) };
    return previous.fingerprint != slot->fingerprint ||
           ABS((int16_t)(slot->minute - previous.minute)) > TRACKER_TIMEOUT_S / 60;
}

void tracker_add_evidence(tracker_t *tracker, const contact_t *contact, uint32_t amount)
{
    if (tracker->evidence == 0 || contact->flow->first_ns < tracker->start_ns)
        tracker->start_ns = contact->flow->first_ns;
    tracker->evidence += MIN(amount, UINT32_MAX - tracker->evidence);
}
