/* Health monitoring on the event loop: keeps recent counter snapshots, logs packet drops, and pings the
 * systemd watchdog while the capture threads and the store writer make progress. */
#pragma once

#include "daemon/capture/interface.h"
#include "daemon/service.h"

typedef struct health health_t;

typedef struct {
    int64_t steady_ns;
    capture_interface_stats_t capture; /* Summed over all interfaces. */
    store_stats_t store;
    export_stats_t export[EXPORT_FORMAT_COUNT];
} health_snapshot_t;

health_t *health_new(service_t *service);
void health_free(health_t *health); /* Accepts nullptr. */

void health_get_snapshot(const service_t *service, health_snapshot_t *out);
/** Returns the snapshot from about ten minutes ago, or from startup if that is more recent. */
const health_snapshot_t *health_get_oldest_snapshot(const health_t *health);
