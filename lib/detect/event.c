#include "detect/event.h"

#include "detect/flood.h"
#include "detect/login.h"
#include "detect/scan.h"

static const struct {
    const char *name;
    int margin_s;
    bool (*matches)(const attack_scope_t *scope, const contact_t *contact);
} kinds[EVENT_KIND_COUNT] = {
    [EVENT_SCAN] = { "scan", TRACKER_TIMEOUT_S, scan_matches },
    [EVENT_FLOOD] = { "flood", 120, flood_matches },
    [EVENT_BRUTE_FORCE] = { "brute_force", 600, login_matches },
};

const char *event_get_kind_name(event_kind_t kind)
{
    return kinds[kind].name;
}

const addr_t *event_get_key_address(event_kind_t kind, const contact_t *contact)
{
    return kind == EVENT_FLOOD ? contact->target : contact->source;
}

int64_t event_get_margin_ns(event_kind_t kind)
{
    return kinds[kind].margin_s * NS_PER_S;
}

bool event_counts_final_record(event_kind_t kind, const contact_t *contact)
{
    return kind == EVENT_BRUTE_FORCE || (kind == EVENT_FLOOD && flood_needs_final_record(contact));
}

bool event_matches(const event_t *event, const contact_t *contact)
{
    const event_summary_t *summary = &event->summary;
    event_kind_t kind = summary->kind;
    if (contact->outcome == CONTACT_IGNORED ||
        contact->flow->last_ns < summary->first_ns - event_get_margin_ns(kind) ||
        contact->flow->first_ns > summary->last_ns + event_get_margin_ns(kind) ||
        addr_compare(event_get_key_address(kind, contact),
                     kind == EVENT_FLOOD ? &summary->server : &summary->client) != 0)
        return false;
    for (size_t i = 0; i < event->scope_count; i++)
        if (kinds[kind].matches(&event->scopes[i], contact))
            return true;
    return kind == EVENT_SCAN && event->scope_count == EVENT_MAX_SCOPES && scan_matches(nullptr, contact);
}

bool event_covers_scope(const event_t *event, const attack_scope_t *scope)
{
    bool is_flood = event->summary.kind == EVENT_FLOOD;
    for (const attack_scope_t *own = event->scopes; own < event->scopes + event->scope_count; own++) {
        addr_range_t targets =
            is_flood ? (addr_range_t){ event->summary.server, event->summary.server } : own->targets;
        if (own->proto == scope->proto && (!own->has_port || (scope->has_port && own->port == scope->port)) &&
            addr_compare(&targets.first, &scope->targets.first) <= 0 &&
            addr_compare(&targets.last, &scope->targets.last) >= 0)
            return true;
    }
    return false;
}

void event_merge_contact(event_summary_t *summary, const contact_t *contact)
{
    summary->has_client &= addr_compare(&summary->client, contact->source) == 0;
    summary->has_server &= addr_compare(&summary->server, contact->target) == 0;
    summary->has_port &= summary->port == contact->target_port;
    summary->has_proto &= summary->proto == contact->flow->proto;
}

char *event_format_title(const event_summary_t *summary)
{
    char client[ADDR_TEXT_SIZE] = "many sources", server[ADDR_TEXT_SIZE] = "many hosts";
    if (summary->has_client)
        addr_format(&summary->client, client);
    if (summary->has_server)
        addr_format(&summary->server, server);
    return g_strdup_printf("%s from %s to %s%s", event_get_kind_name(summary->kind), client, server,
                           summary->has_port ? format_text(", port %u", summary->port).text : "");
}

void event_write(writer_t *writer, const event_summary_t *summary, writer_cells_fn *write)
{
    char client[ADDR_TEXT_SIZE], server[ADDR_TEXT_SIZE];
    addr_format(&summary->client, client);
    addr_format(&summary->server, server);
    const writer_field_t cells[] = {
        { { "id", "ID" }, value_from_integer(summary->id) },
        { { "kind", "KIND" }, value_from_safe_text(event_get_kind_name(summary->kind)) },
        { { "first_seen", "START" }, value_from_time(summary->first_ns) },
        { { "last_seen" }, value_from_time(summary->last_ns) },
        { { nullptr, "DURATION" },
          value_from_duration(clock_ns_to_seconds(summary->last_ns - summary->first_ns)) },
        { { "client_ip", "CLIENT" }, value_make_optional(summary->has_client, value_from_safe_text(client)) },
        { { "server_ip", "SERVER" }, value_make_optional(summary->has_server, value_from_safe_text(server)) },
        { { "server_port", "PORT" },
          value_make_optional(summary->has_port, value_from_integer(summary->port)) },
        { { "proto" }, value_make_optional(summary->has_proto, value_from_integer(summary->proto)) },
        { { "flows", "FLOWS" }, value_from_count(summary->flow_count) },
        { { "evidence", "EVIDENCE" }, value_from_text(summary->evidence) },
    };
    write(writer, cells, G_N_ELEMENTS(cells));
}
