#include "export/ipfix_encoder.h"

#include <fixbuf/public.h>
#include <netinet/in.h>
#include <xxhash.h>

#include "base/clock.h"
#include "packet/packet.h"
#include "taxonomy/class_name.h"

enum {
    MESSAGE_HEADER_SIZE = 16,
    EXPORT_TIME_OFFSET = 4,
    SET_HEADER_SIZE = 4,
    MAX_STRING_SIZE = 255,
    /* RFC 6759: the classification engine "user-defined", then the selector. nfacctd reads applicationId only
     * if it has 2, 3 or 5 bytes. */
    APPLICATION_ENGINE_ID = 6,
    APPLICATION_ID_SIZE = 5,
    APPLICATION_ID_COUNT = 1 << 16,
    /* nfcapd and nfacctd cannot read variable-length elements in options records. */
    OPTION_STRING_SIZE = 64,
    FIXED_CLASS_SIZE = 32,
    FIXED_SERVICE_SIZE = 64
};

/* A flow template's id is FIRST_TEMPLATE_ID plus its layout bits, so each layout has its own id. A change to
 * the elements needs a new FIRST_TEMPLATE_ID. */
enum {
    LAYOUT_IPV6 = 1 << 0,
    LAYOUT_ICMP = 1 << 1,
    LAYOUT_BIFLOW = 1 << 2,
    LAYOUT_NO_STRINGS = 1 << 3,
    LAYOUT_FIXED_STRINGS = 1 << 4,
    LAYOUT_COUNT = 1 << 5,
    FLOW_TEMPLATE_COUNT = 4, /* The combinations of the first two bits. */

    FIRST_TEMPLATE_ID = 256,
    OPTIONS_TEMPLATE_ID = FIRST_TEMPLATE_ID + LAYOUT_COUNT,
    INTERNAL_FLOW_TEMPLATE_ID = OPTIONS_TEMPLATE_ID + 1,
};

/* A template has the elements whose flags are all among its own. */
enum {
    IF_IPV4 = 1 << 0,
    IF_IPV6 = 1 << 1,
    IF_PORTS = 1 << 2,
    IF_ICMP = 1 << 3,
    IF_BIFLOW = 1 << 4,
    IF_STRINGS = 1 << 5,
    IF_VARIABLE = 1 << 6,
    IF_FIXED = 1 << 7,
    IF_INTERNAL = 1 << 8,
    INTERNAL_FLAGS = IF_IPV4 | IF_IPV6 | IF_PORTS | IF_ICMP | IF_BIFLOW | IF_INTERNAL
};

/* The input of libfixbuf: the members of flow_elements in their order, with integers in host byte order. */
typedef struct {
    uint64_t start_ms, end_ms, octets, packets, reverse_octets, reverse_packets, flow_id;
    addr_t ipv6_addresses[2];
    uint32_t ipv4_addresses[2];
    uint16_t ports[2], icmp_v4_type_code, icmp_v6_type_code, vlan;
    uint8_t protocol, end_reason, biflow_direction, application_id[APPLICATION_ID_SIZE];
    uint8_t padding[6];
    fbVarfield_t application, server_name;
    union {
        struct {
            fbVarfield_t class_name, service;
        } variable;
        struct {
            char class_name[FIXED_CLASS_SIZE], service[FIXED_SERVICE_SIZE];
        } fixed;
    };
} flow_data_t;

