/* The settings export.*. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "base/error.h"

enum {
    /* The largest record fits, and so does the message in the minimum MTU of IPv6. */
    IPFIX_MIN_MESSAGE_SIZE = 1200,
    IPFIX_MAX_MESSAGE_SIZE = 65000,
    COLLECTOR_HOST_SIZE = 256,
    COLLECTOR_URL_SIZE = 512
};

typedef struct {
    char url[COLLECTOR_URL_SIZE]; /* Empty: no IPFIX export. */
    uint32_t domain_id;           /* 0: derived from the host name and the database path. */
    uint32_t message_size;
    uint32_t messages_per_second; /* UDP only. */
    int64_t template_interval_ns; /* UDP only. */
    bool is_biflow, has_strings, has_fixed_strings;
} ipfix_settings_t;

typedef struct {
    ipfix_settings_t ipfix;
    char json_path[PATH_MAX]; /* Empty: no JSON export. */
    int64_t queue_size;
} export_settings_t;

typedef struct {
    bool is_udp;
    char host[COLLECTOR_HOST_SIZE];
    uint16_t port;
} collector_address_t;

/** Parses udp://HOST[:PORT] or tcp://HOST[:PORT]. It does not resolve HOST. */
int collector_address_parse(const char *url, collector_address_t *out, ntc_error_t *err);
