#include "flow/dedup.h"

#include <glib.h>
#include <netinet/tcp.h>

#include "base/hash.h"

/* Duplicates arrive microseconds apart; an IP ID takes much longer to wrap around. */
static constexpr int64_t MAX_DELAY_NS = NS_PER_MS;

enum {
    /* Bytes hashed from the start of the transport header, including its checksum. Routing does not modify
     * them. */
    COMPARED_BYTES = 32,
    /* More identical packets than this indicate a sender that uses a constant IP ID. */
    MAX_OCCURRENCES = 8,
};

/* A packet that a host sends to itself via a neighbour (BFD echo) does cross the link twice. */
static bool is_sent_to_itself(const packet_t *packet)
{
    return addr_compare(&packet->key.addr[PACKET_SRC], &packet->key.addr[PACKET_DST]) == 0;
}

static dedup_status_t get_duplicate_status(const packet_t *packet)
{
    const packet_summary_t *summary = &packet->summary;
    if (is_sent_to_itself(packet))
        return DEDUP_UNIQUE;
    if (packet->ip_id_and_offset != 0)
        return DEDUP_DUPLICATE;
    /* Without an IP ID, a repeated datagram, a duplicate ACK or a fast retransmission is indistinguishable
     * from a capture duplicate. */
    if (summary->flags & SUMMARY_NO_TCP)
        return DEDUP_UNIQUE;
    return summary->tcp_flags & TH_SYN ? DEDUP_DUPLICATE : DEDUP_DUPLICATE_IF_MIRRORED;
}

/* No random seed: the fingerprint determines cache evictions, and the rows for a capture must be
 * deterministic. */
static uint64_t compute_fingerprint(const packet_t *packet, uint64_t key_extension)
{
    constexpr size_t WORD_SIZE = sizeof(uint64_t);
    constexpr size_t WORD_COUNT = COMPARED_BYTES / WORD_SIZE;
    static_assert(sizeof(packet->key.addr) == COMPARED_BYTES);
    /* The first 64 bits of the fractional parts of the square roots of the first primes. */
    static const uint64_t constants[2][WORD_COUNT] = {
        { 0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1 },
        { 0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179 }
    };
    const uint8_t *transport = packet_get_transport_header(packet);
    size_t length = MIN(packet->transport_header_captured + packet->payload_captured, COMPARED_BYTES);
    uint8_t padded[WORD_SIZE] = {};
    if (G_UNLIKELY(length < WORD_SIZE))
        transport = memcpy(padded, transport, length);
    size_t last_offset = MAX(length, WORD_SIZE) - WORD_SIZE; /* The words of a short header overlap. */
    uint64_t sum = 0;
    for (size_t i = 0; i < WORD_COUNT; i++)
        sum += hash_fold_product(
            hash_load_word((const uint8_t *)packet->key.addr + i * WORD_SIZE) ^ constants[0][i],
            hash_load_word(transport + MIN(i * WORD_SIZE, last_offset)) ^ constants[1][i]);
    uint64_t id_and_length = (uint64_t)packet->summary.payload_length << 32 | packet->ip_id_and_offset;
    return hash_fold_product(sum + key_extension, id_and_length ^ constants[0][0]);
}

dedup_status_t dedup_check_packet(dedup_cache_t *cache, const packet_t *packet, uint64_t key_extension,
                                  uint32_t *original_network_id)
{
    uint64_t fingerprint = compute_fingerprint(packet, key_extension);
    uint32_t low = (uint32_t)fingerprint, high = fingerprint >> 32;
    int64_t time_ns = packet->summary.time_ns;
    dedup_set_t *set = &cache->sets[high % DEDUP_SET_COUNT];
    uint32_t has_candidate = 0;
    for (unsigned way = 0; way < DEDUP_WAY_COUNT; way++)
        has_candidate |= set->fingerprint_lows[way] == low;

    dedup_status_t status = DEDUP_UNIQUE;
    for (unsigned age = 0; G_UNLIKELY(has_candidate) && age < DEDUP_WAY_COUNT; age++) {
        unsigned way = (set->newest_way - age) % DEDUP_WAY_COUNT;
        dedup_entry_t *entry = &set->entries[way];
        if (set->fingerprint_lows[way] != low || entry->fingerprint_high != high ||
            ABS(time_ns - entry->time_ns) >= MAX_DELAY_NS)
            continue;
        if (entry->network_id != packet->key.network_id) { /* The last match is the oldest. */
            *original_network_id = entry->network_id;
            status = is_sent_to_itself(packet) ? DEDUP_UNIQUE : DEDUP_OTHER_NETWORK;
            continue;
        }
        if (set->occurrence_counts[way] == MAX_OCCURRENCES) {
            entry->time_ns = time_ns;
            return DEDUP_UNIQUE;
        }
        set->occurrence_counts[way]++;
        return get_duplicate_status(packet);
    }
    unsigned way = set->newest_way = (set->newest_way + 1) % DEDUP_WAY_COUNT;
    set->fingerprint_lows[way] = low;
    set->occurrence_counts[way] = 1;
    set->entries[way] = (dedup_entry_t){ time_ns, high, packet->key.network_id };
    return status;
}
