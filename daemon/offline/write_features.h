/* `ntcd -r ... --features`: reads capture files and writes every feature of every flow as CSV or ARFF. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "flow/settings.h"

typedef struct {
    const char *const
        *paths; /* Files or directories. A single directory may have a subdirectory per class. */
    size_t path_count;
    const char *output_path;  /* The extension selects the format; CSV for "-", a pipe or a device. */
    const char *window;       /* The --window argument (a number or "all"), or nullptr for the default. */
    const char *labels_path;  /* A label file, or nullptr. */
    const char *packet_count; /* The --packets argument, or nullptr for the default. */
    bool separate; /* Read each capture with its own flow table. Labels that name captures imply this. */
    bool keep_background;
    flow_settings_t flow;
} write_features_options_t;

/** Returns an error if a capture is corrupt, but still writes its readable flows and the other captures. */
int write_features_run(const write_features_options_t *options, ntc_error_t *err);
