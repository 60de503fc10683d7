/* The bundled table of applications, etc/applications.csv. All functions are thread-safe, and their results
 * are valid until the process exits. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/** The application of TLS traffic that no finer application describes. */
#define APPLICATION_TLS "TLS"

typedef struct {
    uint8_t protocol; /* IPPROTO_TCP or IPPROTO_UDP. */
    uint16_t number;
} application_port_t;

typedef struct {
    /* Results of g_intern_string. Both are "" in the row of the monitor names that imports skip. */
    const char *name, *class_name;
    const application_port_t *ports; /* Registered or default server ports. */
    size_t port_count;
    const char *const *monitor_names; /* Zeek's and Suricata's, such as "tls/993"; nullptr-terminated. */
} application_t;

/** Returns all rows in file order, which is the precedence of their monitor names. */
const application_t *application_list_all(size_t *count);

/** These return nullptr if no application matches. */
const application_t *application_find_by_ip_protocol(uint8_t protocol);
const application_t *application_find_by_tls_port(uint16_t port);
