/* Synthetic flows and store fixtures for the store tests and benchmark. */
#pragma once

#include "base/clock.h"
#include "base/rng.h"
#include "store/read/query.h"
#include "store/write/store.h"

constexpr int64_t TEST_STORE_START_NS = 1700000000 * NS_PER_S;

enum {
    SYNTHETIC_FLOW_PACKETS = 9
};

typedef struct {
    flow_t flow;
    packet_summary_t packet_summaries[SYNTHETIC_FLOW_PACKETS];
} synthetic_flow_t;

/** Generates an ended TCP or UDP flow with typical packet sizes and a complete packet window. It uses one of
 * client_count client addresses and one of 20 * client_count server addresses; 10% of flows are IPv6. */
void make_synthetic_flow(synthetic_flow_t *out, rng_t *rng, int64_t start_ns, uint32_t client_count);

/* The functions below fail the test on any error. The database is DB_FILE_NAME in `directory`. */

store_t *test_store_open(const char *directory, store_options_t options);
void test_store_close(store_t *store);
db_t *test_store_open_reader(const char *directory);
/** Opens a writable connection like the one passed to store commands, in autocommit mode. */
db_t *test_store_open_writer(const char *directory);
/** Blocks until all enqueued rows are committed. */
void test_store_flush(store_t *store);

/** Enqueues a one-second TCP flow from 10.0.0.1 to server:port, and returns its row id. */
int64_t test_store_add_flow(store_t *store, const char *server, uint16_t port, int64_t start_s);
/** Enqueues `count` synthetic flows of the classes A, B and UNKNOWN, 100 ms apart. */
void test_store_add_synthetic_flows(store_t *store, size_t count, int64_t start_ns);

/** Runs `sql` on a new connection. Returns the last result row, with columns separated by | (free with
 * g_free). */
char *test_store_run_sql(const char *directory, const char *sql);
void test_store_assert_sql(const char *directory, const char *sql, const char *expected);
/** Asserts that the integrity check passes, and that the row count and the rollups match the flow rows. */
void test_store_assert_consistent(const char *directory);

#define assert_ok(call)               \
    do {                              \
        ntc_error_t err = { "" };     \
        if ((call) != NTC_OK)         \
            fail_msg("%s", err.text); \
    } while (0)

#define assert_fails(call, code, substring)             \
    do {                                                \
        ntc_error_t err = { "" };                       \
        assert_int_equal(call, code);                   \
        if (!strstr(err.text, substring))               \
            fail_msg("unexpected error: %s", err.text); \
    } while (0)
