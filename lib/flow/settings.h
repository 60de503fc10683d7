/* The flow.* settings, and network.local. */
#pragma once

#include <stdint.h>

#include "base/clock.h"
#include "flow/payload_summary.h"

enum {
    FLOW_MAX_FLOWS_LIMIT = 100000000
};

typedef struct {
    int64_t tcp_idle_ns, idle_ns, active_ns, linger_ns;
    uint32_t max_flows; /* 1 to FLOW_MAX_FLOWS_LIMIT. The only setting fixed while flows are open. */
    uint32_t payload_bytes;
    bool vlan_in_key, decapsulate, drop_duplicates, server_names;
    /* For the pipeline; the meter ignores it. It is never freed, and nullptr selects the default. */
    const struct operand_list *local_networks;
} flow_settings_t;

static inline flow_settings_t flow_settings_get_defaults(void)
{
    return (flow_settings_t){ .tcp_idle_ns = 120 * NS_PER_S,
                              .idle_ns = 60 * NS_PER_S,
                              .active_ns = 300 * NS_PER_S,
                              .linger_ns = 5 * NS_PER_S,
                              .max_flows = 1000000,
                              .payload_bytes = PAYLOAD_MAX_STORED_BYTES,
                              .decapsulate = true,
                              .drop_duplicates = true,
                              .server_names = true };
}

/** A name is payload, so payload_bytes = 0 also disables server names. */
static inline bool flow_settings_has_server_names(const flow_settings_t *settings)
{
    return settings->server_names && settings->payload_bytes > 0;
}

/** True if a file's first timestamp, first_ns, precedes the previous file's last, last_ns, by more than an
 * idle timeout. No flow then continues into the new file. */
static inline bool flow_settings_is_clock_reset(const flow_settings_t *settings, int64_t last_ns,
                                                int64_t first_ns)
{
    return last_ns - first_ns > settings->idle_ns || last_ns - first_ns > settings->tcp_idle_ns;
}
