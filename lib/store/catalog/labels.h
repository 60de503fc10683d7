/* Ground-truth labels. Precedence, from highest: a label assigned by flow id, a rule (see label/rule_set.h),
 * an import. The first two also set the class of stored flows (see write/relabeler.h).
 *
 * Functions that modify the database need the writer connection: call them from a store command. */
#pragma once

#include <glib.h>

#include "label/label_import.h"
#include "record/filter.h"
#include "store/db/db.h"

enum {
    LABEL_MAX_CLASSES = 230, /* With the bundled classes, they fit in one ensemble. */
    LABEL_MAX_RULES = 10000,
    LABEL_RULE_MAX_BACKFILL_FLOWS =
        1000000, /* A new rule is ground truth for this many existing flows, newest first. */
    LABEL_MAX_IMPORT_FLOWS = 20000000
};

/** Returns "import", "rule" or "flow". */
const char *label_get_origin_name(label_origin_t origin);

/** The record of one `label add` or `label import` command. */
typedef struct {
    int64_t id, created_ns;
    label_origin_t origin;
    char *name;          /* Class name; for an import, the file name. */
    int64_t flow_id;     /* LABEL_FLOW */
    flow_filter_t match; /* LABEL_RULE */
    uint64_t flow_count; /* Labelled flows; 0 for a rule (see db_count_rule_flows). */
    /* A rule is ground truth only for flows with after_id < id <= last_id. last_id is 0 (unbounded) until the
     * rule reaches its quota; see quota.h. */
    int64_t after_id, last_id;
} label_t;

typedef struct {
    int64_t id;
    bool changed; /* False if an identical label already existed. */
} label_add_result_t;

/** Both validate class_name, and replace an existing label with the same flow or the same conditions. */
int db_add_flow_label(db_t *db, const char *name, int64_t flow_id, label_add_result_t *out, ntc_error_t *err);
int db_add_label_rule(db_t *db, const char *name, const flow_filter_t *match, int64_t after_id,
                      label_add_result_t *out, ntc_error_t *err);

/* The next two functions scan the flow table, so call them from a client, not from the writer thread. */

/** Sets *match_count to the number of stored flows that satisfy `match`, and *after_id to the bound that
 * limits a new rule to the newest max_flows of them. */
int db_count_rule_matches(db_t *db, const flow_filter_t *match, uint64_t max_flows, uint64_t *match_count,
                          int64_t *after_id, ntc_error_t *err);
/** Counts the flows that `rule` covers, including those for which another label has precedence. */
int db_count_rule_flows(db_t *db, const label_t *rule, uint64_t *out, ntc_error_t *err);

/** Validates `import`, which is untrusted client input, and stores it. Stores nothing if flow_count is 0. */
int db_import_labels(db_t *db, const label_import_t *import, label_add_result_t *out, ntc_error_t *err);

/** Returns NTC_ENOTFOUND if no label has this id. */
int db_remove_label(db_t *db, int64_t id, ntc_error_t *err);
/** Removes every label with class_name, including entries of imports. Returns NTC_ENOTFOUND if there is
 * none. */
int db_remove_class_labels(db_t *db, const char *name, ntc_error_t *err);
/** Returns the letter case in which labels store the class `name`, or `name` if none has that class (g_free).
 */
char *db_get_class_spelling(db_t *db, const char *name);

/** Sets *out to an array of label_t, oldest first (free with g_array_unref). */
int db_list_labels(db_t *db, GArray **out, ntc_error_t *err);
