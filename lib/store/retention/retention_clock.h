/* Internal to lib/store: the time against which ages are measured. It follows the system clock, except across
 * a large step forward, which may be a wrong clock as well as a long downtime. It then catches up at twice
 * the normal rate, so that no step expires all rows at once. It is stored, so a restart does not skip the
 * step either. */
#pragma once

#include "store/db/sql.h"

typedef struct {
    int64_t now_ns; /* 0 until the first update. */
    int64_t updated_monotonic_ns, stored_ns;
    bool is_lagging;
} retention_clock_t;

/** Advances the clock and returns its time in Unix seconds. max_age_ns, which may be 0, sets the largest step
 * that is trusted. If is_batch_run, the first update advances by that much, because the run will be short. */
int64_t retention_clock_update(retention_clock_t *clock, db_t *db, int64_t max_age_ns, bool is_batch_run);
/** Stores the time if it has advanced by at least min_advance_ns. A failure is ignored. */
void retention_clock_store(retention_clock_t *clock, db_t *db, int64_t min_advance_ns);
