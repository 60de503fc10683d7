#include "control/frame.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "base/protobuf_unpack.h"

/* An empty repeated message decodes to 64 times its wire size, so the decoder's allocations are limited. */
enum {
    UNPACK_LIMIT_BASE = 1 << 20,
    UNPACK_LIMIT_PER_BYTE = 8
};

static int check_size(size_t size, ntc_error_t *err)
{
    if (size > CONTROL_FRAME_MAX_SIZE)
        return ntc_fail(err, NTC_ELIMIT, "a control message of %zu bytes exceeds the limit of %d", size,
                        CONTROL_FRAME_MAX_SIZE);
    return NTC_OK;
}

int control_frame_pack(const ProtobufCMessage *message, GByteArray *out, ntc_error_t *err)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    int ret = check_size(size, err);
    if (ret != NTC_OK)
        return ret;

    uint32_t header = htonl(size);
    g_byte_array_append(out, (const uint8_t *)&header, sizeof(header));
    g_byte_array_set_size(out, out->len + size);
    protobuf_c_message_pack(message, out->data + out->len - size);
    return NTC_OK;
}

int control_frame_parse_header(const uint8_t header[CONTROL_FRAME_HEADER_SIZE], size_t *size,
                               ntc_error_t *err)
{
    uint32_t big_endian;
    memcpy(&big_endian, header, sizeof(big_endian));
    *size = ntohl(big_endian);
    return check_size(*size, err);
}

int control_frame_unpack(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t size,
                         ProtobufCMessage **out, ntc_error_t *err)
{
    *out = protobuf_unpack_limited(type, data, size, UNPACK_LIMIT_BASE + UNPACK_LIMIT_PER_BYTE * size);
    return *out ? NTC_OK : ntc_fail(err, NTC_EINPUT, "a control message is malformed");
}

/* Returns a pointer to the field's value, or nullptr if it is an unset member of a oneof. */
static const void *get_field_value(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    const char *base = (const char *)message;
    if ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) &&
        *(const uint32_t *)(base + field->quantifier_offset) != field->id)
        return nullptr;
    return base + field->offset;
}

/* Request messages are not recursive, so the depth is bounded. */
static int check_fields(const ProtobufCMessage *message, ntc_error_t *err)
{
    if (message->n_unknown_fields > 0)
        return ntc_fail(err, NTC_EINPUT,
                        "ntcd " NTC_VERSION " does not support this request; if it was upgraded, restart it");
    int ret = NTC_OK;
    for (unsigned i = 0; ret == NTC_OK && i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        const void *const *values = get_field_value(message, field);
        size_t count = values != nullptr;
        if (values && field->label == PROTOBUF_C_LABEL_REPEATED) {
            count = *(const size_t *)((const char *)message + field->quantifier_offset);
            values = *values;
        }
        for (size_t j = 0; ret == NTC_OK && j < count; j++) {
            if (field->type == PROTOBUF_C_TYPE_MESSAGE && values[j])
                ret = check_fields(values[j], err);
            else if (field->type == PROTOBUF_C_TYPE_STRING && !g_utf8_validate(values[j], -1, nullptr))
                ret = ntc_fail(err, NTC_EINPUT, "the %s is not UTF-8 text", field->name);
        }
    }
    return ret;
}

int control_frame_unpack_request(const uint8_t *data, size_t size, Ntc__Control__Request **out,
                                 ntc_error_t *err)
{
    ProtobufCMessage *message;
    int ret = control_frame_unpack(&ntc__control__request__descriptor, data, size, &message, err);
    if (ret != NTC_OK)
        return ret;

    Ntc__Control__Request *request = (Ntc__Control__Request *)message;
    ret = check_fields(message, err);
    if (ret == NTC_OK && request->command_case == NTC__CONTROL__REQUEST__COMMAND__NOT_SET)
        ret = ntc_fail(err, NTC_EINPUT, "the request contains no command");
    if (ret == NTC_OK)
        *out = request;
    else
        control_frame_free_message(request);
    return ret;
}

void control_frame_free_message(void *message)
{
    protobuf_c_message_free_unpacked(message, nullptr);
}
