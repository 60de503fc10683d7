/* The detector's events in the database. */
#pragma once

#include <glib.h>

#include "detect/event.h"
#include "record/record.h"
#include "store/db/db.h"

/** Gets the highest event id and the highest row id that were ever assigned. */
int db_get_last_event_and_row_id(db_t *db, int64_t *event_id, int64_t *row_id, ntc_error_t *err);

typedef struct {
    int64_t after_id;      /* Rows up to this id, those of earlier runs, are never relabelled. */
    flow_visit_fn *on_row; /* Optional: receives each row before it is relabelled. Its result is ignored. */
    void *context;
} backfill_options_t;

/** Inserts or updates an event. If it needs a backfill, labels its stored rows. Call it in a store
 * command; applying an update twice, or after a newer one, is harmless. */
int db_store_event(db_t *db, const event_t *event, const backfill_options_t *options, ntc_error_t *err);

/** A zeroed query selects every event. */
typedef struct {
    bool has_since, has_until;
    int64_t since_ns, until_ns; /* The event overlaps this interval. */
    int64_t after_id;
    size_t tail_count;  /* If not 0, only this many of the newest. */
    const flow_t *flow; /* If not nullptr, only events that this flow's addresses and times fit. */
} event_query_t;

/** Returns an array of event_summary_t by ascending id (g_array_unref). */
int db_list_events(db_t *db, const event_query_t *query, GArray **out, ntc_error_t *err);
/** Counts the stored events of each kind. */
int db_count_events(db_t *db, uint64_t counts[EVENT_KIND_COUNT], ntc_error_t *err);

/** Internal to lib/store: appends the SELECT statement of the view `events`. */
void events_define_view(GString *sql);
/** Internal to lib/store: deletes the events whose last row had an id up to last_deleted_id and no longer
 * exists. */
void events_delete_expired(db_t *db, int64_t last_deleted_id);
