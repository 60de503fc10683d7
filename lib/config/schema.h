/* The table of settings and the types of their values. Private to lib/config. */
#pragma once

#include "config/config.h"

typedef struct setting setting_t;

typedef struct {
    int (*parse)(const setting_t *setting, const char *text, void *value, ntc_error_t *err);
    char *(*format)(const void *value); /* Free the result with g_free. */
} setting_type_t;

struct setting {
    const char *key;
    const setting_type_t *type;
    size_t offset, size; /* Of the field in config_t. */
    const char *help;    /* Lines of at most 108 characters. */
    int64_t min, max;    /* The valid range of a count, duration or size. */
    bool allows_zero;    /* 0 (no limit) is valid even if it is below `min`. */
    bool deletes_data;   /* A low value deletes stored data, so it needs an unambiguous unit. */
    bool needs_restart;
};

extern const setting_type_t setting_type_bool, setting_type_count, setting_type_duration, setting_type_size,
    setting_type_fanout_mode;
extern const setting_type_t setting_type_string, setting_type_interfaces, setting_type_filter,
    setting_type_group, setting_type_collector, setting_type_networks;

extern const setting_t settings[];
extern const size_t settings_count;

void settings_set_defaults(config_t *config);
