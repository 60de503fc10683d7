/* Internal to lib/store: the only reader of flow rows. An error is recorded on the connection. */
#pragma once

#include "record/filter.h"
#include "store/db/sql.h"

/* Without options, a record has the fields that are not marked FIELD_DETAIL. */
enum {
    CURSOR_DETAILS = 1 << 0,          /* All stored fields. */
    CURSOR_GROUND_TRUTH = 1 << 1,     /* The ground-truth label. */
    CURSOR_PACKET_SUMMARIES = 1 << 2, /* All stored fields, and the packet and payload summaries. */
    CURSOR_TRAINABLE = 1 << 3, /* Only first rows of a connection with packet summaries and no attack. */
    CURSOR_DESCENDING = 1 << 4,
    CURSOR_NAMED = 1 << 5, /* Only rows with message sizes whose service comes from their server name. */
    CURSOR_ENDPOINT_TOTALS =
        1 << 6, /* Only the FIELD_ENDPOINT_TOTALS fields; the filter must need no others. */
};

typedef struct row_cursor row_cursor_t;

/** Returns a cursor positioned before the first matching row. The filter's strings must outlive it. */
row_cursor_t *row_cursor_new(db_t *db, const flow_filter_t *filter, unsigned options);
void row_cursor_free(row_cursor_t *cursor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(row_cursor_t, row_cursor_free)

/** Gets the id range that held all matching rows when the cursor was created; it is empty if first_id >
 * last_id. */
void row_cursor_get_id_range(const row_cursor_t *cursor, int64_t *first_id, int64_t *last_id);
/** Restarts over the ids from first_id to last_id. The cursor holds no lock until the next row is read. */
void row_cursor_seek(row_cursor_t *cursor, int64_t first_id, int64_t last_id);
/** Returns nullptr at the end. The record's FIELD_TEXT members and packet summaries are valid until the next
 * call; ground_truth is valid until the cursor is freed. */
const flow_record_t *row_cursor_next(row_cursor_t *cursor);

/** Calls `visit` for the row with that id. Returns NTC_OK without a call if it does not match or was deleted.
 */
int row_cursor_visit(row_cursor_t *cursor, int64_t id, flow_visit_fn *visit, void *arg, ntc_error_t *err);
