/* Internal to lib/store: loads the labels, and resolves a row's ground-truth label by precedence (see
 * labels.h). */
#pragma once

#include "label/rule_set.h"
#include "store/db/sql.h"
#include "store/read/query.h"

typedef struct label_resolver label_resolver_t;

label_resolver_t *label_resolver_new(db_t *db);
void label_resolver_free(label_resolver_t *resolver); /* Accepts nullptr. */

/** Sets the ground-truth label of `row`, its origin and id, and whether the row matches a rule. The label
 * string is valid until `resolver` is freed. */
void label_resolver_resolve(label_resolver_t *resolver, flow_record_t *row);

/** Returns an array of label_t, oldest first (free with g_array_unref). */
GArray *label_resolver_load_labels(db_t *db, bool only_rules);
/** Returns the rules and the labels on single flows (rule_set_unref). The connection caches them until the
 * table `label` changes. */
rule_set_t *label_resolver_get_rules(db_t *db);
