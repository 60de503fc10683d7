#include "record/record.h"

void record_set_base_label(flow_record_t *record, symbol_t class_name, label_source_t source)
{
    bool has_rule = record->label_source == LABEL_SOURCE_RULE;
    *(has_rule ? &record->base_class : &record->predicted_class) = class_name;
    *(has_rule ? &record->base_source : &record->label_source) = source;
}

void record_apply_rule(flow_record_t *record, symbol_t class_name)
{
    record_remove_rule(record);
    record->base_class = record->predicted_class;
    record->base_source = record->label_source;
    record->predicted_class = class_name;
    record->label_source = LABEL_SOURCE_RULE;
    record->is_application_from_rule = !record->application;
    record->application = record->application ?: class_name;
}

void record_remove_rule(flow_record_t *record)
{
    if (record->label_source != LABEL_SOURCE_RULE)
        return;
    record->predicted_class = record->base_class;
    record->label_source = record->base_source;
    record->base_class = nullptr;
    record->base_source = LABEL_SOURCE_NONE;
    if (record->is_application_from_rule)
        record->application = nullptr;
    record->is_application_from_rule = false;
}
