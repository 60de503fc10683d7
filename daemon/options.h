/* The command line of ntcd. */
#pragma once

#include "config/config.h"

/** In increasing order of precedence: the highest mode on the command line applies. */
typedef enum {
    MODE_SERVE,
    MODE_READ,
    MODE_WRITE_FEATURES,
    MODE_CHECK,
    MODE_SETTINGS,
    MODE_HELP,
    MODE_VERSION,
} run_mode_t;

typedef struct {
    run_mode_t mode;
    config_source_t config_source; /* Its overrides come from -o, -i, --db and the like. */
    GPtrArray *overrides, *capture_paths;
    const char *features_path, *window, *packet_count, *labels_path;
    bool separate, keep_background;
    bool force;
} daemon_options_t;

/** Strings in options point into argv. Call daemon_options_clear even if it fails. */
int daemon_options_parse(int argc, char **argv, daemon_options_t *options, ntc_error_t *err);
void daemon_options_clear(daemon_options_t *options);
void daemon_options_write_help(FILE *stream);
