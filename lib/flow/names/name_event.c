#include "flow/names/name_event.h"

#include <glib.h>

name_event_t *name_event_new(const dissect_result_t *result)
{
    if (result->status != DISSECT_FOUND)
        return g_memdup2(&(name_event_t){ .result = { result->dissector, result->status } },
                         sizeof(name_event_t));
    size_t addresses_size = result->address_count * sizeof(dns_address_t),
           name_size = strlen(result->name) + 1;
    name_event_t *event = g_malloc(sizeof(*event) + addresses_size + name_size);
    *event = (name_event_t){ .result = *result };
    if (addresses_size > 0)
        event->result.addresses = memcpy(event + 1, result->addresses, addresses_size);
    event->result.name = memcpy((char *)(event + 1) + addresses_size, result->name, name_size);
    return event;
}

void name_event_free_list(name_event_t *events)
{
    while (events) {
        name_event_t *next = events->next;
        g_free(events);
        events = next;
    }
}
