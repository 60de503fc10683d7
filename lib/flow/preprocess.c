#include "flow/preprocess.h"

#include <glib.h>
#include <netinet/in.h>

#include "base/hash.h"
#include "base/hash_index.h"
#include "dissect/proxy_header.h"

static uint64_t make_key_extension(const packet_key_t *key, bool with_vlans)
{
    uint64_t vlans = with_vlans ? (uint32_t)key->vlan << 12 | key->inner_vlan : 0;
    return vlans << 24 | (uint32_t)key->echo_id << 8 | key->proto;
}

static uint32_t hash_flow_key(const packet_key_t *key, uint64_t key_extension, const uint64_t seeds[static 4])
{
    uint64_t sum = 0; /* A sum, so that both directions have the same hash. */
    for (int endpoint = PACKET_SRC; endpoint <= PACKET_DST; endpoint++) {
        uint64_t address_hash = hash_seeded_address(&key->addr[endpoint], seeds);
        sum += hash_fold_product(address_hash ^ seeds[2],
                                 (key_extension << 16 | key->port[endpoint]) ^ seeds[3]);
    }
    return hash_index_make_hash(sum);
}

void preprocessor_begin_source(preprocessor_t *preprocessor, int64_t first_ns)
{
    if (flow_settings_is_clock_reset(&preprocessor->settings, preprocessor->last_ns, first_ns)) {
        preprocessor->dedup_cache = (dedup_cache_t){};
        name_extractor_reset(preprocessor->name_extractor);
    }
}

/* Copies the part of the payload that the payload summary reads, which follows any PROXY protocol header. */
static void copy_payload(preprocessed_packet_t *preprocessed)
{
    packet_t *packet = &preprocessed->packet;
    size_t header_length;
    if (packet->payload_captured > 0 && G_UNLIKELY(proxy_header_can_start_with(packet->payload[0])) &&
        !(packet->summary.flags & SUMMARY_NO_TCP) &&
        proxy_header_parse(packet->payload, MIN(packet->payload_captured, UINT16_MAX), &header_length) ==
            DISSECT_FOUND) {
        packet->proxy_header_length = header_length;
        packet->payload += header_length;
        packet->payload_captured -= header_length;
    }
    if (packet->payload_captured >= sizeof(preprocessed->payload)) { /* A constant size is faster. */
        packet->payload_captured = sizeof(preprocessed->payload);
        memcpy(preprocessed->payload, packet->payload, sizeof(preprocessed->payload));
    } else if (packet->payload_captured > 0) {
        memcpy(preprocessed->payload, packet->payload, packet->payload_captured);
    }
    packet->payload = preprocessed->payload;
}

void preprocessor_process_frame(preprocessor_t *preprocessor, const frame_t *frame,
                                preprocessed_packet_t *preprocessed)
{
    packet_t *packet = &preprocessed->packet;
    preprocessor->last_ns = frame->time_ns;
    preprocessed->hash = 1;
    preprocessed->name_events = nullptr;
    preprocessed->decode_status = packet_decode(frame, preprocessor->settings.decapsulate, packet);
    if (preprocessed->decode_status != COUNTER_in_flows)
        return;
    preprocessed->key_extension = make_key_extension(&packet->key, preprocessor->settings.vlan_in_key);
    preprocessed->hash = hash_flow_key(&packet->key, preprocessed->key_extension, preprocessor->seeds);
    /* TCP streams are searched per network. QUIC needs both directions, whose networks may differ. */
    uint32_t stream_hash =
        preprocessed->hash ^ (packet->key.proto == IPPROTO_TCP ? packet->key.network_id << 1 : 0);
    bool has_names = flow_settings_has_server_names(&preprocessor->settings);
    if (has_names)
        name_extractor_prefetch(preprocessor->name_extractor, packet, stream_hash);
    preprocessed->dedup_status =
        preprocessor->settings.drop_duplicates
            ? dedup_check_packet(&preprocessor->dedup_cache, packet, preprocessed->key_extension,
                                 &preprocessed->original_network_id)
            : DEDUP_UNIQUE;
    if (has_names)
        preprocessed->name_events =
            name_extractor_add_packet(preprocessor->name_extractor, packet, stream_hash);
    copy_payload(preprocessed);
}
