#include "dissect/dns_response.h"

#include <arpa/nameser.h>

#include "packet/byte_reader.h"

enum {
    /* QR, OPCODE and RCODE in the header's flags: a response to a standard query, without an error. */
    FLAGS_MASK = 0xf80f,
    FLAGS_SUCCESS = 0x8000,
    POINTER_MASK = 0x3fff,
    MAX_LABELS = 128, /* Of one name, compression pointers included, so that a pointer loop ends. */
};

typedef struct {
    uint16_t type, owner_offset, data_offset;
    uint32_t ttl_s;
} dns_record_t;

typedef struct {
    const uint8_t *data;
    size_t length, record_count;
    dns_record_t records[DNS_MAX_RECORDS];
} dns_message_t;

/* A position in a possibly compressed name. */
typedef struct {
    size_t offset;
    unsigned step_count;
} dns_name_cursor_t;

/* Follows compression pointers, and returns the next label, which starts with its length. The last label is
 * empty. Returns nullptr if the name is malformed. */
static const uint8_t *read_label(const dns_message_t *message, dns_name_cursor_t *cursor)
{
    while (cursor->offset < message->length && cursor->step_count++ < MAX_LABELS) {
        const uint8_t *label = message->data + cursor->offset;
        if (*label <= NS_MAXLABEL) {
            cursor->offset += 1 + *label;
            return cursor->offset <= message->length ? label : nullptr;
        }
        if (*label < NS_CMPRSFLGS || cursor->offset + 2 > message->length)
            break;
        cursor->offset = load_be16(label) & POINTER_MASK;
    }
    return nullptr;
}

static bool are_names_equal(const dns_message_t *message, size_t left_offset, size_t right_offset)
{
    dns_name_cursor_t left_cursor = { left_offset }, right_cursor = { right_offset };
    for (;;) {
        const uint8_t *left = read_label(message, &left_cursor), *right = read_label(message, &right_cursor);
        if (!left || !right || *left != *right)
            return false;
        if (left == right || *left == 0)
            return true;
        for (unsigned i = 1; i <= *left; i++)
            if (g_ascii_tolower(left[i]) != g_ascii_tolower(right[i]))
                return false;
    }
}

static dissect_status_t read_question_name(const dns_message_t *message, char name[HOST_NAME_SIZE])
{
    uint8_t text[HOST_NAME_MAX_LENGTH + 1];
    size_t length = 0;
    dns_name_cursor_t cursor = { NS_HFIXEDSZ };
    const uint8_t *label;
    while ((label = read_label(message, &cursor)) && *label > 0) {
        /* A dot inside a label would read as a label boundary. */
        if (length + *label + 1 > sizeof(text) || memchr(label + 1, '.', *label))
            return DISSECT_INVALID_NAME;
        memcpy(text + length, label + 1, *label);
        length += *label;
        text[length++] = '.';
    }
    return label ? host_name_normalize(text, length, name) : DISSECT_INVALID_NAME;
}

static void skip_name(byte_reader_t *reader)
{
    uint8_t length;
    while ((length = *byte_reader_read(reader, 1)) > 0 && length <= NS_MAXLABEL)
        byte_reader_skip(reader, length);
    if (length >= NS_CMPRSFLGS)
        byte_reader_skip(reader, 1);
    else if (length > 0)
        byte_reader_set_error(reader, COUNTER_malformed);
}

