/* Flow queries: iteration over rows, and aggregation. */
#pragma once

#include <glib.h>

#include "packet/counters.h"
#include "store/catalog/labels.h"

typedef struct {
    flow_filter_t filter;
    uint64_t tail_count; /* Return only this many of the last matching rows; 0 returns all. */
    bool with_packet_summaries;
} flow_query_t;

/** Visits the matching rows in ascending id order, in constant memory. */
int db_iterate_flows(db_t *db, const flow_query_t *query, flow_visit_fn *visit, void *arg, ntc_error_t *err);
/** Visits the row `id`, including its packet summaries. Returns NTC_ENOTFOUND if it does not exist. */
int db_visit_flow(db_t *db, int64_t id, flow_visit_fn *visit, void *arg, ntc_error_t *err);
/** Calls `visit` once per element of `ids`, in array order. For a deleted row, only the id field is set. */
int db_iterate_flows_by_id(db_t *db, const int64_t *ids, size_t count, flow_visit_fn *visit, void *arg,
                           ntc_error_t *err);
/** Visits the `limit` matching rows with the highest byte counts, in descending order. */
int db_iterate_largest_flows(db_t *db, const flow_filter_t *filter, size_t limit, flow_visit_fn *visit,
                             void *arg, ntc_error_t *err);

typedef struct {
    uint64_t row_count, file_bytes;
    int64_t last_id;
    int64_t first_ns, last_ns; /* Minimum and maximum last_seen; 0 if there are no rows. */
    uint64_t run_packets, run_duplicates, run_non_ip; /* See db_record_run. */
    uint16_t run_non_ip_ethertype;
    /* The second is lower while stored flows await relabelling after a change to the labels. */
    int64_t label_generation, relabelled_generation;
} db_stats_t;

/** Records the packet and duplicate counts of the last offline run, for `ntcctl doctor`. Call from a store
 * command. */
int db_record_run(db_t *db, const counters_t *counters, ntc_error_t *err);

/** Reads the database statistics without a table scan. */
int db_get_stats(db_t *db, db_stats_t *out, ntc_error_t *err);

typedef enum {
    AGGREGATE_BY_CONNECTION, /* Joins the rows of a connection. Sets sample_id, its first matching row. */
    AGGREGATE_BY_ENDPOINT,   /* Sets name (server address), proto, port, client_count, sample_id. */
    AGGREGATE_BY_SHADOW,     /* Sets name and shadow_class. Skips rows without a shadow prediction. */
} aggregate_group_by_t;

typedef struct {
    flow_filter_t filter; /* Packets and bytes count only in the minutes that overlap its period. */
    aggregate_group_by_t group_by;
    int64_t max_scanned_rows; /* Nonzero: reads only this many of the period's newest rows. */
    size_t limit;             /* Maximum number of result rows; 0 returns all. */
    bool count_clients;       /* Count distinct clients; uses memory per (endpoint, client) pair. */
} aggregate_query_t;

typedef struct {
    char *name, *shadow_class;
    uint8_t proto;
    uint16_t port;
    uint64_t client_count;
    int64_t sample_id;
    uint64_t flows, packets, bytes; /* Row count, and totals over both directions. */
} aggregate_row_t;

/** Sets *out to an array of aggregate_row_t, sorted by descending bytes (free with g_array_unref). */
int db_aggregate_flows(db_t *db, const aggregate_query_t *query, GArray **out, ntc_error_t *err);