static fbInfoElementSpec_t flow_elements[] = {
    { "flowStartMilliseconds", 8 },
    { "flowEndMilliseconds", 8 },
    { "octetDeltaCount", 8 },
    { "packetDeltaCount", 8 },
    { "reverseOctetDeltaCount", 8, IF_BIFLOW },
    { "reversePacketDeltaCount", 8, IF_BIFLOW },
    { "flowId", 8 },
    { "sourceIPv6Address", 16, IF_IPV6 },
    { "destinationIPv6Address", 16, IF_IPV6 },
    { "sourceIPv4Address", 4, IF_IPV4 },
    { "destinationIPv4Address", 4, IF_IPV4 },
    { "sourceTransportPort", 2, IF_PORTS },
    { "destinationTransportPort", 2, IF_PORTS },
    { "icmpTypeCodeIPv4", 2, IF_ICMP | IF_IPV4 },
    { "icmpTypeCodeIPv6", 2, IF_ICMP | IF_IPV6 },
    { "vlanId", 2 },
    { "protocolIdentifier", 1 },
    { "flowEndReason", 1 },
    { "biflowDirection", 1, IF_BIFLOW },
    { "applicationId", APPLICATION_ID_SIZE },
    { "paddingOctets", sizeof((flow_data_t){}.padding), IF_INTERNAL },
    { "applicationName", FB_IE_VARLEN, IF_STRINGS },
    { "httpRequestHost", FB_IE_VARLEN, IF_STRINGS },
    { "applicationCategoryName", FB_IE_VARLEN, IF_STRINGS | IF_VARIABLE },
    { "applicationGroupName", FB_IE_VARLEN, IF_STRINGS | IF_VARIABLE },
    { "applicationCategoryName", FIXED_CLASS_SIZE, IF_STRINGS | IF_FIXED },
    { "applicationGroupName", FIXED_SERVICE_SIZE, IF_STRINGS | IF_FIXED },
    FB_IESPEC_NULL,
};

static_assert(offsetof(flow_data_t, application) ==
              offsetof(flow_data_t, padding) + sizeof((flow_data_t){}.padding));

/* The options record that names an applicationId. nfcapd 1.7.1 does not read scope fields, so the id occurs
 * twice, and it cannot skip elements other than these. */
typedef struct {
    uint8_t scope_id[APPLICATION_ID_SIZE], id[APPLICATION_ID_SIZE];
    char name[OPTION_STRING_SIZE], class_name[OPTION_STRING_SIZE];
} application_data_t;

static fbInfoElementSpec_t application_elements[] = {
    { "applicationId", APPLICATION_ID_SIZE },
    { "applicationId", APPLICATION_ID_SIZE },
    { "applicationName", OPTION_STRING_SIZE },
    { "applicationDescription", OPTION_STRING_SIZE },
    FB_IESPEC_NULL,
};

struct ipfix_encoder {
    ipfix_settings_t settings;
    unsigned base_layout;                    /* The layout bits that the settings determine. */
    size_t fixed_sizes[FLOW_TEMPLATE_COUNT]; /* Of a record without its variable-length strings. */
    GHashTable *applications;                /* application_data_t by the hash of its names. */
    bool is_id_used[APPLICATION_ID_COUNT];
    fbInfoModel_t *model;
    fBuf_t *buffer;

    /* The message that `buffer` is filling. */
    size_t size;
    uint16_t set_id;
    uint32_t record_count, flow_count;
    uint8_t emitted_bytes[IPFIX_MAX_MESSAGE_SIZE];
};

/* With a buffer as its exporter, libfixbuf fails only if the tables above or the size computation are wrong.
 */
static void assert_success(bool has_succeeded, GError *const *error)
{
    if (!has_succeeded)
        g_error("libfixbuf: %s", *error ? (*error)->message : "unknown error");
}

static fbTemplate_t *add_template(fbSession_t *session, bool is_internal, uint16_t id,
                                  fbInfoElementSpec_t *elements, uint32_t flags)
{
    GError *error = nullptr;
    fbTemplate_t *template = fbTemplateAlloc(fbSessionGetInfoModel(session));
    assert_success(fbTemplateAppendSpecArray(template, elements, flags, &error), &error);
    if (id == OPTIONS_TEMPLATE_ID)
        fbTemplateSetOptionsScope(template, 1);
    assert_success(fbSessionAddTemplate(session, is_internal, id, template, &error), &error);
    return template;
}

static uint32_t get_element_flags(unsigned layout)
{
    return (layout & LAYOUT_IPV6 ? IF_IPV6 : IF_IPV4) | (layout & LAYOUT_ICMP ? IF_ICMP : IF_PORTS) |
           (layout & LAYOUT_BIFLOW ? IF_BIFLOW : 0) | (layout & LAYOUT_NO_STRINGS ? 0 : IF_STRINGS) |
           (layout & LAYOUT_FIXED_STRINGS ? IF_FIXED : IF_VARIABLE);
}

