#include "ctl/doctor/checks.h"

#include <netinet/in.h>
#include <sys/statvfs.h>

#include "ctl/commands/model_report.h"
#include "ctl/commands/service_score.h"
#include "ctl/doctor/drift.h"
#include "ctl/doctor/split_link.h"
#include "packet/ethertype.h"
#include "record/flow_text.h"

enum {
    MAX_CHECKED_FLOWS = 20000,
    MIN_ONE_WAY_FLOWS = 3,
    MIN_FREE_BYTES = 100000000
};
static constexpr double MAX_DROPPED_FRACTION = 0.001;
static constexpr double MAX_ONE_WAY_FRACTION = 0.2;
static constexpr double MAX_OFFLOADED_FRACTION = 0.01;
static constexpr double MAX_TRUNCATED_FRACTION = 0.05;
static constexpr double MAX_DUPLICATE_FRACTION = 0.05;
static constexpr double MAX_NON_IP_FRACTION = 0.5;
static constexpr double MAX_TABLE_UTILIZATION = 0.9;
static constexpr double MIN_FREE_FRACTION = 0.05;
static constexpr double MIN_SERVICE_PRECISION = 0.9;
static constexpr double MIN_SERVICE_RECALL_RATIO = 0.75; /* Of the recall in the training report. */
static constexpr int MIN_SERVICE_FLOWS = 20;

typedef struct {
    const daemon_status_t *status; /* nullptr without a daemon. */
    bool is_live;                  /* The daemon has a capture interface. */
    db_stats_t db_stats;
    struct statvfs disk;
    drift_t drift;
    service_score_t services;
    double trained_service_recall;
    split_link_t split_link;
    /* Flow counts over the newest MAX_CHECKED_FLOWS rows. If is_live, only rows within status->recent_ns
     * count, so that a finding clears once its cause is fixed. */
    uint64_t evicted, with_payload, offloaded, truncated, tcp, one_way_tcp;
} check_inputs_t;

static int count_flow(const flow_record_t *row, void *arg, ntc_error_t *)
{
    check_inputs_t *inputs = arg;
    const flow_t *flow = &row->flow;
    split_link_add_row(&inputs->split_link, row);
    inputs->evicted += flow->end_reason == FLOW_END_EVICTED;
    if (flow_sum_directions(flow->payload_bytes) == 0)
        return NTC_OK;
    inputs->with_payload++;
    inputs->offloaded += (flow->quality & FLOW_OFFLOADED) != 0;
    inputs->truncated += (flow->quality & FLOW_TRUNCATED) != 0;
    /* Count only TCP with payload: scans and many UDP flows are unidirectional even in a complete
     * capture. */
    if (flow->proto == IPPROTO_TCP) {
        inputs->tcp++;
        inputs->one_way_tcp += !flow->packets[SIDE_CLIENT] || !flow->packets[SIDE_SERVER];
    }
    return NTC_OK;
}

static int copy_model_id(const flow_record_t *row, void *model_id, ntc_error_t *)
{
    *(symbol_t *)model_id = row->model_id;
    return NTC_OK;
}

/* Scores the model of the newest flow on the flows that it classified, none of which it was trained on. */
static int measure_services(command_context_t *context, check_inputs_t *inputs)
{
    flow_filter_t filter = {};
    g_autoptr(model_t) model = nullptr;
    int ret = db_iterate_flows(context->db, &(flow_query_t){ .tail_count = 1 }, copy_model_id,
                               &filter.model_id, context->err);
    if (ret == NTC_OK && filter.model_id)
        ret = context_load_model(context, filter.model_id, &model);
    if (!model)
        return ret == NTC_ENOTFOUND ? NTC_OK : ret;
    json_auto_t *report = model_report_parse(model);
    json_unpack(report, "{s{s{sF}}}", "services", "test", "recall", &inputs->trained_service_recall);
    return service_score_measure(context, model, &filter, &inputs->services);
}

