/* The user's rules, indexed so that the time to find a record's rule does not depend on their number; for
 * prefixes and ranges it grows with the logarithm. A label on one flow is a rule whose only condition is
 * connection_id. */
#pragma once

#include <glib.h>

#include "record/filter.h"

typedef struct {
    int64_t id;
    symbol_t class_name;
    flow_filter_t match;
    int64_t after_id, last_id; /* The rows for which it is also ground truth; see label_t. */
} rule_t;

/** Immutable and reference-counted, so threads may share it. */
typedef struct rule_set rule_set_t;

/** Takes ownership of `rules`, an array of rule_t by ascending id. */
rule_set_t *rule_set_new(GArray *rules);
rule_set_t *rule_set_ref(rule_set_t *set);
void rule_set_unref(rule_set_t *set); /* Accepts nullptr. */

/** Returns the rules by ascending id. */
const rule_t *rule_set_list(const rule_set_t *set, size_t *count);
/** Returns the matching rule with the highest precedence, or nullptr. The most specific rule has precedence
 * (see filter_compare_specificity), and then the newest. */
const rule_t *rule_set_find(const rule_set_t *set, const flow_record_t *record);
/** Gives `record` the class of its rule, or the class that it has without rules if none matches. */
void rule_set_apply(const rule_set_t *set, flow_record_t *record);