static size_t get_fixed_size(fbTemplate_t *template)
{
    size_t size = 0;
    for (uint32_t i = 0; i < fbTemplateCountElements(template); i++) {
        uint16_t length = fbTemplateGetIndexedIE(template, i)->len;
        size += length == FB_IE_VARLEN ? 0 : length;
    }
    return size;
}

ipfix_encoder_t *ipfix_encoder_new(const ipfix_settings_t *settings)
{
    ipfix_encoder_t *encoder = g_new0(ipfix_encoder_t, 1);
    encoder->settings = *settings;
    encoder->base_layout = (settings->is_biflow ? LAYOUT_BIFLOW : 0) |
                           (settings->has_strings ? 0 : LAYOUT_NO_STRINGS) |
                           (settings->has_fixed_strings ? LAYOUT_FIXED_STRINGS : 0);
    encoder->applications = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free);
    encoder->model = fbInfoModelAlloc();

    fbSession_t *session = fbSessionAlloc(encoder->model);
    fbSessionSetDomain(session, settings->domain_id);
    add_template(session, true, INTERNAL_FLOW_TEMPLATE_ID, flow_elements,
                 INTERNAL_FLAGS | get_element_flags(encoder->base_layout));
    add_template(session, true, OPTIONS_TEMPLATE_ID, application_elements, 0);
    add_template(session, false, OPTIONS_TEMPLATE_ID, application_elements, 0);
    for (unsigned i = 0; i < FLOW_TEMPLATE_COUNT; i++) {
        unsigned layout = encoder->base_layout | i;
        encoder->fixed_sizes[i] = get_fixed_size(add_template(session, false, FIRST_TEMPLATE_ID + layout,
                                                              flow_elements, get_element_flags(layout)));
    }
    encoder->buffer =
        fBufAllocForExport(session, fbExporterAllocBuffer(encoder->emitted_bytes, settings->message_size));
    return encoder;
}

void ipfix_encoder_free(ipfix_encoder_t *encoder)
{
    fBufFree(encoder->buffer);
    fbInfoModelFree(encoder->model);
    g_hash_table_unref(encoder->applications);
    g_free(encoder);
}

static void emit_message(ipfix_encoder_t *encoder, GQueue *messages)
{
    GError *error = nullptr;
    assert_success(fBufEmit(encoder->buffer, &error), &error);
    size_t size = fbExporterGetMsgLen(fBufGetExporter(encoder->buffer));
    ipfix_message_t *message = g_malloc(sizeof(*message) + size);
    *message = (ipfix_message_t){ size, encoder->record_count, encoder->flow_count };
    memcpy(message->bytes, encoder->emitted_bytes, size);
    g_queue_push_tail(messages, message);
    encoder->size = encoder->set_id = encoder->record_count = encoder->flow_count = 0;
}

void ipfix_encoder_flush(ipfix_encoder_t *encoder, GQueue *messages)
{
    if (encoder->record_count > 0)
        emit_message(encoder, messages);
}

/* The message is emitted before it would overflow, because libfixbuf would leave an empty set at its end. */
static void append_data(ipfix_encoder_t *encoder, uint16_t template_id, void *data, size_t encoded_size,
                        GQueue *messages)
{
    size_t header_size = encoder->set_id == template_id ? 0 : SET_HEADER_SIZE;
    if (MESSAGE_HEADER_SIZE + encoder->size + header_size + encoded_size > encoder->settings.message_size) {
        emit_message(encoder, messages);
        header_size = SET_HEADER_SIZE;
    }
    bool is_option = template_id == OPTIONS_TEMPLATE_ID;
    fBuf_t *buffer = encoder->buffer;
    GError *error = nullptr;
    assert_success(
        fBufSetInternalTemplate(buffer, is_option ? OPTIONS_TEMPLATE_ID : INTERNAL_FLOW_TEMPLATE_ID,
                                &error) &&
            fBufSetExportTemplate(buffer, template_id, &error) &&
            fBufAppend(buffer, data, is_option ? sizeof(application_data_t) : sizeof(flow_data_t), &error),
        &error);
    encoder->size += header_size + encoded_size;
    encoder->set_id = template_id;
    encoder->record_count++;
}

/* nfcapd 1.7.1 misreads all but the first options record of a set. Selecting another template ends the set.
 */
