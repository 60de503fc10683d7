#include "control/label_message.h"

void label_message_set_filter(Ntc__Control__Label *message, const flow_filter_t *filter)
{
    message->conditions = g_new(Ntc__Control__Condition *, filter_condition_count);
    message->n_conditions = 0;
    for (size_t i = 0; i < filter_condition_count; i++) {
        value_t operand = filter_get_operand(filter, &filter_conditions[i]);
        if (operand.kind == VALUE_NULL || !filter_conditions[i].rule_column)
            continue;
        Ntc__Control__Condition condition = NTC__CONTROL__CONDITION__INIT;
        condition.name = (char *)filter_conditions[i].name;
        condition.text = g_strdup(operand.kind == VALUE_TEXT ? operand.text : "");
        condition.integer = operand.kind == VALUE_TEXT ? 0 : operand.integer;
        message->conditions[message->n_conditions++] = g_memdup2(&condition, sizeof(condition));
    }
}

void label_message_clear(Ntc__Control__Label *message)
{
    for (size_t i = 0; i < message->n_conditions; i++) {
        g_free(message->conditions[i]->text);
        g_free(message->conditions[i]);
    }
    g_clear_pointer(&message->conditions, g_free);
    message->n_conditions = 0;
}

int label_message_get_filter(const Ntc__Control__Label *message, flow_filter_t *out, ntc_error_t *err)
{
    *out = (flow_filter_t){};
    int ret = NTC_OK;
    for (size_t i = 0; i < message->n_conditions && ret == NTC_OK; i++) {
        const Ntc__Control__Condition *received = message->conditions[i];
        const filter_condition_t *condition = filter_find_condition(received->name);
        if (!condition || !condition->rule_column)
            return ntc_fail(err, NTC_EINPUT, "the rule has a condition that this ntcd does not support");
        ret = filter_set_operand(out, condition, *received->text ? received->text : nullptr,
                                 received->integer, err);
    }
    return ret;
}

GBytes *label_message_pack_import(const label_import_t *import)
{
    Ntc__Control__LabelImport message = NTC__CONTROL__LABEL_IMPORT__INIT;
    g_autofree char *file = g_utf8_make_valid(import->file, -1);
    message.file = file;
    message.classes = (char **)import->classes;
    message.n_classes = import->class_count;
    message.applications = (char **)import->applications;
    message.n_applications = import->applications ? import->class_count : 0;
    message.flow_ids = (int64_t *)import->flow_ids;
    message.class_indexes = (uint32_t *)import->class_indexes;
    message.n_flow_ids = message.n_class_indexes = import->flow_count;

    size_t size = protobuf_c_message_get_packed_size(&message.base);
    uint8_t *data = g_malloc(size);
    protobuf_c_message_pack(&message.base, data);
    return g_bytes_new_take(data, size);
}

int label_message_unpack_import(GBytes *data, ProtobufCMessage **message, label_import_t *out,
                                ntc_error_t *err)
{
    int ret = control_frame_unpack(&ntc__control__label_import__descriptor, g_bytes_get_data(data, nullptr),
                                   g_bytes_get_size(data), message, err);
    if (ret != NTC_OK)
        return ret;
    const Ntc__Control__LabelImport *import = (const Ntc__Control__LabelImport *)*message;
    if (import->n_flow_ids != import->n_class_indexes ||
        (import->n_applications && import->n_applications != import->n_classes) ||
        !g_utf8_validate(import->file, -1, nullptr)) {
        g_clear_pointer(message, control_frame_free_message);
        return ntc_fail(err, NTC_EINPUT, "the imported labels are malformed");
    }
    *out = (label_import_t){
        .file = import->file,
        .classes = (const char *const *)import->classes,
        .applications = import->n_applications ? (const char *const *)import->applications : nullptr,
        .class_count = import->n_classes,
        .flow_ids = import->flow_ids,
        .class_indexes = import->class_indexes,
        .flow_count = import->n_flow_ids,
    };
    return NTC_OK;
}
