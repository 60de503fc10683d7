/* Internal to lib/store: the table period_total, which has the totals of each hour by several dimensions and
 * outlives the flows.
 *
 * Each dimension keeps a bounded number of keys for each period: those with the most bytes. The rest are
 * added to one row with the key KEY_OTHER, so the sum over a dimension is exact under any traffic. Classes
 * are not bounded, and no other key depends on a label, so relabelling is exact too.
 *
 * Rows for whole days are a cache. Writing to an hour deletes those of its day and lists the day in the table
 * stale_day; readers use the hours of a day that has no rows. */
#pragma once

#include "record/direction.h"
#include "store/totals/minutes.h"

/** The numbers are stored. Keys are text, and "" stands for no service. Bytes are sent and received by the
 * host, or as hourly_orient_totals defines. */
typedef enum {
    DIMENSION_NONE,
    DIMENSION_CLASS, /* The key is an integer from hourly_make_class_key. */
    DIMENSION_SERVICE,
    DIMENSION_DOMAIN, /* It is deleted with the flows, like their names, and has no KEY_OTHER. */
    DIMENSION_LOCAL_CLIENT,
    DIMENSION_REMOTE_CLIENT,
    DIMENSION_LOCAL_SERVER,
    DIMENSION_REMOTE_SERVER,
    DIMENSION_END
} dimension_t;

enum {
    KEY_OTHER = -1,
    /* The fields of a class key. The class and the application are ids in the table `name`. */
    CLASS_KEY_CLASS_SHIFT = 32,
    CLASS_KEY_APPLICATION_SHIFT = 4,
    CLASS_KEY_APPLICATION_MASK = (1 << 28) - 1,
    CLASS_KEY_DIRECTION_MASK = 15
};

/** How users see KEY_OTHER. It is neither an address nor a domain. */
#define OTHER_KEY_NAME "(other)"

int64_t hourly_make_class_key(db_t *db, const flow_record_t *record);
/** Returns the key of DIMENSION_DOMAIN: the registrable domain, or else the whole name. */
const char *hourly_get_domain(const char *server_name);

/** Reads flows, packets, sent_bytes and received_bytes from four consecutive columns. */
static inline totals_t hourly_read_totals(sqlite3_stmt *query, int column)
{
    return (totals_t){ sqlite3_column_int64(query, column), sqlite3_column_int64(query, column + 1),
                       sqlite3_column_int64(query, column + 2), sqlite3_column_int64(query, column + 3) };
}

/** Converts totals from the client's view to the site's: the server sends in an inbound flow, and the client
 * in any other. */
static inline totals_t hourly_orient_totals(const flow_record_t *record, const totals_t *totals)
{
    return record->direction == DIRECTION_INBOUND ? totals_swap_sides(totals) : *totals;
}

/** Adds `totals`, which `record` carried in the hour of time_s, to every dimension of `pending`. */
void hourly_add(db_t *db, totals_table_t *pending, const flow_record_t *record, int64_t time_s,
                const totals_t *totals);
/** The same for DIMENSION_DOMAIN alone. */
void hourly_add_domain(totals_table_t *pending, const flow_record_t *record, int64_t time_s,
                       const totals_t *totals);
/** Adds the minutes of `record` that lie in `range`. */
void hourly_add_flow(db_t *db, totals_table_t *pending, const flow_record_t *record, time_range_t range);
/** Adds `pending` to the database, and clears it. */
void hourly_write(db_t *db, totals_table_t *pending);

/** Keeps the key_limit largest keys of a period of length_s seconds, and adds the rest to KEY_OTHER. */
void hourly_limit_keys(db_t *db, dimension_t dimension, int64_t length_s, int64_t period_s,
                       int64_t key_limit);
void hourly_delete_period(db_t *db, dimension_t dimension, int64_t length_s, int64_t period_s);
/** Call it after changing an hour in any way other than hourly_write. */
void hourly_invalidate_day(db_t *db, dimension_t dimension, int64_t time_s);
/** Builds the rows of a day from its hours, and removes it from stale_day. */
void hourly_build_day(db_t *db, dimension_t dimension, int64_t day_s);

/** Appends the definition of the view hourly_traffic. */
void hourly_define_view(GString *sql);