static void append_application(ipfix_encoder_t *encoder, application_data_t *application, GQueue *messages)
{
    append_data(encoder, OPTIONS_TEMPLATE_ID, application, sizeof(*application), messages);
    GError *error = nullptr;
    assert_success(fBufSetExportTemplate(encoder->buffer, FIRST_TEMPLATE_ID + encoder->base_layout, &error),
                   &error);
    encoder->set_id = 0;
}

void ipfix_encoder_write_templates(ipfix_encoder_t *encoder, GQueue *messages)
{
    fbSession_t *session = fBufGetSession(encoder->buffer);
    GError *error = nullptr;
    for (unsigned i = 0; i < FLOW_TEMPLATE_COUNT; i++)
        assert_success(fbSessionExportTemplate(session, FIRST_TEMPLATE_ID + encoder->base_layout + i, &error),
                       &error);
    assert_success(fbSessionExportTemplate(session, OPTIONS_TEMPLATE_ID, &error), &error);
    emit_message(encoder, messages);

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, encoder->applications);
    for (void *application; g_hash_table_iter_next(&iterator, nullptr, &application);)
        append_application(encoder, application, messages);
    ipfix_encoder_flush(encoder, messages);
}

/* Returns the length of the longest prefix of `text` that is valid UTF-8 and has at most max_size bytes. */
static size_t get_truncated_length(const char *text, size_t max_size)
{
    const char *end;
    g_utf8_validate_len(text, strnlen(text, max_size), &end);
    return end - text;
}

/* `destination` must be zeroed. */
static void copy_fixed_string(char *destination, size_t size, const char *text)
{
    if (text)
        memcpy(destination, text, get_truncated_length(text, size - 1));
}

/* The id follows from `hash` unless that id is in use, so it rarely differs between sensors or restarts. Its
 * bytes are a palindrome, because nfcapd 1.7.1 reverses them in flow records but not in options records. */
static void allocate_application_id(ipfix_encoder_t *encoder, uint32_t hash, uint8_t id[APPLICATION_ID_SIZE])
{
    uint16_t index = hash;
    for (size_t i = 0; i < APPLICATION_ID_COUNT && encoder->is_id_used[index]; i++)
        index++;
    encoder->is_id_used[index] = true;
    const uint8_t high = index >> 8, low = index;
    memcpy(id, (uint8_t[]){ APPLICATION_ENGINE_ID, high, low, high, APPLICATION_ENGINE_ID },
           APPLICATION_ID_SIZE);
}

/* Returns the options record for the row's application and class, and encodes it if it is new. */
static const application_data_t *register_application(ipfix_encoder_t *encoder, const flow_record_t *record,
                                                      GQueue *messages)
{
    const char *class_name = record->predicted_class ?: CLASS_UNKNOWN,
               *name = record->application ?: class_name;
    uint64_t hash = XXH64(name, strlen(name), XXH64(class_name, strlen(class_name), 0));
    application_data_t *application = g_hash_table_lookup(encoder->applications, &hash);
    if (application)
        return application;

    application = g_new0(application_data_t, 1);
    allocate_application_id(encoder, hash, application->id);
    memcpy(application->scope_id, application->id, APPLICATION_ID_SIZE);
    copy_fixed_string(application->name, OPTION_STRING_SIZE, name);
    copy_fixed_string(application->class_name, OPTION_STRING_SIZE, class_name);
    g_hash_table_insert(encoder->applications, g_memdup2(&hash, sizeof(hash)), application);
    append_application(encoder, application, messages);
    return application;
}

/* Returns the value of flowEndReason. */
static uint8_t get_end_reason(flow_end_reason_t reason)
{
    enum {
        IDLE_TIMEOUT = 1,
        ACTIVE_TIMEOUT,
        END_DETECTED,
        FORCED_END,
        LACK_OF_RESOURCES
    };
    switch (reason) {
    case FLOW_END_IDLE:
        return IDLE_TIMEOUT;
    case FLOW_END_ACTIVE:
        return ACTIVE_TIMEOUT;
    case FLOW_END_FIN:
    case FLOW_END_RST:
    case FLOW_END_REUSED:
        return END_DETECTED;
    case FLOW_END_EVICTED:
        return LACK_OF_RESOURCES;
    default:
        return FORCED_END;
    }
}

