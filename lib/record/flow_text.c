#include "record/flow_text.h"

#include <string.h>

#include "base/parse.h"
#include "flow/community_id.h"

spelling_t spell_protocol(uint8_t proto)
{
    const char *name = protocol_name(proto);
    return name ? spelled("%s", name) : spelled("%u", proto);
}

spelling_t spell_endpoint(const char *address, uint8_t proto, uint16_t port)
{
    if (!protocol_has_ports(proto))
        return spelled("%s", address);
    return strchr(address, ':') ? spelled("[%s]:%u", address, port) : spelled("%s:%u", address, port);
}

spelling_t spell_side(const flow_t *flow, side_t side)
{
    char address[ADDR_TEXT_SIZE];
    addr_format(&flow->addr[side], address);
    return spell_endpoint(address, flow->proto, flow->port[side]);
}
