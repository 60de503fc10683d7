#include "flow/flow.h"

#include <glib.h>
#include <stdio.h>

#include "base/parse.h"

int flow_window_parse(const char *text, uint32_t *payload_packets, ntc_error_t *err)
{
    int64_t number = FLOW_WINDOW_ALL;
    if (g_ascii_strcasecmp(text, "all") != 0) {
        int ret = parse_integer(text, 1, FLOW_WINDOW_MAX_PACKETS, &number, err);
        if (ret != NTC_OK)
            return ntc_fail(err, ret, "%s, or 'all'", err->text);
    }
    *payload_packets = (uint32_t)number;
    return NTC_OK;
}

const char *flow_group(const flow_t *flow, char name[FLOW_GROUP_SIZE])
{
    size_t length = addr_format(&flow->addr[SIDE_SERVER], name);
    snprintf(name + length, FLOW_GROUP_SIZE - length, "/%u/%u", flow->proto, flow->port[SIDE_SERVER]);
    return name;
}
