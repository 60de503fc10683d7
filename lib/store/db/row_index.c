#include "store/db/row_index.h"

#include <xxhash.h>

uint32_t row_index_get_host_key(const addr_t *addr)
{
    if (addr_is_v4(addr))
        return (uint32_t)addr_to_integer(addr);
    return ((uint32_t)XXH3_64bits(addr, sizeof(*addr) / 2) & ~(uint32_t)ROW_INDEX_INTERFACE_ID_MASK) |
           ((uint32_t)XXH3_64bits(addr, sizeof(*addr)) & ROW_INDEX_INTERFACE_ID_MASK);
}

/** Returns the start of the label that precedes the byte at `end`, a dot or the terminator. */
static const char *find_label_start(const char *name, const char *end)
{
    const char *dot = memrchr(name, '.', end - name);
    return dot ? dot + 1 : name;
}

uint32_t row_index_get_name_key(const char *name)
{
    const char *end = name + strlen(name), *top_level = find_label_start(name, end);
    const char *domain = top_level > name ? find_label_start(name, top_level - 1) : name;
    const char *subdomain = domain > name ? find_label_start(name, domain - 1) : name;
    return ((uint32_t)XXH3_64bits(domain, end - domain) & ROW_INDEX_NAME_MASK & ~ROW_INDEX_SUBDOMAIN_MASK) |
           ((uint32_t)XXH3_64bits(subdomain, domain - subdomain) & ROW_INDEX_SUBDOMAIN_MASK);
}

row_index_entry_t row_index_make_entry(const flow_record_t *record)
{
    const flow_t *flow = &record->flow;
    bool is_v4 = addr_is_v4(&flow->addr[SIDE_CLIENT]);
    if (flow->end_reason == FLOW_OPEN || is_v4 != addr_is_v4(&flow->addr[SIDE_SERVER]))
        return (row_index_entry_t){};
    uint32_t word = ROW_INDEX_VALID | (is_v4 ? 0 : ROW_INDEX_IPV6) |
                    (flow->server_name ? ROW_INDEX_NAMED | row_index_get_name_key(flow->server_name) : 0);
    return (row_index_entry_t){ { htole32(row_index_get_host_key(&flow->addr[SIDE_CLIENT])),
                                  htole32(row_index_get_host_key(&flow->addr[SIDE_SERVER])) },
                                htole32(word) };
}
