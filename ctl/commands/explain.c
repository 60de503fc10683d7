/* The `explain` command: reclassifies a stored flow, by default with the model that classified it, and
 * prints the votes, feature contributions and first packets. */
#include "ctl/command.h"
#include "model/classifier.h"
#include "model/input.h"
#include "model/service_classifier.h"
#include "record/fields.h"
#include "record/flow_text.h"
#include "store/catalog/events.h"

enum {
    MAX_CONTRIBUTIONS = 12,
    MAX_PACKETS = 40
};

typedef struct {
    command_context_t *context;
    model_t *model;
} explain_state_t;

static void write_votes(writer_t *out, const model_t *model, const model_explanation_t *explanation)
{
    formatted_text_t title =
        format_text("Votes of %s%s", format_quantity(explanation->tree_count, "tree").text,
                    explanation->prediction.from_override ? " trained at this site" : "");
    writer_open_section(out, SECTION_TABLE, "votes", title.text);
    for (const model_class_votes_t *vote = explanation->votes;
         vote < explanation->votes + explanation->vote_count; vote++) {
        const writer_field_t cells[] = {
            { { "class", "CLASS" }, value_from_text(model_get_class_name(model, vote->class_index)) },
            { { "share", "VOTES" }, value_from_fraction(vote->fraction) },
            { { nullptr, "" }, value_make_bar(vote->fraction) },
        };
        WRITER_WRITE_ROW(out, cells);
    }
    writer_close_section(out);
}

static formatted_text_t format_category(const feature_info_t *info, uint64_t category)
{
    bool by_transport = strcmp(info->unit, FEATURE_UNIT_TRANSPORT_KEY) == 0;
    const char *transport = category % 2 ? "/udp" : "/tcp";
    return format_text(info->flags & FEATURE_USES_PAYLOAD ? "0x%02" PRIx64 "%s" : "%" PRIu64 "%s",
                       by_transport ? category / 2 : category, by_transport ? transport : "");
}

/* `services` is set if `model` is a service ensemble. */
static void write_contributions(writer_t *out, const model_t *model, const model_services_t *services,
                                const model_explanation_t *explanation)
{
    writer_open_section(out, SECTION_TABLE, "features", "Feature contributions");
    size_t count = writer_is_human_readable(out) ? MIN(explanation->contribution_count, MAX_CONTRIBUTIONS)
                                                 : explanation->contribution_count;
    for (const feature_contribution_t *contribution = explanation->contributions;
         contribution < explanation->contributions + count; contribution++) {
        const char *name = model_get_feature_name(model, contribution->feature);
        const feature_info_t *info = services
                                         ? &service_features[services->feature_indexes[contribution->feature]]
                                         : feature_get_info(feature_find(name));
        value_t value = info->kind == FEATURE_BOOLEAN ? value_from_bool(contribution->value > 0)
                                                      : value_from_real(contribution->value);
        formatted_text_t category = format_category(info, value_to_category_key(contribution->value));
        if (info->kind == FEATURE_CATEGORICAL && writer_is_human_readable(out))
            value = value_from_text(category.text);
        const writer_field_t cells[] = {
            { { "name", "FEATURE" }, value_from_text(name) },
            { { "weight", "WEIGHT" }, value_from_fraction(contribution->weight) },
            { { "value", "VALUE" }, value_make_optional(contribution->value != FEATURE_MISSING, value) },
            { { "unit" }, value_from_text(info->unit) },
            { { "description", "DESCRIPTION" }, value_from_text(info->description) },
        };
        WRITER_WRITE_ROW(out, cells);
    }
    writer_close_section(out);
}

static formatted_text_t format_first_bytes(const payload_summary_t *summary)
{
    formatted_text_t out = { "" };
    for (size_t i = 0; i < MIN(summary->stored_byte_count, PAYLOAD_MAX_STORED_BYTES); i++)
        out = format_text("%s%s%02x", out.text, i ? " " : "", summary->first_bytes[i]);
    return out;
}

