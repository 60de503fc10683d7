#include "record/filter.h"

#include <glib.h>

#include "base/parse.h"
#include "taxonomy/domain_name.h"

static bool matches_side(const flow_filter_t *filter, const flow_t *flow, side_t side)
{
    return (!filter->ports || operand_list_contains(filter->ports, flow->port[side])) &&
           (!filter->hosts || operand_list_contains(filter->hosts, addr_to_integer(&flow->addr[side])));
}

static bool matches_endpoint(const flow_filter_t *filter, const flow_record_t *record)
{
    return matches_side(filter, &record->flow, SIDE_SERVER) ||
           matches_side(filter, &record->flow, SIDE_CLIENT);
}

static bool matches_domain(const flow_filter_t *filter, const flow_record_t *record)
{
    return operand_list_contains_name(filter->domains, record->flow.server_name);
}

static bool matches_protocol(const flow_filter_t *filter, const flow_record_t *record)
{
    return record->flow.proto == filter->proto;
}

static bool matches_since(const flow_filter_t *filter, const flow_record_t *record)
{
    return record->flow.last_ns >= filter->since_ns;
}

static bool matches_until(const flow_filter_t *filter, const flow_record_t *record)
{
    return record->flow.first_ns <= filter->until_ns;
}

static bool matches_connection(const flow_filter_t *filter, const flow_record_t *record)
{
    return record_get_connection_id(record) == filter->connection_id;
}

static bool matches_unlabelled(const flow_filter_t *, const flow_record_t *record)
{
    return !record->ground_truth && !record->matches_rule;
}

#define MEMBER(type, member) OPERAND_##type, offsetof(flow_filter_t, member)
#define OPERAND(type, member) MEMBER(type, member), -1
#define FLAGGED_OPERAND(type, member, flag) MEMBER(type, member), offsetof(flow_filter_t, flag)

/* The row reader turns since, until and after-id into index ranges, so they list no fields. */
const filter_condition_t filter_conditions[] = {
    { "host", OPERAND(HOSTS, hosts), .fields = { "client_ip", "server_ip" }, .matches = matches_endpoint,
      .rule_column = "host" },
    { "port", OPERAND(PORTS, ports), .fields = { "client_port", "server_port" }, .matches = matches_endpoint,
      .rule_column = "port" },
    { "proto", FLAGGED_OPERAND(PROTOCOL, proto, has_proto), UINT8_MAX, .fields = { "proto" },
      .matches = matches_protocol, .rule_column = "proto" },
    { "since", FLAGGED_OPERAND(TIME, since_ns, has_since), .matches = matches_since,
      .rule_column = "since_ns" },
    { "until", FLAGGED_OPERAND(TIME, until_ns, has_until), .matches = matches_until,
      .rule_column = "until_ns" },
    { "domain", OPERAND(DOMAINS, domains), .fields = { "server_name" }, .matches = matches_domain,
      .rule_column = "domain" },
    { "open", OPERAND(FLAG, only_open), .fields = { "end_reason" }, COMPARE_IS_NULL },
    { "min-confidence", OPERAND(FRACTION, min_confidence), .fields = { "confidence" }, COMPARE_AT_LEAST },
    { "max-confidence", FLAGGED_OPERAND(FRACTION, max_confidence, has_max_confidence),
      .fields = { "confidence" }, COMPARE_AT_MOST },
    { "class", OPERAND(TEXT, predicted_class), .fields = { "label" }, COMPARE_EQUAL_IGNORING_CASE },
    { "application", OPERAND(TEXT, application), .fields = { "application" }, COMPARE_EQUAL_IGNORING_CASE },
    { "service", OPERAND(TEXT, service), .fields = { "service" }, COMPARE_EQUAL_IGNORING_CASE },
    { "source", OPERAND(TEXT, source), .fields = { "source" } },
    { "model-id", OPERAND(TEXT, model_id), .fields = { "model_id" } },
    { "shadow-model-id", OPERAND(TEXT, shadow_model_id), .fields = { "shadow_model_id" } },
    { "unlabelled", OPERAND(FLAG, only_unlabelled), .matches = matches_unlabelled },
    { "connection-id", OPERAND(INTEGER, connection_id), INT64_MAX, .fields = { "id", "continues" },
      .matches = matches_connection },
    { "after-id", OPERAND(INTEGER, after_id), INT64_MAX },
};

const size_t filter_condition_count = G_N_ELEMENTS(filter_conditions);

const filter_condition_t *filter_find_condition(const char *name)
{
    for (size_t i = 0; i < filter_condition_count; i++)
        if (strcmp(filter_conditions[i].name, name) == 0)
            return &filter_conditions[i];
    return nullptr;
}

static void *get_member(const flow_filter_t *filter, size_t offset)
{
    return (char *)filter + offset;
}

bool filter_has_condition(const flow_filter_t *filter, const filter_condition_t *condition)
{
    if (condition->flag_offset >= 0)
        return *(bool *)get_member(filter, condition->flag_offset);
    const void *operand = get_member(filter, condition->offset);
    switch (condition->type) {
    case OPERAND_FLAG:
        return *(const bool *)operand;
    case OPERAND_FRACTION:
        return *(const double *)operand != 0;
    case OPERAND_HOSTS:
    case OPERAND_PORTS:
    case OPERAND_DOMAINS:
        return *(const operand_list_t *const *)operand;
    case OPERAND_TEXT:
        return *(const char *const *)operand;
    default:
        return *(const int64_t *)operand;
    }
}

static value_t get_list_value(const operand_list_t *list, operand_type_t type)
{
    bool is_one_port =
        type == OPERAND_PORTS && list->count == 1 && list->ranges[0].first == list->ranges[0].last;
    return is_one_port ? value_from_integer(list->ranges[0].first) : value_from_text(list->text);
}

