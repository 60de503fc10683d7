/* Conditions on flow records. One table describes them, and drives the options of ntcctl, label rules, the
 * SQL of queries and the control messages. */
#pragma once

#include "output/value.h"
#include "record/operand_list.h"
#include "record/record.h"

/** A record matches if it meets every condition that is set, so a zeroed filter matches all. An operand is
 * set if its has_ flag is true or, where it has no flag, if it is not zero. Strings are borrowed. */
typedef struct {
    bool has_proto, has_since, has_until, has_max_confidence;
    const operand_list_t *hosts, *ports; /* At either endpoint; if both are set, at the same endpoint. */
    const operand_list_t *domains;       /* Suffixes of the server name. */
    int64_t proto;
    int64_t since_ns, until_ns; /* The flow overlaps this interval. */
    const char *predicted_class, *application, *service, *source, *model_id, *shadow_model_id;
    double min_confidence, max_confidence;
    bool only_open;
    bool only_unlabelled;  /* No ground-truth label, and no matching rule. */
    int64_t connection_id; /* The row with this id, and the rows that continue it. */
    int64_t after_id;      /* Row ids ascend in commit order, so this can follow a running daemon. */
} flow_filter_t;

typedef enum : uint8_t {
    OPERAND_FLAG,     /* bool */
    OPERAND_INTEGER,  /* int64_t from 0 to `max` */
    OPERAND_PROTOCOL, /* The same, which users may give by name. */
    OPERAND_TIME,     /* int64_t nanoseconds since 1970 */
    OPERAND_FRACTION, /* double from 0 to 1 */
    OPERAND_HOSTS,    /* const operand_list_t *, like the next two. */
    OPERAND_PORTS,
    OPERAND_DOMAINS,
    OPERAND_TEXT, /* const char * */
} operand_type_t;

typedef enum : uint8_t {
    COMPARE_EQUAL, /* For a list: an item covers the field. */
    COMPARE_EQUAL_IGNORING_CASE,
    COMPARE_AT_LEAST,
    COMPARE_AT_MOST,
    COMPARE_IS_NULL,
} comparison_t;

typedef struct {
    const char *name; /* In control messages; also the option of ntcctl, if there is one. */
    operand_type_t type;
    uint16_t offset;     /* Of the operand in flow_filter_t. */
    int16_t flag_offset; /* Of its has_ flag, or -1. */
    int64_t max;

    /* SQL selects the rows in which at least one of these record fields satisfies the comparison. */
    const char *fields[2];
    comparison_t comparison;
    /* The exact test: required for rules, and where SQL selects a superset. */
    bool (*matches)(const flow_filter_t *filter, const flow_record_t *record);
    const char *rule_column; /* In the table `label`; nullptr if rules cannot have this condition. */
} filter_condition_t;

extern const filter_condition_t filter_conditions[];
extern const size_t filter_condition_count;

/** Returns nullptr if no condition has that name. */
const filter_condition_t *filter_find_condition(const char *name);

bool filter_has_condition(const flow_filter_t *filter, const filter_condition_t *condition);
/** Returns VALUE_NULL if the condition is not set. A list is returned as text, except that a single port is
 * an integer. */
value_t filter_get_operand(const flow_filter_t *filter, const filter_condition_t *condition);
/** Sets a condition from text as a user types it. A span such as "1h" counts back from the present. */
int filter_parse_operand(flow_filter_t *filter, const filter_condition_t *condition, const char *text,
                         ntc_error_t *err);
/** Sets a condition from a stored or transmitted operand: `text` if it is not nullptr, otherwise `integer`.
 */
int filter_set_operand(flow_filter_t *filter, const filter_condition_t *condition, const char *text,
                       int64_t integer, ntc_error_t *err);

/** Evaluates the conditions that have a `matches` function; the others are left to SQL. */
bool filter_matches(const flow_filter_t *filter, const flow_record_t *record);
/** False if filter_matches accepts every record. */
bool filter_needs_matching(const flow_filter_t *filter);
/** Returns the number of conditions that are set. */
unsigned filter_count_conditions(const flow_filter_t *filter);

/** What makes one rule more specific than another, in descending importance. */
typedef struct {
    bool is_one_connection;
    int condition_count;
    int domain_label_count;               /* Of the shortest domain; 0 without one. */
    range_bound_t host_count, port_count; /* Fewer is more specific. The maximum stands for all. */
} filter_specificity_t;

filter_specificity_t filter_get_specificity(const flow_filter_t *filter);
/** Returns a negative number if `a` is more specific than `b`, a positive one if it is less so, and otherwise
 * 0. */
int filter_compare_specificity(const filter_specificity_t *a, const filter_specificity_t *b);
