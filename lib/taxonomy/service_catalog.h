/* The service catalog: the bundled etc/services.csv, and in front of it the site's own file. All functions
 * but service_catalog_free are thread-safe, and their results stay valid when the site's table is replaced.
 */
#pragma once

#include "taxonomy/service_table.h"

typedef struct service_catalog service_catalog_t;

/** `site_path` is the setting catalog.file; "" means none. */
int service_catalog_new(const char *site_path, service_catalog_t **out, ntc_error_t *err);
void service_catalog_free(service_catalog_t *catalog); /* Accepts nullptr. */

/** Reads a site's file for service_catalog_set_site_table. Sets *out to nullptr if `path` is "". */
int service_catalog_read_site_table(const char *path, service_table_t **out, ntc_error_t *err);
/** Takes ownership of `table`, which may be nullptr, and frees the previous one. */
void service_catalog_set_site_table(service_catalog_t *catalog, service_table_t *table);

/* Any match in the site's table outranks the bundled one. A service that is in both has the site's class,
 * unless the site gives it none. */
catalog_service_t service_catalog_find_domain(service_catalog_t *catalog, const char *server_name);
catalog_service_t service_catalog_find_address(service_catalog_t *catalog, const addr_t *addr);
catalog_service_t service_catalog_find_name(service_catalog_t *catalog, const char *name);

/** Returns the registrable domain by the Public Suffix List, as a suffix of `server_name`. Returns nullptr
 * for a name that is itself a public suffix, which includes any single label. */
const char *service_catalog_get_registrable_domain(service_catalog_t *catalog, const char *server_name);
