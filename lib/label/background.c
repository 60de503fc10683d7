#include "label/background.h"

#include <glib.h>
#include <inttypes.h>
#include <netinet/in.h>

#include "base/log.h"

static const struct {
    uint16_t port;
    background_kind_t kind;
} udp_ports[] = {
    { 53, BACKGROUND_DNS },         { 67, BACKGROUND_CONTROL },     /* DHCP */
    { 68, BACKGROUND_CONTROL },     { 123, BACKGROUND_CONTROL },    /* NTP */
    { 137, BACKGROUND_DISCOVERY },                                  /* NetBIOS */
    { 138, BACKGROUND_DISCOVERY },  { 546, BACKGROUND_CONTROL },    /* DHCPv6 */
    { 547, BACKGROUND_CONTROL },    { 1900, BACKGROUND_DISCOVERY }, /* SSDP */
    { 3702, BACKGROUND_DISCOVERY },                                 /* WS-Discovery */
    { 5353, BACKGROUND_DISCOVERY },                                 /* mDNS */
    { 5355, BACKGROUND_DISCOVERY },                                 /* LLMNR */
};

typedef struct {
    uint64_t flow_counts[BACKGROUND_KIND_COUNT];
} class_counts_t;

struct background_filter {
    const label_set_t *labels;
    GHashTable *classes;     /* Maps a label to its class_counts_t. */
    class_counts_t *current; /* nullptr if the current capture has no whole-capture label. */
    unsigned pass;
};

/* Routed multicast, such as IPTV, is application traffic and does not match. */
static bool is_link_local_destination(const flow_t *flow)
{
    const addr_t *addr = &flow->addr[SIDE_SERVER];
    const uint8_t *v4 = addr->bytes + ADDR_V4_OFFSET;
    if (!addr_is_v4(addr))
        return addr->bytes[0] == 0xff && (addr->bytes[1] & 0xf) <= 2;
    bool may_be_broadcast = v4[3] == 255 && flow->proto == IPPROTO_UDP && flow->packets[SIDE_SERVER] == 0;
    return memcmp(v4, "\xe0\0\0", 3) == 0 || may_be_broadcast;
}

background_kind_t background_classify_flow(const flow_t *flow)
{
    if (flow->proto == IPPROTO_ICMP || flow->proto == IPPROTO_ICMPV6 || flow->proto == IPPROTO_IGMP)
        return BACKGROUND_CONTROL;
    bool has_ports = flow->proto == IPPROTO_TCP || flow->proto == IPPROTO_UDP;
    if (has_ports && flow->payload_bytes[SIDE_CLIENT] + flow->payload_bytes[SIDE_SERVER] == 0)
        return BACKGROUND_NO_PAYLOAD;
    if (flow->proto == IPPROTO_TCP)
        return flow->port[SIDE_SERVER] == 53 ? BACKGROUND_DNS : BACKGROUND_NONE;
    /* The unicast reply to a multicast query is a separate flow, from the well-known port. */
    for (size_t i = 0; has_ports && i < G_N_ELEMENTS(udp_ports); i++)
        if (flow->port[SIDE_SERVER] == udp_ports[i].port ||
            (flow->port[SIDE_CLIENT] == udp_ports[i].port && flow->packets[SIDE_SERVER] == 0))
            return udp_ports[i].kind;
    return is_link_local_destination(flow) ? BACKGROUND_DISCOVERY : BACKGROUND_NONE;
}

background_filter_t *background_filter_new(const label_set_t *labels)
{
    background_filter_t filter = { labels, g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, g_free) };
    return g_memdup2(&filter, sizeof(filter));
}

void background_filter_free(background_filter_t *filter)
{
    if (filter)
        g_hash_table_unref(filter->classes);
    g_free(filter);
}

static bool has_only_background(const class_counts_t *counts)
{
    return counts->flow_counts[BACKGROUND_NONE] == 0;
}

/* Valid after the first pass. A class with only background traffic keeps it, except for flows without payload
 * unless those are the majority, as in a port scan. */
static bool is_dropped(const class_counts_t *counts, background_kind_t kind)
{
    const uint64_t *flow_counts = counts->flow_counts;
    if (!has_only_background(counts))
        return kind != BACKGROUND_NONE;
    return kind == BACKGROUND_NO_PAYLOAD && flow_counts[BACKGROUND_DNS] + flow_counts[BACKGROUND_DISCOVERY] +
                                                    flow_counts[BACKGROUND_CONTROL] >=
                                                flow_counts[kind];
}

bool background_filter_begin_capture(background_filter_t *filter, const char *capture, unsigned pass)
{
    const label_row_t *row = filter->labels ? label_set_find_capture_row(filter->labels, capture) : nullptr;
    filter->pass = pass;
    filter->current = row ? g_hash_table_lookup(filter->classes, row->label) : nullptr;
    if (row && !filter->current)
        g_hash_table_insert(filter->classes, (char *)row->label, filter->current = g_new0(class_counts_t, 1));
    return pass == 0 || (filter->current && has_only_background(filter->current));
}

bool background_filter_drop_flow(background_filter_t *filter, const flow_t *flow)
{
    if (!filter->current)
        return false;
    background_kind_t kind = background_classify_flow(flow);
    if (filter->pass == 0) {
        filter->current->flow_counts[kind]++;
        return kind != BACKGROUND_NONE;
    }
    return is_dropped(filter->current, kind);
}

void background_filter_log_counts(const background_filter_t *filter)
{
    uint64_t dropped_counts[BACKGROUND_KIND_COUNT] = {}, dropped_count = 0, flow_count = 0;
    g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(filter->classes), (GCompareFunc)strcmp);
    for (const GList *name = names; name; name = name->next) {
        const class_counts_t *counts = g_hash_table_lookup(filter->classes, name->data);
        uint64_t class_flow_count = 0;
        for (background_kind_t kind = 0; kind < BACKGROUND_KIND_COUNT; kind++) {
            class_flow_count += counts->flow_counts[kind];
            dropped_counts[kind] += is_dropped(counts, kind) ? counts->flow_counts[kind] : 0;
        }
        flow_count += class_flow_count;
        if (has_only_background(counts))
            log_warning(class_flow_count ? "class %s has only background traffic, which is therefore kept"
                                         : "the captures of class %s contain no flows",
                        (const char *)name->data);
    }
    for (background_kind_t kind = 0; kind < BACKGROUND_KIND_COUNT; kind++)
        dropped_count += dropped_counts[kind];
    if (dropped_count > 0)
        log_info("left out %" PRIu64 " of %" PRIu64 " flows as background traffic: %" PRIu64 " DNS, %" PRIu64
                 " multicast or broadcast discovery, %" PRIu64 " network control, %" PRIu64
                 " without payload; --keep-background includes them",
                 dropped_count, flow_count, dropped_counts[BACKGROUND_DNS],
                 dropped_counts[BACKGROUND_DISCOVERY], dropped_counts[BACKGROUND_CONTROL],
                 dropped_counts[BACKGROUND_NO_PAYLOAD]);
}
