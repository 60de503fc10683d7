#include "learn/data/port_prior.h"

#include <netinet/in.h>

#include "taxonomy/application.h"

/* A feature table may have an unrelated column of the same name, but without the flag. */
static bool is_server_port(const feature_info_t *column)
{
    return column->flags & FEATURE_USES_PORT && strcmp(column->name, "service") == 0;
}

static void append_ports(GArray *prior, const application_t *application, uint32_t class_index)
{
    for (size_t p = 0; p < application->port_count; p++) {
        application_port_t port = application->ports[p];
        sort_entry_t entry = { 2U * port.number + (port.protocol == IPPROTO_UDP), class_index };
        g_array_append_val(prior, entry);
    }
}

GArray *port_prior_list(const feature_info_t *column, const data_split_t *data_split)
{
    GArray *prior = g_array_new(false, false, sizeof(sort_entry_t));
    if (!is_server_port(column))
        return prior;
    size_t count;
    const application_t *applications = application_list_all(&count);
    for (size_t a = 0; a < count; a++)
        for (uint32_t c = 0; c < data_split->class_count; c++)
            if (strcmp(data_split->label_names[c], applications[a].class_name) == 0)
                append_ports(prior, &applications[a], c);
    if (prior->len > 0)
        sort_keyed_rows((sort_entry_t *)prior->data, prior->len);
    return prior;
}
