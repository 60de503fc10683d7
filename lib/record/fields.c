#include "record/fields.h"

#include "flow/community_id.h"
#include "record/direction.h"
#include "record/flow_text.h"

static value_t compute_protocol(const flow_record_t *record, formatted_text_t *buffer)
{
    *buffer = flow_format_protocol(record->flow.proto);
    return value_from_safe_text(buffer->text);
}

static value_t compute_client(const flow_record_t *record, formatted_text_t *buffer)
{
    *buffer = flow_format_side(&record->flow, SIDE_CLIENT);
    return value_from_safe_text(buffer->text);
}

static value_t compute_server(const flow_record_t *record, formatted_text_t *buffer)
{
    *buffer = flow_format_side(&record->flow, SIDE_SERVER);
    return value_from_safe_text(buffer->text);
}

static value_t compute_packets(const flow_record_t *record, formatted_text_t *)
{
    return value_from_count(flow_sum_directions(record->flow.packets));
}

static value_t compute_bytes(const flow_record_t *record, formatted_text_t *)
{
    return value_from_bytes(flow_sum_directions(record->flow.bytes));
}

static value_t compute_community_id(const flow_record_t *record, formatted_text_t *buffer)
{
    static_assert(sizeof(buffer->text) >= COMMUNITY_ID_SIZE);
    community_id_compute(&record->flow, buffer->text);
    return value_from_safe_text(buffer->text);
}

#define AS_TEXT(name, text) text,
static const char *const end_reason_names[] = { nullptr, FLOW_END_REASONS(AS_TEXT) };
static const char *const quality_names[] = { FLOW_QUALITY_FLAGS(AS_TEXT) };
static const char *const name_source_names[] = { nullptr, "tls", "quic", "http", "dns" };
static const char *const service_source_names[] = { nullptr, "catalog", "domain", "model" };
static const char *const label_source_names[] = { nullptr,   "rule",        "detector",
                                                  "service", "application", "model" };
static const char *const direction_names[] = { nullptr, "inbound", "outbound", "internal", "external" };

/* The confidence is the model's, so a label from another source shows that source instead. */
static value_t compute_label_confidence(const flow_record_t *record, formatted_text_t *buffer)
{
    if (record->label_source == LABEL_SOURCE_NONE || record->label_source == LABEL_SOURCE_MODEL)
        return value_from_fraction(record->confidence);
    *buffer = format_text("by %s", label_source_names[record->label_source]);
    return value_from_safe_text(buffer->text);
}

static value_t get_server_name(const flow_record_t *record, formatted_text_t *)
{
    return value_from_text(record->flow.server_name);
}

#define MEMBER(type, member) FIELD_##type, offsetof(flow_record_t, member), sizeof((flow_record_t){}.member)
#define NAMES(array) .names = (array), .name_count = G_N_ELEMENTS(array)

/* Programs read the view and CSV by position, so a new field goes at the end. A new stored field also needs
 * its column in a migration step of store/db/schema.c. */