static void read_answer_records(dns_message_t *message)
{
    byte_reader_t reader = { message->data, message->length, message->length, COUNTER_in_flows };
    unsigned answer_count = load_be16(byte_reader_read(&reader, NS_HFIXEDSZ) + 6);
    skip_name(&reader);
    byte_reader_skip(&reader, NS_QFIXEDSZ);
    for (unsigned i = 0; i < answer_count && message->record_count < DNS_MAX_RECORDS; i++) {
        size_t owner_offset = reader.position - message->data;
        skip_name(&reader);
        const uint8_t *fields = byte_reader_read(&reader, NS_RRFIXEDSZ);
        uint16_t type = load_be16(fields), data_length = load_be16(fields + 8);
        uint32_t ttl_s = load_be32(fields + 4);
        size_t data_offset = reader.position - message->data;
        byte_reader_skip(&reader, data_length);
        if (!byte_reader_is_ok(&reader))
            return;
        bool is_used = (type == ns_t_cname && data_length > 0) ||
                       (type == ns_t_a && data_length == NS_INADDRSZ) ||
                       (type == ns_t_aaaa && data_length == NS_IN6ADDRSZ);
        if (is_used && load_be16(fields + 2) == ns_c_in) /* A TTL with the top bit set is 0 (RFC 2181). */
            message->records[message->record_count++] =
                (dns_record_t){ type, owner_offset, data_offset, ttl_s > INT32_MAX ? 0 : ttl_s };
    }
}

/* Follows the CNAME chain from the question. Each record is removed when it is used, so a loop ends. */
static size_t collect_addresses(dns_message_t *message, dns_address_t addresses[DNS_MAX_RECORDS])
{
    size_t address_count = 0;
    dns_record_t alias = { .data_offset = NS_HFIXEDSZ, .ttl_s = UINT32_MAX };
    for (unsigned depth = 0; depth <= DNS_MAX_CNAME_CHAIN && alias.data_offset != 0; depth++) {
        dns_record_t next_alias = {};
        size_t unused_count = 0;
        for (size_t i = 0; i < message->record_count; i++) {
            dns_record_t record = message->records[i];
            if (!are_names_equal(message, record.owner_offset, alias.data_offset)) {
                message->records[unused_count++] = record;
                continue;
            }
            record.ttl_s = MIN(record.ttl_s, alias.ttl_s);
            if (record.type == ns_t_cname) {
                next_alias = record;
                continue;
            }
            dns_address_t *address = &addresses[address_count++];
            address->ttl_s = record.ttl_s;
            if (record.type == ns_t_a)
                address->addr = addr_from_v4(message->data + record.data_offset);
            else
                memcpy(&address->addr, message->data + record.data_offset, sizeof(addr_t));
        }
        message->record_count = unused_count;
        alias = next_alias;
    }
    return address_count;
}

void dns_parse_response(const uint8_t *data, size_t length, const name_handler_t *handler)
{
    if (length < NS_HFIXEDSZ || (load_be16(data + 2) & FLAGS_MASK) != FLAGS_SUCCESS ||
        load_be16(data + 4) != 1)
        return;
    dns_message_t message; /* `records` is large, so it is not zeroed. */
    message.data = data;
    message.length = MIN(length, UINT16_MAX);
    message.record_count = 0;
    read_answer_records(&message);

    dns_address_t addresses[DNS_MAX_RECORDS];
    size_t address_count = collect_addresses(&message, addresses);
    if (address_count == 0)
        return;
    char name[HOST_NAME_SIZE];
    handler->on_result(handler->context, &(dissect_result_t){ .dissector = DISSECTOR_DNS,
                                                              .status = read_question_name(&message, name),
                                                              .name = name,
                                                              .addresses = addresses,
                                                              .address_count = address_count });
}

static size_t consume_messages(void *handler, const uint8_t *data, size_t length)
{
    size_t offset = 0;
    while (length - offset >= 2 && length - offset - 2 >= load_be16(data + offset)) {
        dns_parse_response(data + offset + 2, load_be16(data + offset), handler);
        offset += 2 + load_be16(data + offset);
    }
    return offset;
}

bool dns_add_tcp_segment(reassembly_t *reassembly, uint32_t seq, const uint8_t *data, size_t length,
                         const name_handler_t *handler)
{
    if (reassembly_add(reassembly, seq, data, length, consume_messages, (void *)handler))
        return true;
    name_handler_report(handler, DISSECTOR_DNS, DISSECT_TOO_LARGE, nullptr);
    return false;
}