static int collect_inputs(command_context_t *context, check_inputs_t *inputs)
{
    *inputs = (check_inputs_t){ .status = context->status,
                                .is_live = context->status && context->status->n_sources > 0 };
    if (statvfs(context->db_path, &inputs->disk) != 0)
        return ntc_fail_errno(context->err, "%s", context->db_path);
    flow_query_t query = { .tail_count = MAX_CHECKED_FLOWS };
    if (context->status && inputs->is_live)
        query.filter =
            (flow_filter_t){ .has_since = true,
                             .since_ns = context->status_requested_ns - context->status->recent_ns };
    int ret = db_get_stats(context->db, &inputs->db_stats, context->err);
    if (ret == NTC_OK)
        ret = db_iterate_flows(context->db, &query, count_flow, inputs, context->err);
    if (ret == NTC_OK)
        ret = measure_services(context, inputs);
    split_link_finish(&inputs->split_link);
    return ret == NTC_OK ? drift_measure(context, &inputs->drift) : ret;
}

static uint64_t get_recent_count(const check_inputs_t *inputs, const char *counter)
{
    return inputs->is_live ? daemon_status_get_counter(inputs->status, counter)->recent : 0;
}

[[gnu::format(printf, 3, 4)]] static void set_result(check_result_t *result, bool is_finding,
                                                     const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(result->detail, sizeof(result->detail), format, args);
    va_end(args);
    result->outcome = is_finding ? CHECK_FINDING : CHECK_OK;
}

static void mark_skipped(check_result_t *result, const char *reason)
{
    g_strlcpy(result->detail, reason, sizeof(result->detail));
    result->outcome = CHECK_SKIPPED;
}

/* Reports a finding if count / total > max_fraction, with a detail such as "12 of 40 packets (30.0%) were
 * dropped". Skips the check if `total` is 0. */
static void check_fraction(check_result_t *result, uint64_t count, uint64_t total, double max_fraction,
                           const char *noun, const char *description)
{
    double fraction = divide_or_zero((double)count, (double)total);
    set_result(result, fraction > max_fraction, "%s of %s %s (%s) %s",
               value_format(value_from_count(count)).text, value_format(value_from_count(total)).text, noun,
               value_format(value_from_fraction(fraction)).text, description);
    if (total == 0)
        mark_skipped(result, format_text("no recent %s", noun).text);
}

static void check_interfaces(const check_inputs_t *inputs, check_result_t *result)
{
    mark_skipped(result, "needs a live capture");
    for (size_t i = 0; inputs->is_live && i < inputs->status->n_sources && result->outcome != CHECK_FINDING;
         i++) {
        const Ntc__Control__Source *source = inputs->status->sources[i];
        if (source->up)
            set_result(result, false, "every interface is up");
        else
            set_result(result, true, "%s is not captured: %s", source->name, source->problem);
    }
}

static void check_drops(const check_inputs_t *inputs, check_result_t *result)
{
    uint64_t dropped = get_recent_count(inputs, "kernel") + get_recent_count(inputs, "interface");
    check_fraction(result, dropped, dropped + get_recent_count(inputs, "packets"), MAX_DROPPED_FRACTION,
                   "packets", "were dropped");
    if (!inputs->is_live)
        mark_skipped(result, "needs a live capture");
}

static void check_one_way(const check_inputs_t *inputs, check_result_t *result)
{
    check_fraction(result, inputs->one_way_tcp, inputs->tcp,
                   inputs->one_way_tcp < MIN_ONE_WAY_FLOWS ? 1 : MAX_ONE_WAY_FRACTION, "TCP flows with data",
                   "were seen in one direction only");
    const split_link_t *link = &inputs->split_link;
    if (result->outcome != CHECK_FINDING || link->pair_count * 4 < inputs->one_way_tcp)
        return;
    size_t length = strlen(result->detail);
    bool has_file_sources = g_path_is_absolute(link->sources[0]);
    snprintf(result->detail + length, sizeof(result->detail) - length,
             has_file_sources
                 ? "; the two directions are in %s and %s"
                 : "; the two directions arrive on two interfaces: set capture.interfaces = %s+%s",
             link->sources[0], link->sources[1]);
    result->advice = has_file_sources
                         ? "The files are the two outputs of a tap. Merge them by time with mergecap."
                         : "The interfaces are the two outputs of a tap. Join them with + and restart ntcd.";
}

static void check_non_ip(const check_inputs_t *inputs, check_result_t *result)
{
    uint64_t count = inputs->is_live ? get_recent_count(inputs, "non_ip") : inputs->db_stats.run_non_ip;
    uint16_t type =
        inputs->is_live ? inputs->status->non_ip_ethertype : inputs->db_stats.run_non_ip_ethertype;
    char type_text[ETHERTYPE_TEXT_SIZE];
    g_autofree char *description =
        count ? g_strdup_printf("had no IP packet (%s)", ethertype_describe(type, type_text))
              : g_strdup("had no IP packet");
    check_fraction(result, count,
                   inputs->is_live ? get_recent_count(inputs, "packets") : inputs->db_stats.run_packets,
                   ethertype_is_link_control(type) ? 1 : MAX_NON_IP_FRACTION, "packets", description);
}