const record_field_t record_fields[] = {
    { "id", "id", MEMBER(INTEGER, id), FIELD_INSERT_ONLY | FIELD_ENDPOINT_TOTALS, "ID" },
    { "source", "source", MEMBER(SYMBOL, source), FIELD_DETAIL },
    { "first_seen", "first_seen", MEMBER(TIME, flow.first_ns), .title = "START", .optional_rank = 2 },
    { "last_seen", "last_seen", MEMBER(TIME, flow.last_ns), FIELD_ENDPOINT_TOTALS },
    { "proto", "proto", MEMBER(INTEGER, flow.proto), FIELD_ENDPOINT_TOTALS },
    { .title = "PROTO", .optional_rank = 5, .compute = compute_protocol },
    { .title = "CLIENT", .compute = compute_client },
    { .title = "SERVER", .compute = compute_server },
    { "client_ip", "client_ip", MEMBER(ADDRESS, flow.addr[SIDE_CLIENT]), FIELD_ENDPOINT_TOTALS },
    { "client_port", "client_port", MEMBER(INTEGER, flow.port[SIDE_CLIENT]) },
    { "server_ip", "server_ip", MEMBER(ADDRESS, flow.addr[SIDE_SERVER]), FIELD_ENDPOINT_TOTALS },
    { "server_port", "server_port", MEMBER(INTEGER, flow.port[SIDE_SERVER]), FIELD_ENDPOINT_TOTALS },
    { "vlan", "vlan", MEMBER(INTEGER, flow.vlan), FIELD_OPTIONAL | FIELD_DETAIL },
    { "client_packets", "client_packets", MEMBER(COUNT, flow.packets[SIDE_CLIENT]), FIELD_ENDPOINT_TOTALS },
    { "server_packets", "server_packets", MEMBER(COUNT, flow.packets[SIDE_SERVER]), FIELD_ENDPOINT_TOTALS },
    { "client_bytes", "client_bytes", MEMBER(BYTES, flow.bytes[SIDE_CLIENT]), FIELD_ENDPOINT_TOTALS },
    { "server_bytes", "server_bytes", MEMBER(BYTES, flow.bytes[SIDE_SERVER]), FIELD_ENDPOINT_TOTALS },
    { "client_payload", "client_payload", MEMBER(BYTES, flow.payload_bytes[SIDE_CLIENT]) },
    { "server_payload", "server_payload", MEMBER(BYTES, flow.payload_bytes[SIDE_SERVER]) },
    { "packets", .title = "PACKETS", .optional_rank = 7, .compute = compute_packets },
    { "bytes", .title = "BYTES", .compute = compute_bytes },
    { "label", "label", MEMBER(SYMBOL, predicted_class), FIELD_ENDPOINT_TOTALS, .title = "CLASS" },
    { "best_guess", "best_guess", MEMBER(SYMBOL, top_class), FIELD_DETAIL },
    { "confidence", "confidence", MEMBER(FRACTION, confidence), FIELD_DETAIL },
    { .title = "CONFIDENCE", .optional_rank = 6, .compute = compute_label_confidence },
    { "model_id", "model", MEMBER(SYMBOL, model_id), FIELD_DETAIL },
    { "end_reason", "end_reason", MEMBER(ENUM, flow.end_reason), FIELD_OPTIONAL, NAMES(end_reason_names) },
    { "quality", "quality", MEMBER(FLAGS, flow.quality), NAMES(quality_names) },
    /* These two have another position in the view than in CSV. */
    { "packets", .flags = FIELD_VIEW_ONLY, .sql = "client_packets + server_packets" },
    { "bytes", .flags = FIELD_VIEW_ONLY, .sql = "client_bytes + server_bytes" },
    { "continues", "continues", MEMBER(INTEGER, first_row_id), FIELD_OPTIONAL | FIELD_ENDPOINT_TOTALS },
    { "known_label", nullptr, MEMBER(TEXT, ground_truth) },
    { "shadow_label", "shadow_label", MEMBER(SYMBOL, shadow_class), FIELD_DETAIL },
    { "shadow_model_id", "shadow_model", MEMBER(SYMBOL, shadow_model_id), FIELD_DETAIL },
    { "stored_at", "stored", MEMBER(INTEGER, stored_s), FIELD_INSERT_ONLY | FIELD_DETAIL },
    { "community_id", .compute = compute_community_id },
    { "application", "application", MEMBER(SYMBOL, application), .title = "APPLICATION", .optional_rank = 4 },
    { "server_name", "server_name", MEMBER(TEXT, flow.server_name) },
    { "server_name_source", "server_name_source", MEMBER(ENUM, flow.server_name_source),
      FIELD_OPTIONAL | FIELD_DETAIL, NAMES(name_source_names) },
    { "service", "service", MEMBER(TEXT, service), .title = "SERVICE", .optional_rank = 1 },
    { .title = "SERVER NAME",
      .optional_rank = 3,
      .compute = get_server_name }, /* Last in text, because its width varies most. */
    { "service_source", "service_source", MEMBER(ENUM, service_source), FIELD_OPTIONAL | FIELD_DETAIL,
      NAMES(service_source_names) },
    { "label_source", "label_source", MEMBER(ENUM, label_source), FIELD_OPTIONAL, NAMES(label_source_names),
      .version_1_sql = "iif(label = 1, NULL, 5)" }, /* NULL for UNKNOWN, otherwise LABEL_SOURCE_MODEL. */
    { "model_label", "model_label", MEMBER(SYMBOL, model_class), .version_1_sql = "label" },
    { "direction", "direction", MEMBER(ENUM, direction), FIELD_OPTIONAL, NAMES(direction_names),
      .version_1_sql = DEFAULT_DIRECTION_SQL },
    { nullptr, "timeline", MEMBER(TEXT, timeline) },
    { nullptr, "application_from_rule", MEMBER(INTEGER, is_application_from_rule),
      FIELD_OPTIONAL | FIELD_DETAIL },
    { nullptr, "message_sizes", MEMBER(INT16_ARRAY, flow.message_sizes), FIELD_DETAIL },
    { nullptr, "base_label", MEMBER(SYMBOL, base_class), FIELD_DETAIL },
    { nullptr, "base_label_source", MEMBER(ENUM, base_source), FIELD_OPTIONAL | FIELD_DETAIL,
      NAMES(label_source_names) },
};

const size_t record_field_count = G_N_ELEMENTS(record_fields);
static_assert(G_N_ELEMENTS(record_fields) <= RECORD_MAX_FIELDS);

const record_field_t *record_find_field(const char *name)
{
    for (size_t i = 0; i < record_field_count; i++)
        if (g_strcmp0(record_fields[i].name, name) == 0)
            return &record_fields[i];
    g_error("no record field is named %s", name);
}

