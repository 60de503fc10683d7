/* The table traffic_counter: cumulative totals by class and by service, for Prometheus. They include open
 * flows, survive restarts, and are changed by neither relabelling nor retention, so they never decrease. */
#pragma once

#include "record/record.h"
#include "store/db/db.h"
#include "store/totals/table.h"

/** The numbers are stored. */
typedef enum {
    TRAFFIC_COUNTER_CLASS = 1,
    TRAFFIC_COUNTER_SERVICE
} traffic_counter_kind_t;

typedef struct {
    char *name;
    uint64_t flows, packets, bytes;
} traffic_counter_t;

/** Sets *out to an array of the `limit` counters with the most bytes (free with g_array_unref). */
int db_list_traffic_counters(db_t *db, traffic_counter_kind_t kind, int64_t limit, GArray **out,
                             ntc_error_t *err);

/* The rest is internal to lib/store. */

/** Adds what `record` has carried since its row was last written. is_new: it has no row yet. */
void traffic_counters_add(totals_table_t *pending, const flow_record_t *record, bool is_new);
/** Adds `pending` to the database, and clears it. */
void traffic_counters_write(db_t *db, totals_table_t *pending);
/** Deletes the counters of the services whose last traffic was stored before before_s. */
void traffic_counters_delete_services(db_t *db, int64_t before_s);
