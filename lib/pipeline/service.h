/* Derives the service of a flow, and the class that follows from it. */
#pragma once

#include "record/record.h"
#include "taxonomy/service_catalog.h"

/** Sets service and service_source. A flow with a server name gets the catalog's service, or else the
 * registrable domain, which points into the name. A flow without one gets the catalog's service for its
 * address. A service that the model predicted for a flow whose name is hidden outranks both, except for an
 * address whose service has a class. The class of a catalog service then replaces the class WWW or UNKNOWN.
 */
void service_resolve(service_catalog_t *catalog, flow_record_t *record);
