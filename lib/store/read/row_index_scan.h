/* Internal to lib/store: finds the rows that may match a filter, from the row index (see db/row_index.h). */
#pragma once

#include "record/filter.h"
#include "store/db/sql.h"

typedef struct row_index_scan row_index_scan_t;

/** Returns nullptr if the index can evaluate none of the filter's conditions. */
row_index_scan_t *row_index_scan_new(db_t *db, const flow_filter_t *filter, bool is_descending);
void row_index_scan_free(row_index_scan_t *scan); /* Accepts nullptr. */

/** Restarts over the ids from first_id to last_id. */
void row_index_scan_seek(row_index_scan_t *scan, int64_t first_id, int64_t last_id);

typedef struct {
    int64_t first_id, last_id;
    /* A JSON array of the candidates, valid until the next call; nullptr if the whole range must be read. */
    const char *ids;
} row_segment_t;

/** Gets the next segment that has candidates. Returns false at the end. It holds no lock between calls. */
bool row_index_scan_next(row_index_scan_t *scan, row_segment_t *out);