static void write_packets(writer_t *out, const flow_t *flow)
{
    static const char *const tcp_flags[] = { "FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR" };
    bool has_sent_payload[SIDE_COUNT] = { false };
    writer_open_section(out, SECTION_TABLE, "packets", "First packets");
    for (size_t i = 0; i < MIN(flow->summary_count, MAX_PACKETS); i++) {
        const packet_summary_t *packet = &flow->packet_summaries[i];
        side_t side = packet_summary_get_side(packet);
        formatted_text_t flags = format_bit_names(packet->tcp_flags, tcp_flags, G_N_ELEMENTS(tcp_flags));
        formatted_text_t first_bytes = packet->payload_length && !has_sent_payload[side]
                                           ? format_first_bytes(&flow->payload_summary[side])
                                           : (formatted_text_t){ "" };
        has_sent_payload[side] |= packet->payload_length > 0;
        const writer_field_t cells[] = {
            { { "time", "AFTER" },
              value_from_duration(clock_ns_to_seconds(packet->time_ns - flow->packet_summaries[0].time_ns)) },
            { { "from", "FROM" }, value_from_text(side == SIDE_CLIENT ? "client" : "server") },
            { { "bytes", "IP BYTES" }, value_from_count(packet->header_length + packet->payload_length) },
            { { "payload", "PAYLOAD" }, value_from_count(packet->payload_length) },
            { { "flags", "FLAGS" }, value_from_text(flags.text) },
            { { "first_bytes", "STARTS WITH" }, value_from_text(first_bytes.text) },
        };
        WRITER_WRITE_ROW(out, cells);
    }
    writer_close_section(out);
}

static void print_prediction(writer_t *out, const model_t *model, const flow_t *flow,
                             const prediction_t *prediction)
{
    const char *top_class = model_get_class_name(model, prediction->top_class);
    formatted_text_t confidence = value_format(value_from_fraction(prediction->confidence));
    writer_print_blank_line(out);
    if (prediction->is_confident)
        writer_print_line(out, TEXT_STYLE_SUCCESS, "Model %s predicts %s, with confidence %s.",
                          model_get_id(model), top_class, confidence.text);
    else
        writer_print_line(out, TEXT_STYLE_WARNING,
                          "Model %s predicts " CLASS_UNKNOWN ": %s. The top class is %s, with confidence %s.",
                          model_get_id(model),
                          flow_get_kind(flow) == FLOW_KIND_NO_PAYLOAD
                              ? "the flow has no payload"
                              : "the vote is below the reject threshold",
                          top_class, confidence.text);
}

static void write_service_prediction(writer_t *out, const model_t *model, const flow_t *flow)
{
    const model_services_t *services = model_get_services(model);
    if (!services || !flow_has_message_sizes(flow))
        return;
    model_explanation_t explanation;
    service_explain(model, &flow->message_sizes, &explanation);
    const char *service = service_classify(model, &flow->message_sizes);
    writer_print_blank_line(out);
    writer_print_line(out, service ? TEXT_STYLE_SUCCESS : TEXT_STYLE_WARNING,
                      "From the message sizes, the service ensemble predicts %s.", service ?: "no service");
    writer_open_section(out, SECTION_OBJECT, "service_prediction", nullptr);
    writer_write_field(out, "service", nullptr, value_from_text(service));
    write_votes(out, services->model, &explanation);
    write_contributions(out, services->model, services, &explanation);
    writer_close_section(out);
    model_explanation_clear(&explanation);
}

static int explain_prediction(const flow_record_t *row, void *arg, ntc_error_t *err)
{
    const explain_state_t *state = arg;
    const model_t *model = state->model;
    writer_t *out = state->context->out;
    if (row->flow.summary_count == 0)
        return ntc_fail(err, NTC_ENOTFOUND, "the packets of flow %" PRId64 " were not stored", row->id);
    classifier_t *classifier = nullptr;
    int ret = classifier_new(state->model, &classifier, err);
    if (ret != NTC_OK)
        return ret;
    model_explanation_t explanation;
    classifier_explain(classifier, &row->flow, &explanation);
    writer_write_field(out, "model_id", nullptr, value_from_text(model_get_id(model)));
    writer_write_field(out, "label", nullptr,
                       value_from_text(model_get_predicted_class(model, &explanation.prediction)));
    writer_write_field(out, "best_guess", nullptr,
                       value_from_text(model_get_class_name(model, explanation.prediction.top_class)));
    writer_write_field(out, "confidence", nullptr, value_from_fraction(explanation.prediction.confidence));
    writer_write_field(out, "trees", nullptr, value_from_count(explanation.tree_count));
    print_prediction(out, model, &row->flow, &explanation.prediction);
    write_votes(out, model, &explanation);
    write_contributions(out, model, nullptr, &explanation);
    write_packets(out, &row->flow);
    write_service_prediction(out, model, &row->flow);
    model_explanation_clear(&explanation);
    classifier_free(classifier);
    return NTC_OK;
}

typedef struct {
    int64_t first_row_id;
    char *model_id;
    writer_t *out;
    db_t *db;
} explain_target_t;

