/* The `status` command: summarizes the daemon, or a database file. */
#include "ctl/command.h"

static void write_problem(writer_t *out, const char *key, const char *consequence, const char *problem)
{
    writer_write_field(out, key, nullptr, value_from_nonempty_text(problem));
    if (*problem)
        writer_print_line(out, TEXT_STYLE_ERROR, "%s: %s", consequence, problem);
}

static void write_summary(writer_t *out, const daemon_status_t *status)
{
    double one_way_fraction =
        divide_or_zero((double)daemon_status_get_counter(status, "one_way_flows")->total,
                       (double)daemon_status_get_counter(status, "flows")->total);
    writer_write_field(out, "version", "Version", value_from_text(status->version));
    writer_write_field(out, "pid", "Process", value_from_integer(status->pid));
    writer_write_field(out, "started", nullptr, value_from_time(status->started_ns));
    writer_write_field(
        out, "uptime", "Uptime",
        value_from_duration(clock_ns_to_seconds(clock_get_realtime_ns() - status->started_ns)));
    writer_write_field(out, "database", "Database", value_from_text(status->db_path));
    writer_write_field(out, "model_id", "Model", value_from_text(status->models->active));
    writer_write_field(out, "shadow_model_id", *status->models->shadow ? "Shadow model" : nullptr,
                       value_from_nonempty_text(status->models->shadow));
    writer_write_field(out, "packets", "Packets", value_from_count(status->packets));
    writer_write_field(out, "bytes", "Bytes", value_from_bytes(status->bytes));
    writer_write_field(out, "open_flows", "Open flows", value_from_count(status->open_flows));
    writer_write_field(out, "max_flows", nullptr, value_from_count(status->max_flows));
    writer_write_field(out, "stored_flows", "Stored flows", value_from_count(status->stored_flows));
    writer_write_field(out, "queued_bytes", status->queued_bytes ? "Store queue" : nullptr,
                       value_from_bytes(status->queued_bytes));
    writer_write_field(out, "one_way_share", "One-way flows", value_from_fraction(one_way_fraction));
    write_problem(out, "store_problem", "Flows are not being stored", status->store_problem);
    write_problem(out, "export_ipfix_problem", "IPFIX export is failing", status->ipfix_problem);
    write_problem(out, "export_json_problem", "JSON export is failing", status->json_problem);
}

static void write_interfaces(writer_t *out, const daemon_status_t *status)
{
    writer_open_section(out, SECTION_TABLE, "sources", nullptr);
    for (size_t i = 0; i < status->n_sources; i++) {
        const Ntc__Control__Source *interface = status->sources[i];
        const writer_field_t cells[] = {
            { { "name", "INTERFACE" }, value_from_text(interface->name) },
            { { "up", "UP" }, value_from_bool(interface->up) },
            { { "packets", "PACKETS" }, value_from_count(interface->packets) },
            { { "bytes", "BYTES" }, value_from_bytes(interface->bytes) },
            { { "kernel_drops", "KERNEL DROPS" }, value_from_count(interface->kernel_drops) },
            { { "interface_drops", "NIC DROPS" }, value_from_count(interface->interface_drops) },
            { { "outages", "OUTAGES" }, value_from_count(interface->outages) },
            { { "snaplen" }, value_from_count(interface->snaplen) },
            { { "problem" }, value_from_nonempty_text(interface->problem) },
        };
        WRITER_WRITE_ROW(out, cells);
    }
    if (status->n_sources == 0)
        writer_print_line(out, TEXT_STYLE_PLAIN, "No interface is captured.");
    for (size_t i = 0; i < status->n_sources; i++)
        if (!status->sources[i]->up)
            writer_print_line(out, TEXT_STYLE_ERROR, "%s is down: %s", status->sources[i]->name,
                              status->sources[i]->problem);
    writer_close_section(out);
}

/* Text output omits counters whose total is 0. */
static void write_counters(writer_t *out, const daemon_status_t *status, const char *key, const char *title,
                           bool select_losses)
{
    writer_open_section(out, SECTION_OBJECT, key, title);
    for (size_t i = 0; i < status->n_counters; i++) {
        const Ntc__Control__Counter *counter = status->counters[i];
        g_autofree char *name = g_strcanon(g_strdup(counter->name), G_CSET_a_2_z G_CSET_DIGITS, '_');
        g_autofree char *label = g_strconcat("  ", name, nullptr);
        if (!counter->is_loss != select_losses)
            writer_write_field(out, name, counter->total ? label : nullptr, value_from_count(counter->total));
    }
    writer_close_section(out);
}

static void write_job(writer_t *out, const Ntc__Control__Job *job)
{
    writer_write_field(out, "training_job", nullptr, job ? value_from_integer(job->id) : value_make_null());
    if (job)
        writer_print_line(out, TEXT_STYLE_PLAIN,
                          "Training job %" PRId64 " is running; 'ntcctl train status' shows it.", job->id);
}

static int show_database_status(command_context_t *context)
{
    db_stats_t db_stats;
    int ret = context_open_db(context);
    if (ret == NTC_OK)
        ret = db_get_stats(context->db, &db_stats, context->err);
    if (ret != NTC_OK)
        return ret;
    g_autofree char *model = nullptr;
    ret = context_get_active_model_id(context, &model);
    if (ret != NTC_OK && ret != NTC_ENOTFOUND)
        return ret;
    writer_write_field(context->out, "database", "Database", value_from_text(context->db_path));
    writer_write_field(context->out, "database_bytes", "Size", value_from_bytes(db_stats.file_bytes));
    writer_write_field(context->out, "model_id", "Model", value_from_text(model));
    writer_write_field(context->out, "stored_flows", "Stored flows", value_from_count(db_stats.row_count));
    writer_write_field(context->out, "oldest", "Oldest",
                       value_make_optional(db_stats.row_count, value_from_time(db_stats.first_ns)));
    writer_write_field(context->out, "newest", "Newest",
                       value_make_optional(db_stats.row_count, value_from_time(db_stats.last_ns)));
    return NTC_OK;
}

int command_run_status(command_context_t *context)
{
    if (!context_uses_daemon(context))
        return show_database_status(context);
    int ret = context_request_status(context);
    if (ret != NTC_OK)
        return ret;
    write_summary(context->out, context->status);
    write_interfaces(context->out, context->status);
    write_counters(context->out, context->status, "dropped", "Dropped", true);
    write_counters(context->out, context->status, "counters", "Counters", false);
    write_job(context->out, context->status->job);
    return NTC_OK;
}
