#include "ctl/doctor/split_link.h"

#include <netinet/in.h>
#include <xxhash.h>

static void *hash_direction(const flow_t *flow, side_t sender)
{
    const addr_t addresses[] = { flow->addr[sender], flow->addr[!sender] };
    uint64_t ports = (uint32_t)flow->port[sender] << 16 | flow->port[!sender];
    return GSIZE_TO_POINTER(XXH3_64bits_withSeed(addresses, sizeof(addresses), ports));
}

void split_link_add_row(split_link_t *link, const flow_record_t *row)
{
    const flow_t *flow = &row->flow;
    if (flow->proto != IPPROTO_TCP || (flow->packets[SIDE_CLIENT] && flow->packets[SIDE_SERVER]))
        return;
    if (!link->one_way_rows)
        link->one_way_rows = g_hash_table_new(nullptr, nullptr);
    side_t sender = flow->packets[SIDE_CLIENT] ? SIDE_CLIENT : SIDE_SERVER;
    symbol_t source = g_intern_string(row->source),
             reverse_source = g_hash_table_lookup(link->one_way_rows, hash_direction(flow, !sender));
    g_hash_table_insert(link->one_way_rows, hash_direction(flow, sender), (void *)source);
    if (!reverse_source || reverse_source == source)
        return;
    bool is_later = strcmp(source, reverse_source) > 0;
    link->sources[is_later] = source;
    link->sources[!is_later] = reverse_source;
    link->pair_count++;
}

void split_link_finish(split_link_t *link)
{
    g_clear_pointer(&link->one_way_rows, g_hash_table_unref);
}