value_t filter_get_operand(const flow_filter_t *filter, const filter_condition_t *condition)
{
    if (!filter_has_condition(filter, condition))
        return value_make_null();
    const void *operand = get_member(filter, condition->offset);
    switch (condition->type) {
    case OPERAND_FLAG:
        return value_from_bool(true);
    case OPERAND_TIME:
        return value_from_time(*(const int64_t *)operand);
    case OPERAND_FRACTION:
        return value_from_real(*(const double *)operand);
    case OPERAND_HOSTS:
    case OPERAND_PORTS:
    case OPERAND_DOMAINS:
        return get_list_value(*(const operand_list_t *const *)operand, condition->type);
    case OPERAND_TEXT:
        return value_from_text(*(const char *const *)operand);
    default:
        return value_from_integer(*(const int64_t *)operand);
    }
}

static void *enable_condition(flow_filter_t *filter, const filter_condition_t *condition)
{
    if (condition->flag_offset >= 0)
        *(bool *)get_member(filter, condition->flag_offset) = true;
    return get_member(filter, condition->offset);
}

int filter_parse_operand(flow_filter_t *filter, const filter_condition_t *condition, const char *text,
                         ntc_error_t *err)
{
    void *operand = enable_condition(filter, condition);
    switch (condition->type) {
    case OPERAND_FLAG:
        *(bool *)operand = true;
        return NTC_OK;
    case OPERAND_PROTOCOL: {
        uint8_t proto = 0;
        int ret = parse_protocol(text, &proto, err);
        *(int64_t *)operand = proto;
        return ret;
    }
    case OPERAND_TIME:
        return parse_absolute_or_relative_time(text, clock_get_realtime_ns(), operand, err);
    case OPERAND_FRACTION:
        return parse_double(text, 0, 1, operand, err);
    case OPERAND_HOSTS:
        return operand_list_parse_hosts(text, operand, err);
    case OPERAND_PORTS:
        return operand_list_parse_ports(text, operand, err);
    case OPERAND_DOMAINS:
        return operand_list_parse_domains(text, operand, err);
    case OPERAND_TEXT:
        *(const char **)operand = text;
        return NTC_OK;
    default:
        return parse_integer(text, 0, condition->max, operand, err);
    }
}

int filter_set_operand(flow_filter_t *filter, const filter_condition_t *condition, const char *text,
                       int64_t integer, ntc_error_t *err)
{
    if (text)
        return filter_parse_operand(filter, condition, text, err);
    if (condition->type == OPERAND_PORTS)
        return filter_parse_operand(filter, condition, format_text("%" PRId64, integer).text, err);
    bool is_in_range = condition->max && integer >= 0 && integer <= condition->max;
    if (condition->type != OPERAND_TIME && !is_in_range)
        return ntc_fail(err, NTC_EINPUT, "%" PRId64 " is not a valid value for %s", integer, condition->name);
    *(int64_t *)enable_condition(filter, condition) = integer;
    return NTC_OK;
}

bool filter_matches(const flow_filter_t *filter, const flow_record_t *record)
{
    for (size_t i = 0; i < filter_condition_count; i++) {
        const filter_condition_t *condition = &filter_conditions[i];
        if (condition->matches && filter_has_condition(filter, condition) &&
            !condition->matches(filter, record))
            return false;
    }
    return true;
}

bool filter_needs_matching(const flow_filter_t *filter)
{
    for (size_t i = 0; i < filter_condition_count; i++)
        if (filter_conditions[i].matches && filter_has_condition(filter, &filter_conditions[i]))
            return true;
    return false;
}

unsigned filter_count_conditions(const flow_filter_t *filter)
{
    unsigned count = 0;
    for (size_t i = 0; i < filter_condition_count; i++)
        count += filter_has_condition(filter, &filter_conditions[i]);
    return count;
}

/** Returns the number of labels in the shortest domain; 0 if there is no list. */
static int count_domain_labels(const operand_list_t *list)
{
    int min_count = list ? INT_MAX : 0;
    for (size_t i = 0; list && i < list->count; i++) {
        int label_count = 0;
        for (const char *name = list->domains[i]; name; name = domain_name_get_parent(name))
            label_count++;
        min_count = MIN(min_count, label_count);
    }
    return min_count;
}

/* A list of all 2^128 addresses counts as slightly fewer, which keeps it more specific than no list. */
static range_bound_t count_values(const operand_list_t *list)
{
    const range_bound_t all = ~(range_bound_t)0;
    if (!list)
        return all;
    range_bound_t count_minus_one = list->count - 1;
    for (size_t i = 0; i < list->count; i++)
        count_minus_one += list->ranges[i].last - list->ranges[i].first;
    return MIN(count_minus_one, all - 2) + 1;
}

filter_specificity_t filter_get_specificity(const flow_filter_t *filter)
{
    return (filter_specificity_t){ .is_one_connection = filter->connection_id,
                                   .condition_count = (int)filter_count_conditions(filter),
                                   .domain_label_count = count_domain_labels(filter->domains),
                                   .host_count = count_values(filter->hosts),
                                   .port_count = count_values(filter->ports) };
}

int filter_compare_specificity(const filter_specificity_t *a, const filter_specificity_t *b)
{
    return b->is_one_connection - a->is_one_connection
               ?: b->condition_count - a->condition_count
               ?: b->domain_label_count - a->domain_label_count
               ?: (a->host_count > b->host_count) - (a->host_count < b->host_count)
               ?: (a->port_count > b->port_count) - (a->port_count < b->port_count);
}
