/* Internal to lib/store: divides the counts of a record among the minutes in which they were carried. */
#pragma once

#include "flow/timeline.h"
#include "record/record.h"
#include "store/db/columns.h"
#include "store/totals/table.h"

enum {
    MINUTE_S = 60,
    HOUR_S = 3600,
    DAY_S = 86400
};

/** The seconds in [start_s, end_s). */
typedef struct {
    int64_t start_s, end_s;
} time_range_t;

/** Whole days that cover every timestamp of a flow. */
static constexpr time_range_t TIME_RANGE_ALL = { -(INT64_MAX / NS_PER_S / DAY_S * DAY_S),
                                                 INT64_MAX / NS_PER_S / DAY_S *DAY_S };

/** Rounds `time` down to a multiple of `length`. Both must have the same unit. */
static inline int64_t period_get_start(int64_t time, int64_t length)
{
    return (time / length - (time % length < 0)) * length;
}

static inline int64_t period_round_up(int64_t time, int64_t length)
{
    return period_get_start(time + length - 1, length);
}

static inline bool time_range_contains(time_range_t range, int64_t time_s)
{
    return time_s >= range.start_s && time_s < range.end_s;
}

/** Returns the whole minutes that cover the period of `filter`, without until_ns itself. */
static inline time_range_t time_range_from_filter(const flow_filter_t *filter)
{
    const int64_t min_ns = TIME_RANGE_ALL.start_s * NS_PER_S, max_ns = TIME_RANGE_ALL.end_s * NS_PER_S;
    int64_t since_ns = filter->has_since ? CLAMP(filter->since_ns, min_ns, max_ns) : min_ns;
    int64_t until_ns = filter->has_until ? CLAMP(filter->until_ns, min_ns, max_ns) : max_ns;
    return (time_range_t){ period_get_start(since_ns, MINUTE_S * NS_PER_S) / NS_PER_S,
                           period_round_up(until_ns, MINUTE_S * NS_PER_S) / NS_PER_S };
}

/** Sets the time conditions of `filter` to select the flows that overlap `range`. */
static inline void time_range_apply(time_range_t range, flow_filter_t *filter)
{
    filter->has_since = range.start_s > TIME_RANGE_ALL.start_s;
    filter->has_until = range.end_s < TIME_RANGE_ALL.end_s;
    filter->since_ns = range.start_s * NS_PER_S;
    filter->until_ns = range.end_s * NS_PER_S - 1;
}

typedef struct {
    const char *timeline; /* The unparsed part. */
    totals_t remainder;
    int64_t last_second;
    bool is_finished;

    int64_t start_s; /* Of the current minute. */
    totals_t totals; /* As the client sees them. The flow is counted in its last minute. */
} minute_iterator_t;

static inline minute_iterator_t minute_iterator_make(const flow_record_t *record)
{
    const flow_t *flow = &record->flow;
    /* Rounds the timestamp as a read from the database does, so that a stored row is subtracted from the
     * minute to which it was added. Only the last microsecond of a second can round up. */
    int64_t last_ns = flow->last_ns % NS_PER_S < NS_PER_S - 1000
                          ? flow->last_ns
                          : column_decode_time(clock_ns_to_seconds(flow->last_ns));
    return (minute_iterator_t){ record->timeline,
                                { 1, (int64_t)(flow->packets[SIDE_CLIENT] + flow->packets[SIDE_SERVER]),
                                  (int64_t)flow->bytes[SIDE_CLIENT], (int64_t)flow->bytes[SIDE_SERVER] },
                                period_get_start(last_ns, NS_PER_S) / NS_PER_S };
}

/** Advances to the next minute. Returns false at the end. The minutes always add up to the whole record. */
static inline bool minute_iterator_advance(minute_iterator_t *iterator)
{
    if (iterator->is_finished)
        return false;
    totals_t *remainder = &iterator->remainder;
    minute_counts_t counts;
    if (iterator->timeline && timeline_parse_minute(&iterator->timeline, &counts) &&
        counts.packets <= remainder->packets && counts.bytes[SIDE_CLIENT] <= remainder->sent_bytes &&
        counts.bytes[SIDE_SERVER] <= remainder->received_bytes) {
        iterator->start_s = counts.minute * MINUTE_S;
        iterator->totals =
            (totals_t){ 0, counts.packets, counts.bytes[SIDE_CLIENT], counts.bytes[SIDE_SERVER] };
        totals_add(remainder,
                   &(totals_t){ 0, -counts.packets, -counts.bytes[SIDE_CLIENT], -counts.bytes[SIDE_SERVER] });
        return true;
    }
    iterator->start_s = period_get_start(iterator->last_second, MINUTE_S);
    iterator->totals = *remainder;
    iterator->is_finished = true;
    return true;
}
