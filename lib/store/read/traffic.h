/* Traffic totals over a period, grouped by one key. Bytes and packets count in the minute in which they were
 * carried, and a flow counts in the minute of its last packet. */
#pragma once

#include "record/filter.h"
#include "store/db/db.h"
#include "store/totals/table.h"

/* Hosts send and receive their own bytes. For the other keys, the sender is the site: the server of an
 * inbound flow, and the client of any other. */
typedef enum {
    TRAFFIC_BY_CLASS,
    TRAFFIC_BY_APPLICATION,
    TRAFFIC_BY_DIRECTION,
    TRAFFIC_BY_SERVICE,
    TRAFFIC_BY_DOMAIN, /* The registrable domain. Covers only the stored flows that have a server name. */
    TRAFFIC_BY_CLIENT,
    TRAFFIC_BY_SERVER,
    TRAFFIC_BY_HOST, /* Local hosts in either role, so an internal flow counts twice. */
    TRAFFIC_GROUPING_COUNT
} traffic_grouping_t;

const char *traffic_get_grouping_name(traffic_grouping_t grouping);

typedef struct {
    flow_filter_t filter; /* Its period is widened to whole minutes, and excludes until_ns itself. */
    traffic_grouping_t group_by;
    int64_t interval_ns;   /* Whole seconds. Nonzero: a time series, interpolated within minutes. */
    size_t limit;          /* The maximum number of rows; 0 returns all. */
    bool only_stored;      /* Ignores the totals of deleted flows. */
    bool omits_sides;      /* Only the sum of sent_bytes and received_bytes is needed, which is faster. */
    bool omits_small_keys; /* Flow rows are not read only to find the keys that the totals lack. */
} traffic_query_t;

typedef struct {
    const char *name; /* nullptr for the flows that have no such key. */
    bool is_other;    /* The sum of the keys that were too small to keep in the hourly totals. */
    int64_t time_ns;  /* The start of the interval. */
    totals_t totals;
} traffic_row_t;

typedef struct {
    traffic_row_t *rows; /* By time, and then by descending bytes. The row with is_other comes last. */
    size_t row_count;
    totals_t sum;               /* Also of the rows beyond the limit. */
    int64_t since_ns, until_ns; /* The period covered, which may have been widened to whole hours. */
    bool has_deleted_flows;     /* Some flows of the period have been deleted. */
    bool lacks_deleted_flows;   /* And their totals cannot answer this query. */
    totals_table_t *storage;
} traffic_result_t;

/** Start with a zeroed `out`, and clear it after a failure too. */
int db_query_traffic(db_t *db, const traffic_query_t *query, traffic_result_t *out, ntc_error_t *err);
void traffic_result_clear(traffic_result_t *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(traffic_result_t, traffic_result_clear)

/** Gets a period that holds all traffic in the database, including that of deleted flows. It is empty
 * (*first_ns > *last_ns) if there is none. */
int db_get_traffic_period(db_t *db, int64_t *first_ns, int64_t *last_ns, ntc_error_t *err);