/* Returns the encoded size, including the length prefix (RFC 7011, section 7). */
static size_t set_variable_string(fbVarfield_t *field, const char *text)
{
    text = text ?: "";
    *field = (fbVarfield_t){ get_truncated_length(text, MAX_STRING_SIZE), (uint8_t *)text };
    return field->len + (field->len < UINT8_MAX ? 1 : 3);
}

/* Sets the strings of `data`, and returns the encoded size of those that have a variable length. */
static size_t set_strings(flow_data_t *data, const flow_record_t *record, bool has_fixed_strings)
{
    size_t size = set_variable_string(&data->application, record->application) +
                  set_variable_string(&data->server_name, record->flow.server_name);
    if (!has_fixed_strings)
        return size + set_variable_string(&data->variable.class_name, record->predicted_class) +
               set_variable_string(&data->variable.service, record->service);
    memset(&data->fixed, 0, sizeof(data->fixed));
    copy_fixed_string(data->fixed.class_name, FIXED_CLASS_SIZE, record->predicted_class);
    copy_fixed_string(data->fixed.service, FIXED_SERVICE_SIZE, record->service);
    return size;
}

/* Sets the members of `data` that depend on the direction. */
static void set_direction(flow_data_t *data, const flow_t *flow, side_t source)
{
    const side_t sides[2] = { source, source == SIDE_CLIENT ? SIDE_SERVER : SIDE_CLIENT };
    for (size_t i = 0; i < G_N_ELEMENTS(sides); i++) {
        data->ipv6_addresses[i] = flow->addr[sides[i]];
        data->ipv4_addresses[i] = (uint32_t)addr_to_integer(&flow->addr[sides[i]]);
        data->ports[i] = flow->port[sides[i]];
    }
    data->octets = flow->bytes[source];
    data->packets = flow->packets[source];
    data->reverse_octets = flow->bytes[sides[1]];
    data->reverse_packets = flow->packets[sides[1]];

    /* Requests and replies have code 0; their destination port holds the other type of the pair. */
    uint16_t type = data->ports[0], code = icmp_type_is_paired(flow->proto, type) ? 0 : data->ports[1];
    data->icmp_v4_type_code = data->icmp_v6_type_code = type << 8 | code;
}

void ipfix_encoder_add_record(ipfix_encoder_t *encoder, const flow_record_t *record, GQueue *messages)
{
    const flow_t *flow = &record->flow;
    int64_t start_ns = MAX(flow->first_ns, 0);
    flow_data_t data = { .start_ms = start_ns / NS_PER_MS,
                         .end_ms = MAX(flow->last_ns, start_ns) / NS_PER_MS,
                         .flow_id = record->id,
                         .vlan = flow->vlan,
                         .protocol = flow->proto,
                         .end_reason = get_end_reason(flow->end_reason),
                         .biflow_direction = 1 }; /* The source is the initiator. */
    memcpy(data.application_id, register_application(encoder, record, messages)->id, APPLICATION_ID_SIZE);

    bool is_ipv4 = addr_is_v4(&flow->addr[SIDE_CLIENT]) && addr_is_v4(&flow->addr[SIDE_SERVER]);
    bool is_icmp = flow->proto == IPPROTO_ICMP || flow->proto == IPPROTO_ICMPV6;
    unsigned layout = (is_ipv4 ? 0 : LAYOUT_IPV6) | (is_icmp ? LAYOUT_ICMP : 0);
    size_t size = encoder->fixed_sizes[layout];
    if (encoder->settings.has_strings)
        size += set_strings(&data, record, encoder->settings.has_fixed_strings);
    for (side_t side = SIDE_CLIENT; side < SIDE_COUNT; side++) {
        if (encoder->settings.is_biflow ? side != SIDE_CLIENT : flow->packets[side] == 0)
            continue;
        set_direction(&data, flow, side);
        append_data(encoder, FIRST_TEMPLATE_ID + encoder->base_layout + layout, &data, size, messages);
    }
    encoder->flow_count++;
}

void ipfix_message_update_header(ipfix_message_t *message, uint32_t sequence_number)
{
    const uint32_t fields[] = { htobe32(clock_get_realtime_ns() / NS_PER_S), htobe32(sequence_number) };
    memcpy(message->bytes + EXPORT_TIME_OFFSET, fields, sizeof(fields));
}
