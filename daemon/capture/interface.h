/* Live capture on one interface, with capture.threads workers that each have a thread, a capture handle and
 * a pipeline. If the network interface is removed, it is reopened when it reappears. Call these functions
 * from the event loop thread. */
#pragma once

#include "config/config.h"
#include "pipeline/pipeline.h"

typedef struct capture_interface capture_interface_t;

typedef struct {
    pipeline_stats_t flows;
    uint64_t bytes, kernel_drops, interface_drops, outages;
    int64_t heartbeat_ns;    /* The monotonic time of the slowest worker's last poll iteration. */
    char error_message[256]; /* The cause of the current outage, or empty. */
} capture_interface_stats_t;

/** Opens the interface; the kernel starts to buffer packets. If it is down, succeeds and retries later. */
int capture_interface_new(const char *name, const capture_settings_t *settings, capture_interface_t **out,
                          ntc_error_t *err);
/** Starts the workers. options->settings.max_flows is divided equally among them. */
int capture_interface_start(capture_interface_t *interface, const pipeline_options_t *options,
                            ntc_error_t *err);
/** Requests a stop without blocking, so that several interfaces can shut down concurrently. */
void capture_interface_stop(capture_interface_t *interface);
/** Blocks until the packets received before the stop are processed and all open flows are in the store's
 * queue. */
void capture_interface_free(capture_interface_t *interface);

/** Applies to every packet that arrives after the call. `model` and `shadow` must be runnable, as those from
 * loaded_models.h are. */
void capture_interface_configure(capture_interface_t *interface, const flow_settings_t *flow_settings,
                                 model_t *model, model_t *shadow);

const char *capture_interface_get_name(const capture_interface_t *interface);
void capture_interface_get_stats(capture_interface_t *interface, capture_interface_stats_t *out);
/** Adds the counters of `addend` to `sum`, and keeps the minimum heartbeat_ns. Ignores error_message. */
void capture_interface_add_stats(capture_interface_stats_t *sum, const capture_interface_stats_t *addend);