int64_t record_get_integer(const flow_record_t *record, const record_field_t *field)
{
    const void *member = record_get_member(record, field);
    switch (field->size) {
    case sizeof(uint8_t):
        return *(const uint8_t *)member;
    case sizeof(uint16_t):
        return *(const uint16_t *)member;
    case sizeof(uint32_t):
        return *(const uint32_t *)member;
    default:
        return *(const int64_t *)member;
    }
}

void record_set_integer(flow_record_t *record, const record_field_t *field, int64_t value)
{
    void *member = record_get_member(record, field);
    switch (field->size) {
    case sizeof(uint8_t):
        *(uint8_t *)member = value;
        break;
    case sizeof(uint16_t):
        *(uint16_t *)member = value;
        break;
    case sizeof(uint32_t):
        *(uint32_t *)member = value;
        break;
    default:
        *(int64_t *)member = value;
    }
}

static inline bool is_field_set(const flow_record_t *record, const record_field_t *field)
{
    const void *member = record_get_member(record, field);
    if (field->type == FIELD_SYMBOL || field->type == FIELD_TEXT)
        return *(const char *const *)member;
    if (field->type == FIELD_INT16_ARRAY)
        return *(const int16_t *)member;
    return !(field->flags & FIELD_OPTIONAL) || record_get_integer(record, field);
}

record_field_mask_t record_get_set_fields(const flow_record_t *record)
{
    record_field_mask_t mask = 0;
#pragma GCC unroll 64
    for (size_t i = 0; i < G_N_ELEMENTS(record_fields); i++)
        mask |= (record_field_mask_t)is_field_set(record, &record_fields[i]) << i;
    return mask;
}

static const char **get_stored_text(const flow_record_t *record, const record_field_t *field)
{
    const char **text =
        field->type == FIELD_TEXT && field->column ? record_get_member(record, field) : nullptr;
    return text && *text ? text : nullptr;
}

size_t record_get_text_size(const flow_record_t *record)
{
    size_t size = 0;
#pragma GCC unroll 64
    for (size_t i = 0; i < G_N_ELEMENTS(record_fields); i++) {
        const char **text = get_stored_text(record, &record_fields[i]);
        size += text ? strlen(*text) + 1 : 0;
    }
    return size;
}

char *record_copy_text(flow_record_t *record, char *buffer)
{
    char *end = buffer;
#pragma GCC unroll 64
    for (size_t i = 0; i < G_N_ELEMENTS(record_fields); i++) {
        const char **text = get_stored_text(record, &record_fields[i]);
        if (text) {
            char *copy = end;
            end = stpcpy(copy, *text) + 1;
            *text = copy;
        }
    }
    return buffer;
}

static value_t get_integer_value(int64_t integer, const record_field_t *field, formatted_text_t *buffer)
{
    if (integer == 0 && field->flags & FIELD_OPTIONAL)
        return value_make_null();
    switch (field->type) {
    case FIELD_COUNT:
        return value_from_count(integer);
    case FIELD_BYTES:
        return value_from_bytes(integer);
    case FIELD_TIME:
        return value_from_time(integer);
    case FIELD_ENUM:
        return value_from_safe_text((size_t)integer < field->name_count ? field->names[integer] : "?");
    case FIELD_FLAGS:
        *buffer = format_bit_names(integer, field->names, field->name_count);
        return value_from_text(buffer->text);
    default:
        return value_from_integer(integer);
    }
}

static value_t get_value(const flow_record_t *record, const record_field_t *field, formatted_text_t *buffer)
{
    if (field->compute)
        return field->compute(record, buffer);
    const void *member = record_get_member(record, field);
    switch (field->type) {
    case FIELD_FRACTION:
        return value_from_fraction(*(const double *)member);
    case FIELD_ADDRESS:
        addr_format(member, buffer->text);
        return value_from_safe_text(buffer->text);
    case FIELD_SYMBOL:
    case FIELD_TEXT:
        return value_from_text(*(const char *const *)member);
    default:
        return get_integer_value(record_get_integer(record, field), field, buffer);
    }
}

void record_write(writer_t *writer, const flow_record_t *record, writer_cells_fn *write)
{
    writer_field_t cells[G_N_ELEMENTS(record_fields)];
    formatted_text_t buffers[G_N_ELEMENTS(record_fields)];
    size_t count = 0;
    for (size_t i = 0; i < record_field_count; i++) {
        const record_field_t *field = &record_fields[i];
        if (!(field->flags & FIELD_VIEW_ONLY) &&
            (writer_is_human_readable(writer) ? field->title : field->name))
            cells[count++] = (writer_field_t){ { field->name, field->title, field->optional_rank },
                                               get_value(record, field, &buffers[i]) };
    }
    write(writer, cells, count);
}
