#include "pipeline/service.h"

#include <netinet/in.h>

#include "taxonomy/class_name.h"

/* Without a handshake or a well-known port, the client is only the sender of the first captured packet. */
static bool are_roles_uncertain(const flow_t *flow)
{
    return (flow->proto == IPPROTO_UDP || flow->quality & FLOW_MID_STREAM) &&
           flow->port[SIDE_SERVER] >= IPPORT_RESERVED;
}

static catalog_service_t find_by_address(service_catalog_t *catalog, const flow_t *flow)
{
    catalog_service_t service = service_catalog_find_address(catalog, &flow->addr[SIDE_SERVER]);
    if (!service.name && are_roles_uncertain(flow))
        service = service_catalog_find_address(catalog, &flow->addr[SIDE_CLIENT]);
    return service;
}

static bool is_generic_class(symbol_t class_name)
{
    return strcmp(class_name, "WWW") == 0 || strcmp(class_name, CLASS_UNKNOWN) == 0;
}

void service_resolve(service_catalog_t *catalog, flow_record_t *record)
{
    const char *server_name = record->flow.server_name;
    catalog_service_t service = server_name ? service_catalog_find_domain(catalog, server_name)
                                            : find_by_address(catalog, &record->flow);
    /* An address or public name whose service has no class identifies only a provider, such as a CDN. */
    if (record->service && (server_name || !service.class_name)) {
        service = service_catalog_find_name(catalog, record->service);
    } else if (service.name) {
        record->service = service.name;
        record->service_source = SERVICE_SOURCE_CATALOG;
    } else if (server_name) {
        record->service = service_catalog_get_registrable_domain(catalog, server_name);
        record->service_source = record->service ? SERVICE_SOURCE_DOMAIN : SERVICE_SOURCE_NONE;
    }
    if (service.class_name && is_generic_class(record->predicted_class))
        record_set_base_label(record, service.class_name, LABEL_SOURCE_SERVICE);
}
