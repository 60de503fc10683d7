/* `ntcd -r`: reads capture files, stores their flows, and prints a summary by class. */
#pragma once

#include "export/settings.h"
#include "flow/settings.h"
#include "model/model.h"
#include "store/write/store.h"
#include "taxonomy/service_catalog.h"

typedef struct {
    const char *const *paths;
    size_t path_count;
    bool force;          /* Stores also the packets that the database already has. */
    const char *db_path; /* Its parent directory must exist. */
    flow_settings_t flow;
    store_limits_t limits;
    bool detect_attacks;
    const export_settings_t *export;
    service_catalog_t *catalog;
    model_t *model;
} read_captures_options_t;

/** Returns an error if a capture is corrupt, but still stores its readable flows and the other captures. */
int read_captures_run(const read_captures_options_t *options, ntc_error_t *err);
