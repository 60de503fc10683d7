/* An in-memory index of a label file, for finding the row that matches a flow. Not thread-safe. */
#pragma once

#include "flow/flow.h"
#include "label/label_file.h"

typedef struct label_set label_set_t;

/** `path` is a label file, or a directory with a subdirectory of captures for each class. Fails if any row is
 * invalid, or if two rows assign different labels to one flow. */
int label_set_load(const char *path, label_set_t **out, ntc_error_t *err);
/** Builds a set incrementally, for rows from another source. The strings of `row` must outlive the set. A row
 * that conflicts with an earlier one is not added, and the error message omits its path and line number.
 * Call label_set_finalize before matching. */
label_set_t *label_set_new(const char *path);
int label_set_add(label_set_t *set, const label_row_t *row, ntc_error_t *err);
void label_set_finalize(label_set_t *set);
void label_set_free(label_set_t *set); /* Accepts nullptr. */

/** Rows are indexed in file order. */
size_t label_set_get_count(const label_set_t *set);
const label_row_t *label_set_get_row(const label_set_t *set, size_t index);
bool label_set_is_matched(const label_set_t *set, size_t index);

/** Returns the row that matches `flow`, or nullptr. `capture` is the canonical path of the flow's capture
 * file. Call once per flow, in time order for flows with the same 5-tuple. Flows with FLOW_CONTINUED never
 * match. */
const label_row_t *label_set_match(label_set_t *set, const char *capture, const flow_t *flow);

/** Returns the row that labels all flows of `capture`, a canonical path, or nullptr. */
const label_row_t *label_set_find_capture_row(const label_set_t *set, const char *capture);

/** If a flow differed from the unmatched row `index` only in its time, returns a description of the
 * difference, to be freed with g_free. Otherwise returns nullptr. */
char *label_set_describe_time_mismatch(const label_set_t *set, size_t index);

/** Call after matching. Fails if the rows have ambiguous times and the flows did not select one reading. */
int label_set_check_readings(const label_set_t *set, ntc_error_t *err);

/** Returns the number of rows that matched no flow, and logs a warning if it is not 0. */
size_t label_set_warn_unmatched(const label_set_t *set);
