/* The running daemon: an event loop that connects the capture interfaces, the store and the control socket.
 * Accessed only from the event loop thread. */
#pragma once

#include "base/stop_signal.h"
#include "config/config.h"
#include "daemon/control/server.h"
#include "daemon/loaded_models.h"
#include "export/exporter.h"
#include "flow/names/dns_cache.h"
#include "store/write/store.h"
#include "taxonomy/service_catalog.h"

typedef struct {
    const config_source_t *config_source;
    config_t config;
    char *db_path; /* Absolute. */
    int64_t started_ns;

    struct event_base *base;
    struct event *signals[STOP_SIGNAL_COUNT], *store_done_event;
    store_t *store;
    exporter_t *exporter;
    loaded_models_t models;
    service_catalog_t *catalog;
    GPtrArray *interfaces; /* Of capture_interface_t. */
    dns_cache_t *dns_cache;
    server_t *server;
    struct health *health;
    struct job_runner *job_runner;
    struct detection *detection; /* nullptr if detect.attacks is off. */
    bool stopping;               /* The store is closing: submit no more commands. */
} service_t;

/** Runs the event loop until SIGTERM, SIGINT or a stop command. `source` is re-read on each reload. */
int service_run(const config_source_t *source, const config_t *config, ntc_error_t *err);

/** The setup and teardown of service_run. Call service_close even if service_open fails. */
int service_open(service_t *service, const config_source_t *source, const config_t *config, ntc_error_t *err);
int service_close(service_t *service, ntc_error_t *err);

/** Takes ownership of `models`, and swaps them in for all subsequent packets. */
void service_set_models(service_t *service, loaded_models_t *models);
/** Passes the current settings and models to the capture threads and the store. */
void service_apply_config(service_t *service);

static inline store_limits_t service_get_store_limits(const config_t *config)
{
    return (store_limits_t){ config->max_age_ns, config->max_bytes, config->summary_age_ns };
}

/** Creates config->state_dir, unless config->db_file is set. */
int service_create_state_dir(const config_t *config, ntc_error_t *err);
