/* Computes the features of ended flows and writes them to a feature table, in order, on a worker thread. */
#pragma once

#include "table/table_writer.h"

typedef struct feature_worker feature_worker_t;

/** The worker has exclusive use of table until feature_worker_free. */
int feature_worker_new(table_writer_t *table, feature_worker_t **out, ntc_error_t *err);
void feature_worker_free(feature_worker_t *worker); /* Accepts nullptr. */

/** Queues row; its server name and packet summaries need only be valid during the call. Blocks while the
 * queue is full. */
void feature_worker_add_row(feature_worker_t *worker, const table_writer_row_t *row);
/** Blocks until every queued row has been written to the table's stream. */
void feature_worker_flush(feature_worker_t *worker);
/** Returns the errno of the first failed write so far, or 0. */
int feature_worker_get_errno(const feature_worker_t *worker);
