/* The settings of ntcd. One table (schema.c) drives file parsing, -o, reloading and the default file. */
#pragma once

#include <glib.h>
#include <stdio.h>

#include "base/error.h"
#include "base/paths.h"
#include "export/settings.h"
#include "flow/settings.h"

enum {
    CONFIG_TEXT_SIZE = 4096,
    CONFIG_MAX_INTERFACES = 64
};

typedef enum {
    FANOUT_MODE_HOSTS,
    FANOUT_MODE_FLOWS
} fanout_mode_t;

typedef struct {
    char interfaces[CONFIG_TEXT_SIZE]; /* Interface names, separated by single spaces. */
    char filter[CONFIG_TEXT_SIZE];
    bool promiscuous;
    int64_t buffer_size;
    uint32_t snaplen, threads;
    fanout_mode_t fanout_mode;
} capture_settings_t;

/** Owns no memory, so it can be copied by value. Unset strings are empty. */
typedef struct {
    capture_settings_t capture;
    flow_settings_t flow;
    char state_dir[CONFIG_TEXT_SIZE], db_file[CONFIG_TEXT_SIZE];
    int64_t max_age_ns, max_bytes, summary_age_ns;
    int64_t queue_size;
    char catalog_file[CONFIG_TEXT_SIZE];
    bool detect_attacks;
    export_settings_t export;
    char model_file[CONFIG_TEXT_SIZE];
    uint32_t train_workers;
    char socket[CONFIG_TEXT_SIZE], admin_group[CONFIG_TEXT_SIZE];
    uint64_t explicit_mask; /* One bit per setting, set if the file or an override specifies it. */
} config_t;

/** The sources of settings, in increasing precedence: the defaults, `file`, then `overrides` in order. */
typedef struct {
    const char *file; /* May be nullptr. */
    bool file_optional;
    const char *const *overrides; /* Each KEY=VALUE. */
    size_t override_count;
} config_source_t;

/** Returns NTC_EUSAGE for an invalid override, and NTC_EINPUT, with the path and line number, for an invalid
 * file. */
int config_load(const config_source_t *source, config_t *out, ntc_error_t *err);
/** Returns the interface names in one entry of capture.interfaces, such as "eth1+eth2" (g_strfreev). */
char **config_split_link(const char *link);
bool config_is_set(const config_t *config, const char *key);

/** Copies the reloadable settings from `new_config` to `running`. Appends each key whose value differs (a
 * static string) to `applied` or `needs_restart`. */
void config_update(config_t *running, const config_t *new_config, GPtrArray *applied,
                   GPtrArray *needs_restart);

/** Writes a configuration file with the help text of each setting. Settings that are not explicitly set are
 * commented out. */
void config_write(const config_t *config, FILE *stream);

/** Returns the database path. Free it with g_free. */
char *config_get_db_path(const config_t *config);
