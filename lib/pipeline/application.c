#include "pipeline/application.h"

#include <glib.h>
#include <netinet/in.h>
#include <string.h>

#include "taxonomy/application.h"
#include "taxonomy/class_name.h"

/* The record header of RFC 8446, section 5.1. */
enum {
    TLS_FIRST_CONTENT_TYPE = 20,
    TLS_LAST_CONTENT_TYPE = 23,
    TLS_MAJOR_VERSION = 3
};

static bool starts_with_tls_record(const payload_summary_t *summary)
{
    return summary->stored_byte_count >= 2 && summary->first_bytes[0] >= TLS_FIRST_CONTENT_TYPE &&
           summary->first_bytes[0] <= TLS_LAST_CONTENT_TYPE && summary->first_bytes[1] == TLS_MAJOR_VERSION;
}

/* A ClientHello that the server answers in another protocol is not a TLS flow. */
static bool is_tls_flow(const flow_record_t *record, const application_t *port_application)
{
    const payload_summary_t *client = &record->flow.payload_summary[SIDE_CLIENT],
                            *server = &record->flow.payload_summary[SIDE_SERVER];
    if (g_strcmp0(record->application, APPLICATION_TLS) == 0)
        return true;
    /* Without payload bytes, as with a short snap length, the ensemble's top class must be compatible. */
    if (client->stored_byte_count + server->stored_byte_count == 0)
        return client->packet_count > 0 && server->packet_count > 0 &&
               (strcmp(record->top_class, "WWW") == 0 ||
                strcmp(record->top_class, port_application->class_name) == 0);
    return server->stored_byte_count >= 2 ? starts_with_tls_record(server) : starts_with_tls_record(client);
}

static const application_t *find_application(const flow_record_t *record)
{
    const flow_t *flow = &record->flow;
    if (flow->proto != IPPROTO_TCP)
        return flow->proto == IPPROTO_UDP ? nullptr : application_find_by_ip_protocol(flow->proto);
    const application_t *application = application_find_by_tls_port(flow->port[SIDE_SERVER]);
    return application && is_tls_flow(record, application) ? application : nullptr;
}

void application_resolve(flow_record_t *record)
{
    const application_t *application = find_application(record);
    if (!application)
        return;
    if (strcmp(record->model_class, CLASS_UNKNOWN) == 0 || strcmp(record->model_class, "WWW") == 0)
        record_set_base_label(record, application->class_name, LABEL_SOURCE_APPLICATION);
    else if (strcmp(record->model_class, application->class_name) != 0)
        return;
    record->application = application->name;
}
