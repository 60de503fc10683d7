/* The table of all options. Each command declares the set that it accepts. */
#pragma once

#include <stdint.h>

#include "base/options.h"

/* Identifier, long name, short name, value placeholder (nullptr for a flag), help text. */
#define OPTIONS(X)                                                                                           \
    X(CLASS, "class", 0, "NAME", "Only flows whose label is this class (ignores case).")                     \
    X(APPLICATION, "application", 0, "NAME", "Only flows of this application, such as QUIC (ignores case).") \
    X(SERVICE, "service", 0, "NAME", "Only flows of this service, such as YouTube (ignores case).")          \
    X(FLOW, "flow", 0, "ID", "The flow with this id.")                                                       \
    X(DOMAIN, "domain", 0, "SUFFIX,...", "Flows whose server name is one of these domains, or a subdomain.") \
    X(HOST, "host", 0, "HOST,...", "Flows with an endpoint in these addresses, prefixes or ranges (A-B).")   \
    X(PORT, "port", 0, "PORT,...",                                                                           \
      "Flows with these ports or ranges (A-B), on the same endpoint as --host.")                             \
    X(PROTO, "proto", 0, "PROTO", "Flows of this IP protocol: tcp, udp, icmp or a number.")                  \
    X(SINCE, "since", 0, "TIME", "Start time: a duration such as 1h, or a date.")                            \
    X(UNTIL, "until", 0, "TIME", "End time.")                                                                \
    X(MIN_CONFIDENCE, "min-confidence", 0, "X", "Minimum prediction confidence, from 0 to 1.")               \
    X(MAX_CONFIDENCE, "max-confidence", 0, "X", "Maximum prediction confidence.")                            \
    X(OPEN, "open", 0, nullptr, "Only flows that have not ended.")                                           \
    X(BY, "by", 0, "KEY",                                                                                    \
      "Group by class (default), application, service, domain, client, server, host or direction.")          \
    X(COMPARE, "compare", 0, "SPAN", "Compare with the period that is this much earlier, such as 1d.")       \
    X(LIMIT, "limit", 'n', "N", "At most this many rows; 0 for all.")                                        \
    X(FOLLOW, "follow", 'f', nullptr, "Keep printing rows as they are stored.")                              \
    X(UNKNOWN, "unknown", 0, nullptr, "Group the unknown traffic by server and port, largest first.")        \
    X(INTERVAL, "interval", 0, "SPAN", "Refresh interval (default 2s).")                                     \
    X(COUNT, "count", 0, "N", "Print this many snapshots and exit.")                                         \
    X(OUTPUT, "output", 'o', "FILE", "Write to this file, replacing it atomically.")                         \
    X(BEFORE, "before", 0, "TIME", "Remove flows older than this: a duration such as 7d, or a date.")        \
    X(MAX_SIZE, "max-size", 0, "SIZE", "Remove the oldest flows until the database fits this size.")         \
    X(TOTALS, "totals", 0, nullptr, "Also erase the hourly totals of removed flows.")                        \
    X(MAP, "map", 0, "FILE", "CSV of application,label rows that override the built-in names.")              \
    X(MODEL, "model", 0, "MODEL", "Use this stored model instead: an id, or a role such as candidate.")      \
    X(WAIT, "wait", 0, nullptr, "Show the progress, then the report.")                                       \
    X(FORGET, "forget", 0, "CLASS", "Remove a class that an earlier training taught.")                       \
    X(PROMOTE, "promote", 0, nullptr, "Activate the new model if it is no worse than the active one.")       \
    X(CSV, "csv", 0, nullptr, "Print CSV.")                                                                  \
    X(JSON, "json", 0, nullptr, "Print JSON.")                                                               \
    X(SOCKET, "socket", 0, "PATH", "The daemon's control socket.")                                           \
    X(DB, "db", 0, "FILE", "Use this database; no daemon is needed.")                                        \
    X(STATE_DIR, "state-dir", 0, "DIR", "Use flows.db in this directory; no daemon is needed.")              \
    X(HELP, "help", 'h', nullptr, "Describe the command.")                                                   \
    X(VERSION, "version", 'V', nullptr, "Print the version.")

#define AS_OPTION_ID(id, name, short_name, placeholder, help) OPTION_##id,
typedef enum {
    OPTIONS(AS_OPTION_ID) OPTION_ID_COUNT
} option_id_t;
#undef AS_OPTION_ID

typedef uint64_t option_set_t;
#define OPTION(id) ((option_set_t)1 << OPTION_##id)
#define GLOBAL_OPTIONS \
    (OPTION(JSON) | OPTION(SOCKET) | OPTION(DB) | OPTION(STATE_DIR) | OPTION(HELP) | OPTION(VERSION))

extern const option_t options[OPTION_ID_COUNT];

static inline int option_set_contains(option_set_t set, option_id_t id)
{
    return (int)(set >> id & 1);
}
