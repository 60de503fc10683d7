/* The rows of one catalog file, such as etc/services.csv, indexed by domain, address and service name. */
#pragma once

#include "base/addr.h"
#include "io/lines.h"

enum {
    SERVICE_TABLE_MAX_ENTRIES = 1000000 /* Domains and prefixes together. */
};

/** Both strings are valid until the process exits. `name` is nullptr if nothing matched. */
typedef struct {
    const char *name;
    const char *class_name; /* nullptr for a service without a class. */
} catalog_service_t;

/** Immutable, so lookups are thread-safe. */
typedef struct service_table service_table_t;

/** Reads all of `lines`, and takes ownership of them. An error message has the path and the line number. */
int service_table_read(line_reader_t *lines, service_table_t **out, ntc_error_t *err);
void service_table_free(service_table_t *table); /* Accepts nullptr. */

/** Returns the service with the longest domain that is a suffix of `server_name`, which is in lower case. */
catalog_service_t service_table_find_domain(const service_table_t *table, const char *server_name);
/** Returns the service with the longest prefix that contains `addr`. */
catalog_service_t service_table_find_address(const service_table_t *table, const addr_t *addr);
catalog_service_t service_table_find_name(const service_table_t *table, const char *name);

size_t service_table_count_services(const service_table_t *table);
