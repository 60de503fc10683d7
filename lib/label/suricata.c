/* Parser for Suricata's eve.json. */
#include <string.h>

#include "label/monitor_fields.h"

static const char *const field_names[MONITOR_FIELD_COUNT] = {
    [MONITOR_FIELD_CLIENT_IP] = "src_ip",
    [MONITOR_FIELD_SERVER_IP] = "dest_ip",
    [MONITOR_FIELD_CLIENT_PORT] = "src_port",
    [MONITOR_FIELD_SERVER_PORT] = "dest_port",
    [MONITOR_FIELD_PROTO] = "proto",
    [MONITOR_FIELD_APPLICATION] = "app_proto",
    [MONITOR_FIELD_FIRST_APPLICATION] = "app_proto_orig",
};

void suricata_read_json(const json_t *event, monitor_fields_t *fields)
{
    const char *type = json_string_value(json_object_get(event, "event_type"));
    if (g_strcmp0(type, "flow") != 0 && g_strcmp0(type, "netflow") != 0)
        return;
    for (int field = 0; field < MONITOR_FIELD_COUNT; field++)
        if (field_names[field])
            monitor_fields_set_from_json(fields, field, json_object_get(event, field_names[field]));
    /* The event's own timestamp is the time of the flow timeout, which may be long after the last packet. */
    monitor_fields_set_from_json(fields, MONITOR_FIELD_START,
                                 json_object_get(json_object_get(event, type), "start"));
    monitor_fields_set_from_json(fields, MONITOR_FIELD_END,
                                 json_object_get(json_object_get(event, type), "end"));
    const char *application = fields->text[MONITOR_FIELD_APPLICATION];
    if (g_strcmp0(application, "failed") == 0 || g_strcmp0(application, "unknown") == 0)
        fields->text[MONITOR_FIELD_APPLICATION] = nullptr;
}