static int write_event_of_flow(db_t *db, writer_t *out, const flow_record_t *row, ntc_error_t *err)
{
    if (row->label_source != LABEL_SOURCE_DETECTOR)
        return NTC_OK;
    g_autoptr(GArray) events = nullptr;
    int ret = db_list_events(db, &(event_query_t){ .flow = &row->flow, .tail_count = 1 }, &events, err);
    if (ret != NTC_OK || events->len == 0)
        return ret;
    const event_summary_t *summary = (const event_summary_t *)events->data;
    g_autofree char *title = event_format_title(summary);
    writer_print_line(out, TEXT_STYLE_WARNING, "It belongs to event %" PRId64 ": %s (%s).", summary->id,
                      title, summary->evidence);
    if (!writer_is_human_readable(out)) {
        writer_open_section(out, SECTION_OBJECT, "event", nullptr);
        event_write(out, summary, writer_write_fields);
        writer_close_section(out);
    }
    return NTC_OK;
}

static void print_sources(writer_t *out, const flow_record_t *row)
{
    static const char *const name_sources[] = {
        [NAME_SOURCE_TLS] = "the TLS ClientHello",
        [NAME_SOURCE_QUIC] = "the QUIC Initial",
        [NAME_SOURCE_HTTP] = "the HTTP request",
        [NAME_SOURCE_DNS] = "an earlier DNS answer to the client",
    };
    static const char *const service_sources[] = {
        [SERVICE_SOURCE_CATALOG] = "from the catalog",
        [SERVICE_SOURCE_DOMAIN] = "the registrable domain of a name that the catalog lacks",
        [SERVICE_SOURCE_MODEL] = "as the model predicts for a flow without a name",
    };
    static const char *const label_sources[] = {
        [LABEL_SOURCE_NONE] =
            "because no rule, service or application gives a class and the model is not confident",
        [LABEL_SOURCE_RULE] = "from 'ntcctl label add'",
        [LABEL_SOURCE_DETECTOR] = "from the attack detector",
        [LABEL_SOURCE_SERVICE] = "the class of its service",
        [LABEL_SOURCE_APPLICATION] = "the class of its application",
        [LABEL_SOURCE_MODEL] = "as the model predicted",
    };
    if (row->flow.server_name && row->flow.server_name_source)
        writer_print_line(out, TEXT_STYLE_PLAIN, "The server name is %s, from %s.", row->flow.server_name,
                          name_sources[row->flow.server_name_source]);
    if (row->service && row->service_source)
        writer_print_line(
            out, TEXT_STYLE_PLAIN, "The service is %s, %s%s.", row->service,
            service_sources[row->service_source],
            row->service_source == SERVICE_SOURCE_CATALOG && !row->flow.server_name ? ", by address" : "");
    writer_print_line(out, TEXT_STYLE_PLAIN, "The class is %s, %s.", row->predicted_class,
                      label_sources[row->label_source]);
    if (row->base_class)
        writer_print_line(out, TEXT_STYLE_PLAIN, "Without the rule it would be %s, %s.", row->base_class,
                          label_sources[row->base_source]);
}

static int write_flow_header(const flow_record_t *row, void *arg, ntc_error_t *err)
{
    explain_target_t *target = arg;
    writer_t *out = target->out;
    /* A continuation has packet summaries only if it was classified itself. */
    target->first_row_id = row->flow.summary_count > 0 ? row->id : record_get_connection_id(row);
    target->model_id = g_strdup(row->model_id);
    writer_open_section(out, SECTION_OBJECT, "flow", nullptr);
    record_write(out, row, writer_is_human_readable(out) ? writer_write_row : writer_write_fields);
    writer_close_section(out);
    print_sources(out, row);
    if (row->ground_truth)
        writer_print_line(out, TEXT_STYLE_PLAIN, "For training it is labelled %s (label %" PRId64 ", by %s).",
                          row->ground_truth, row->ground_truth_label_id,
                          label_get_origin_name(row->ground_truth_origin));
    if (target->first_row_id != row->id)
        writer_print_line(out, TEXT_STYLE_PLAIN,
                          "It continues flow %" PRId64 ", whose first packets were classified.",
                          row->first_row_id);
    return write_event_of_flow(target->db, out, row, err);
}

int command_run_explain(command_context_t *context)
{
    int64_t id = 0;
    explain_target_t target = { .out = context->out };
    g_autoptr(model_t) model = nullptr;
    int ret = context_parse_id_argument(context, 0, &id);
    if (ret == NTC_OK)
        ret = context_open_db(context);
    target.db = context->db;
    if (ret == NTC_OK)
        ret = db_visit_flow(context->db, id, write_flow_header, &target, context->err);
    const char *model_ref = context->option[OPTION_MODEL] ? context->option[OPTION_MODEL] : target.model_id;
    if (ret == NTC_OK)
        ret = context_load_model(context, model_ref, &model);
    if (ret == NTC_OK)
        ret = db_visit_flow(context->db, target.first_row_id, explain_prediction,
                            &(explain_state_t){ context, model }, context->err);
    g_free(target.model_id);
    return ret;
}