static void check_offloading(const check_inputs_t *inputs, check_result_t *result)
{
    check_fraction(result, inputs->offloaded, inputs->with_payload, MAX_OFFLOADED_FRACTION, "flows with data",
                   "had packets larger than the MTU");
}

static void check_snap_length(const check_inputs_t *inputs, check_result_t *result)
{
    check_fraction(result, inputs->truncated, inputs->with_payload, MAX_TRUNCATED_FRACTION, "flows with data",
                   "had truncated packets");
}

static void check_duplicates(const check_inputs_t *inputs, check_result_t *result)
{
    check_fraction(result,
                   inputs->is_live ? get_recent_count(inputs, "duplicates") : inputs->db_stats.run_duplicates,
                   inputs->is_live ? get_recent_count(inputs, "packets") : inputs->db_stats.run_packets,
                   MAX_DUPLICATE_FRACTION, "packets", "were duplicates");
}

static void check_flow_table(const check_inputs_t *inputs, check_result_t *result)
{
    uint64_t evicted = inputs->is_live ? get_recent_count(inputs, "evicted_flows") : inputs->evicted;
    if (inputs->is_live && evicted == 0)
        check_fraction(result, inputs->status->open_flows, inputs->status->max_flows, MAX_TABLE_UTILIZATION,
                       "flow table entries", "are in use");
    else
        set_result(result, evicted > 0, "%s evicted because the flow table was full",
                   format_quantity(evicted, "flow").text);
}

static void check_disk(const check_inputs_t *inputs, check_result_t *result)
{
    uint64_t free_bytes = (uint64_t)inputs->disk.f_bavail * inputs->disk.f_frsize;
    double fraction = divide_or_zero((double)inputs->disk.f_bavail, (double)inputs->disk.f_blocks);
    bool may_fill_disk =
        inputs->status && (!inputs->status->store_max_size ||
                           inputs->db_stats.file_bytes + free_bytes < inputs->status->store_max_size);
    set_result(result, free_bytes < MIN_FREE_BYTES || (fraction < MIN_FREE_FRACTION && may_fill_disk),
               "%s of the disk (%s) is free, and the database uses %s",
               value_format(value_from_bytes(free_bytes)).text,
               value_format(value_from_fraction(fraction)).text,
               value_format(value_from_bytes(inputs->db_stats.file_bytes)).text);
}

static void check_store(const check_inputs_t *inputs, check_result_t *result)
{
    uint64_t dropped_rows = get_recent_count(inputs, "store_queue");
    if (!inputs->status)
        mark_skipped(result, "needs a daemon");
    else if (*inputs->status->store_problem)
        set_result(result, true, "flows are not being stored: %s", inputs->status->store_problem);
    else
        set_result(result, dropped_rows > 0, "%s could not be stored",
                   format_quantity(dropped_rows, "row").text);
}

static void check_export(const check_inputs_t *inputs, check_result_t *result)
{
    const daemon_status_t *status = inputs->status;
    uint64_t dropped_rows =
        get_recent_count(inputs, "export_ipfix") + get_recent_count(inputs, "export_json");
    if (!status)
        mark_skipped(result, "needs a daemon");
    else if (*status->ipfix_problem || *status->json_problem)
        set_result(result, true, "flows are not being exported: %s",
                   *status->ipfix_problem ? status->ipfix_problem : status->json_problem);
    else
        set_result(result, dropped_rows > 0, "%s could not be exported",
                   format_quantity(dropped_rows, "row").text);
}

static void skip_without_history(const check_inputs_t *inputs, check_result_t *result)
{
    if (!inputs->drift.is_measured)
        mark_skipped(result, format_text("needs an hour and %d flows under one model", DRIFT_MIN_FLOWS).text);
}

static void check_unknown_drift(const check_inputs_t *inputs, check_result_t *result)
{
    set_result(result, inputs->drift.has_unknown_drift,
               "%s of the newest flows are UNKNOWN, and the baseline is %s",
               value_format(value_from_fraction(inputs->drift.recent_unknown_fraction)).text,
               value_format(value_from_fraction(inputs->drift.baseline_unknown_fraction)).text);
    skip_without_history(inputs, result);
}

