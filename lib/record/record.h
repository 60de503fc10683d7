/* The flow record: one row of the view `flows`, as the pipeline produces it and as the store reads it back.
 */
#pragma once

#include "base/error.h"
#include "flow/flow.h"

/** A string from a small set, such as a class name. It is a literal or an interned string, so it is
 * valid until the process exits and may be cached by address. */
typedef const char *symbol_t;

/** Where a ground-truth label comes from, in ascending precedence. The numbers are stored. */
typedef enum {
    LABEL_NONE,
    LABEL_IMPORT,
    LABEL_RULE,
    LABEL_FLOW
} label_origin_t;

/* The numbers of these three types are stored. */

/** What decided predicted_class, in descending precedence. */
typedef enum : uint8_t {
    LABEL_SOURCE_NONE, /* The class is UNKNOWN. */
    LABEL_SOURCE_RULE,
    LABEL_SOURCE_DETECTOR,
    LABEL_SOURCE_SERVICE,
    LABEL_SOURCE_APPLICATION,
    LABEL_SOURCE_MODEL
} label_source_t;

typedef enum : uint8_t {
    SERVICE_SOURCE_NONE,
    SERVICE_SOURCE_CATALOG,
    SERVICE_SOURCE_DOMAIN,
    SERVICE_SOURCE_MODEL
} service_source_t;

/** From the client to the server, relative to the prefixes in network.local. */
typedef enum : uint8_t {
    DIRECTION_NONE,
    DIRECTION_INBOUND,
    DIRECTION_OUTBOUND,
    DIRECTION_INTERNAL,
    DIRECTION_EXTERNAL
} flow_direction_t;

/** record/fields.c maps these members to columns. */
typedef struct {
    int64_t id;           /* The row id. 0 until the store has accepted the record. */
    int64_t first_row_id; /* After an active timeout, the id of the connection's first row; otherwise 0. */
    int64_t stored_s;     /* Unix time at which the store first accepted the record. */
    flow_t flow;
    symbol_t source; /* The interface or capture file. */

    flow_direction_t direction;
    const char *timeline; /* From timeline_format, or nullptr. The record's provider defines its lifetime. */

    symbol_t predicted_class; /* The final class, in the column `label`. */
    label_source_t label_source;
    symbol_t
        base_class; /* While a rule decides the class: the class and source without it. Otherwise unset. */
    label_source_t base_source;
    symbol_t application;
    bool is_application_from_rule; /* Only the rule's class is known, and stands for the application. */
    const char *service;           /* The record's provider defines its lifetime. */
    service_source_t service_source;

    symbol_t model_class; /* top_class, or UNKNOWN if confidence is below the model's threshold. */
    symbol_t top_class;   /* The class with the most votes. */
    double confidence;    /* The calibrated probability that top_class is correct. */
    symbol_t model_id;
    symbol_t shadow_class, shadow_model_id; /* nullptr without a shadow model. */

    /* Set only by the pipeline. */
    bool is_update;            /* An earlier record described the same row while it was open. */
    bool has_stored_summaries; /* The stored row has the same packet summaries. */
    uint64_t previous_packets, previous_bytes; /* Of the stored row, in both directions; otherwise 0. */

    bool is_dropped; /* Set by the store if it did not accept the record. */

    /* Set only by queries: the label with the highest precedence, or nullptr. */
    const char *ground_truth;
    const char *ground_truth_application; /* nullptr unless that label is an import that names one. */
    label_origin_t ground_truth_origin;
    int64_t ground_truth_label_id;
    bool matches_rule; /* True also if id is outside the range of rows that the rule labels. */
} flow_record_t;

/** Returns the id of the first row of the record's connection. */
static inline int64_t record_get_connection_id(const flow_record_t *record)
{
    return record->first_row_id ?: record->id;
}

/** Sets the class from any source other than a rule. A rule that applies keeps its precedence. */
void record_set_base_label(flow_record_t *record, symbol_t class_name, label_source_t source);
/** Overrides the class, and sets the application if there is none. record_remove_rule undoes both. */
void record_apply_rule(flow_record_t *record, symbol_t class_name);
void record_remove_rule(flow_record_t *record);

/** Any result other than NTC_OK stops the iteration, which returns that result. */
typedef int flow_visit_fn(const flow_record_t *record, void *arg, ntc_error_t *err);
