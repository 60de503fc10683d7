#include <unistd.h>

#include "daemon/control/commands.h"
#include "daemon/health.h"

#define SNAPSHOT_OFFSET(member) offsetof(health_snapshot_t, member)

/* The counters in addition to the packet path's counters_t. */
static const struct {
    counter_info_t info;
    bool is_loss;
} daemon_counters[] = {
    { { "kernel", "Packets that the kernel dropped because the capture buffer was full.",
        SNAPSHOT_OFFSET(capture.kernel_drops) },
      true },
    { { "interface", "Packets that an interface or its driver dropped.",
        SNAPSHOT_OFFSET(capture.interface_drops) },
      true },
    { { "store_queue", "Flows dropped because the database write queue was full.",
        SNAPSHOT_OFFSET(store.dropped_flows) },
      true },
    { { "export_ipfix",
        "Flows that did not reach export.ipfix: its queue was full, or the collector refused them.",
        SNAPSHOT_OFFSET(export[EXPORT_IPFIX].dropped_count) },
      true },
    { { "export_json", "Flows and events dropped because the queue of export.json was full.",
        SNAPSHOT_OFFSET(export[EXPORT_JSON].dropped_count) },
      true },
    { { "exported_ipfix_flows", "Flows sent to export.ipfix.",
        SNAPSHOT_OFFSET(export[EXPORT_IPFIX].written_count) } },
    { { "exported_json_lines", "Flows and events written to export.json.",
        SNAPSHOT_OFFSET(export[EXPORT_JSON].written_count) } },
    { { "outages", "Times that an interface went down or was removed.", SNAPSHOT_OFFSET(capture.outages) } },
    { { "written_flows", "Rows added to the database.", SNAPSHOT_OFFSET(store.written_rows) } },
    { { "pruned_flows", "Rows removed from the database.", SNAPSHOT_OFFSET(store.pruned_rows) } },
    { { "judged_flows", "Ended flows that were classified.",
        SNAPSHOT_OFFSET(capture.flows.classified_flows) } },
    { { "unknown_flows", "Ended flows labelled UNKNOWN.", SNAPSHOT_OFFSET(capture.flows.unknown_flows) } },
    { { "shadow_flows", "Ended flows that a shadow model also classified.",
        SNAPSHOT_OFFSET(capture.flows.shadow_classified_flows) } },
    { { "shadow_differing_flows", "Ended flows that a shadow model classified differently.",
        SNAPSHOT_OFFSET(capture.flows.shadow_disagreements) } },
};

enum {
    TOTAL_COUNTER_COUNT = COUNTER_COUNT + G_N_ELEMENTS(daemon_counters)
};

/* A Status message and the storage for its submessages. */
typedef struct {
    Ntc__Control__Status status;
    Ntc__Control__ModelState models;
    Ntc__Control__Job job;
    Ntc__Control__Counter counters[TOTAL_COUNTER_COUNT], *counter_list[TOTAL_COUNTER_COUNT];
    Ntc__Control__Source interfaces[CONFIG_MAX_INTERFACES], *interface_list[CONFIG_MAX_INTERFACES];
    capture_interface_stats_t interface_stats[CONFIG_MAX_INTERFACES];
    health_snapshot_t current;
    const health_snapshot_t *oldest;
} status_reply_t;

static uint64_t read_counter(const health_snapshot_t *snapshot, size_t offset)
{
    return *(const uint64_t *)((const char *)snapshot + offset);
}

static void add_counter(status_reply_t *reply, const counter_info_t *info, size_t base_offset, bool is_loss)
{
    size_t index = reply->status.n_counters++;
    Ntc__Control__Counter *counter = reply->counter_list[index] = &reply->counters[index];
    ntc__control__counter__init(counter);
    counter->name = (char *)info->name;
    counter->help = (char *)info->help;
    counter->total = read_counter(&reply->current, base_offset + info->offset);
    counter->recent = counter->total - read_counter(reply->oldest, base_offset + info->offset);
    counter->is_loss = is_loss;
}

static void add_counters(status_reply_t *reply)
{
    reply->status.counters = reply->counter_list;
    reply->status.recent_ns = reply->current.steady_ns - reply->oldest->steady_ns;
    for (counter_t i = 0; i < COUNTER_COUNT; i++) {
        bool is_loss = i == COUNTER_malformed || i == COUNTER_truncated || i == COUNTER_unknown_link ||
                       i == COUNTER_unmatched_fragments;
        add_counter(reply, counter_get_info(i), SNAPSHOT_OFFSET(capture.flows.counters), is_loss);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(daemon_counters); i++)
        add_counter(reply, &daemon_counters[i].info, 0, daemon_counters[i].is_loss);
}

static void add_interfaces(status_reply_t *reply, const service_t *service)
{
    reply->status.sources = reply->interface_list;
    reply->status.n_sources = service->interfaces->len;
    for (size_t i = 0; i < service->interfaces->len; i++) {
        capture_interface_stats_t *stats = &reply->interface_stats[i];
        capture_interface_get_stats(service->interfaces->pdata[i], stats);
        Ntc__Control__Source *interface = reply->interface_list[i] = &reply->interfaces[i];
        ntc__control__source__init(interface);
        interface->name = (char *)capture_interface_get_name(service->interfaces->pdata[i]);
        interface->up = !*stats->error_message;
        interface->problem = stats->error_message;
        interface->outages = stats->outages;
        interface->packets = stats->flows.counters.packets;
        interface->bytes = stats->bytes;
        interface->kernel_drops = stats->kernel_drops;
        interface->interface_drops = stats->interface_drops;
        interface->snaplen = service->config.capture.snaplen;
    }
}

static void add_totals(Ntc__Control__Status *status, const service_t *service, health_snapshot_t *current)
{
    status->version = NTC_VERSION;
    status->pid = getpid();
    status->started_ns = service->started_ns;
    status->db_path = service->db_path;
    status->packets = current->capture.flows.counters.packets;
    status->non_ip_ethertype = current->capture.flows.counters.non_ip_ethertype;
    status->bytes = current->capture.bytes;
    status->open_flows = current->capture.flows.open_flows;
    status->max_flows = service->config.flow.max_flows;
    status->stored_flows = current->store.row_count;
    status->queued_bytes = current->store.queued_bytes;
    status->queue_limit = current->store.queue_limit;
    status->store_problem = current->store.write_error;
    status->ipfix_problem = current->export[EXPORT_IPFIX].error;
    status->json_problem = current->export[EXPORT_JSON].error;
    status->store_bytes = current->store.file_bytes;
    status->store_max_size = service->config.max_bytes;
}

void command_get_status(service_t *service, server_client_t *client, const command_request_t *)
{
    status_reply_t reply = { .status = NTC__CONTROL__STATUS__INIT,
                             .oldest = health_get_oldest_snapshot(service->health) };
    health_get_snapshot(service, &reply.current);
    add_totals(&reply.status, service, &reply.current);
    add_counters(&reply);
    add_interfaces(&reply, service);
    describe_models(service, reply.status.models = &reply.models);
    job_status_t job;
    if (job_runner_get_running(service->job_runner, &job))
        describe_job(service, &job, reply.status.job = &reply.job);
    SERVER_SEND_RESULT(client, NTC_OK, nullptr, STATUS, status, &reply.status);
}