static void check_services(const check_inputs_t *inputs, check_result_t *result)
{
    const service_score_t *score = &inputs->services;
    double recall = divide_or_zero((double)score->correct_count, (double)score->flow_count);
    size_t wrong_count = score->answer_count - score->correct_count;
    bool is_stale = recall < MIN_SERVICE_RECALL_RATIO * inputs->trained_service_recall ||
                    (wrong_count > 1 &&
                     (double)score->correct_count < MIN_SERVICE_PRECISION * (double)score->answer_count);
    set_result(
        result, is_stale,
        "the service ensemble%s recognises %s of %zu named flows (%s when trained), and is wrong for %zu",
        is_stale ? " is stale: it" : "", value_format(value_from_fraction(recall)).text, score->flow_count,
        value_format(value_from_fraction(inputs->trained_service_recall)).text, wrong_count);
    if (score->flow_count < MIN_SERVICE_FLOWS)
        mark_skipped(result,
                     format_text("needs a service ensemble and %d named flows", MIN_SERVICE_FLOWS).text);
}

static void check_input_drift(const check_inputs_t *inputs, check_result_t *result)
{
    const drift_t *drift = &inputs->drift;
    set_result(result, drift->has_input_drift, "%zu of the model's %zu inputs drifted from the baseline%s%s",
               drift->drifted_input_count, drift->input_count,
               drift->drifted_input_count ? "; largest drift: " : "", drift->max_drift_input);
    skip_without_history(inputs, result);
}

static const struct {
    const char *name;
    void (*run)(const check_inputs_t *inputs, check_result_t *result);
    const char *advice;
} checks[] = {
    { "interfaces", check_interfaces, "Bring the interface up; capture then resumes automatically." },
    { "drops", check_drops,
      "Flows with missing packets are misclassified. Raise capture.buffer_size or capture.threads, or narrow "
      "capture.filter." },
    { "one-way", check_one_way,
      "One direction is missing. Mirror both directions of the port, or capture where both routes pass." },
    { "non-ip", check_non_ip,
      "These frames give no flows. Configure the switch or packet broker to strip the header, or capture "
      "where the "
      "traffic is not encrypted." },
    { "offloading", check_offloading,
      "Coalescing distorts sizes. Disable offloading: ethtool -K INTERFACE gro off lro off tso off gso "
      "off tx-udp-segmentation off" },
    { "snap-length", check_snap_length,
      "Truncation removes model inputs. Capture full packets: raise capture.snaplen, or use tcpdump -s "
      "0." },
    { "duplicates", check_duplicates,
      "Duplicates are dropped, but reduce throughput. Mirror each packet once, and capture one interface, "
      "not "
      "'any'." },
    { "flow-table", check_flow_table,
      "Raise flow.max_flows or lower flow.idle_timeout. A scan or flood shows in 'ntcctl flows --unknown'." },
    { "disk", check_disk, "Free some space, lower store.max_size, or run 'ntcctl prune'." },
    { "store", check_store,
      "See ntcd's log. Common causes are a full or slow disk, and another program's write lock." },
    { "export", check_export,
      "Check the collector, or the disk of export.json. If both work, raise export.ipfix_rate or "
      "export.queue_size." },
    { "services", check_services,
      "Run 'ntcctl train --wait --promote'. To retrain every week, enable ntcd-train.timer." },
    { "drift-unknown", check_unknown_drift,
      "There is new, unrecognised traffic. Label it with 'ntcctl flows --unknown', then run 'ntcctl "
      "train'." },
    { "drift-inputs", check_input_drift,
      "The traffic or the capture has changed. Check some predictions with 'ntcctl explain'; label and "
      "retrain." },
};

int checks_run(command_context_t *context, GArray **out)
{
    check_inputs_t inputs;
    int ret = collect_inputs(context, &inputs);
    if (ret != NTC_OK)
        return ret;
    *out = g_array_new(FALSE, FALSE, sizeof(check_result_t));
    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++) {
        check_result_t result = { .name = checks[i].name };
        checks[i].run(&inputs, &result);
        result.advice = result.outcome == CHECK_FINDING ? result.advice ?: checks[i].advice : nullptr;
        g_array_append_val(*out, result);
    }
    return NTC_OK;
}
