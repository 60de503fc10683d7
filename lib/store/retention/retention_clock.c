#include "store/retention/retention_clock.h"

#include "base/clock.h"
#include "base/log.h"

static constexpr int64_t DEFAULT_TRUSTED_STEP_NS = 7 * 86400 * NS_PER_S;

enum {
    TRUSTED_STEP_DIVISOR = 4, /* A trusted step expires at most this fraction of max_age at once. */
    CATCH_UP_RATE = 2,
    MIN_LOGGED_LAG_S = 3600
};

/* A version-1 database has no stored time; the time of its newest row is used. */
static int64_t load_time_ns(db_t *db)
{
    return NS_PER_S *
           sql_query_integer(db,
                             "SELECT coalesce(retention_time, (SELECT stored FROM flow_row ORDER BY id DESC"
                             " LIMIT 1)) FROM store_state WHERE flow_rows > 0",
                             "");
}

int64_t retention_clock_update(retention_clock_t *clock, db_t *db, int64_t max_age_ns, bool is_batch_run)
{
    int64_t system_ns = clock_get_realtime_ns(), monotonic_ns = clock_get_monotonic_ns();
    int64_t trusted_step_ns = max_age_ns ? max_age_ns / TRUSTED_STEP_DIVISOR : DEFAULT_TRUSTED_STEP_NS;
    int64_t max_advance_ns = CATCH_UP_RATE * (monotonic_ns - clock->updated_monotonic_ns);
    if (clock->now_ns == 0) {
        clock->stored_ns = load_time_ns(db);
        clock->now_ns = clock->stored_ns ?: system_ns;
        max_advance_ns = is_batch_run && max_age_ns ? trusted_step_ns : 0;
    }
    int64_t lag_ns = system_ns - clock->now_ns;
    bool is_lagging = lag_ns > MAX(trusted_step_ns, max_advance_ns);
    if (is_lagging && !clock->is_lagging && max_age_ns && lag_ns > MIN_LOGGED_LAG_S * NS_PER_S)
        log_warning(
            "%s: the system clock is %.1f days ahead of the last run; in case it is wrong, old flows expire "
            "gradually ('ntcctl prune --before' removes them now)",
            db->path, clock_ns_to_seconds(lag_ns) / 86400);
    clock->is_lagging = is_lagging;
    clock->now_ns += is_lagging ? max_advance_ns : MAX(lag_ns, 0);
    clock->updated_monotonic_ns = monotonic_ns;
    return MIN(clock->now_ns, system_ns) / NS_PER_S;
}

void retention_clock_store(retention_clock_t *clock, db_t *db, int64_t min_advance_ns)
{
    if (clock->now_ns - clock->stored_ns < min_advance_ns || db->error_code)
        return;
    sql_execute(db, "UPDATE store_state SET retention_time = ?", "i", clock->now_ns / NS_PER_S);
    sql_pop_error(db, &(ntc_error_t){ "" });
    clock->stored_ns = clock->now_ns;
}
