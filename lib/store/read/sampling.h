/* Sampling of stored flows for training. The two samplers visit rows with their packet summaries in ascending
 * id order, are deterministic for a given database, and skip continuation rows and rows without packet
 * summaries. */
#pragma once

#include "store/read/query.h"

/** Visits the rows that have a ground-truth label. A class with more than max_per_class rows is sampled
 * uniformly down to that count. */
int db_sample_labelled_flows(db_t *db, size_t max_per_class, flow_visit_fn *visit, void *arg,
                             ntc_error_t *err);

/** Visits at most `limit` matching rows, stratified by id. The run time depends on `limit`, not on the
 * database size. Filter on unlabelled rows to exclude those of db_sample_labelled_flows. */
int db_sample_flows(db_t *db, const flow_filter_t *filter, size_t limit, flow_visit_fn *visit, void *arg,
                    ntc_error_t *err);

/** Visits the newest `limit` matching TLS and QUIC rows whose service comes from their server name, in
 * descending id order and without their packet summaries. */
int db_visit_named_flows(db_t *db, const flow_filter_t *filter, size_t limit, flow_visit_fn *visit, void *arg,
                         ntc_error_t *err);
/** Whether one of the newest rows is a TLS or QUIC flow with a server name. Quick enough for the writer
 * thread. */
bool db_has_recent_named_flow(db_t *db);
