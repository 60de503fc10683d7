/* Inserts synthetic flows through the store's writer thread, and prints that thread's CPU time.
 *
 *     bench_store DATABASE ROWS START_SECONDS SPAN_SECONDS CLIENTS
 *
 * As in a live capture, where flows are stored on timeout, rows are up to two minutes out of order. */
#include <stdio.h>
#include <time.h>

#include "base/parse.h"
#include "support/test_store.h"

static const char *const classes[] = {
    "WWW", "SERVICES", "MULTIMEDIA", "BULK", "MAIL", "VPN", "GAMES", "P2P"
};

static double get_cpu_seconds(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return clock_ns_to_seconds(time.tv_sec * NS_PER_S + time.tv_nsec);
}

static int insert_flows(store_t *store, int64_t row_count, int64_t start_s, int64_t span_s,
                        uint32_t client_count)
{
    const flow_record_t row_template = { .source = "eth0", .model_id = "synthetic" };
    rng_t rng = { (uint64_t)start_s };
    int ret = NTC_OK;
    for (int64_t i = 0; i < row_count && ret == NTC_OK; i++) {
        synthetic_flow_t synthetic;
        int64_t start_us =
            start_s * 1000000 + span_s * 1000000 / row_count * i - rng_next_below(&rng, 120000000);
        make_synthetic_flow(&synthetic, &rng, start_us * 1000, client_count);
        flow_record_t row = row_template;
        row.flow = synthetic.flow;
        row.top_class = classes[rng_next_below(&rng, 1 + rng_next_below(&rng, G_N_ELEMENTS(classes)))];
        row.confidence = (float)(0.5 + rng_next_double(&rng) / 2);
        row.predicted_class = row.confidence > 0.55 ? row.top_class : "UNKNOWN";
        row.model_class = row.predicted_class;
        /* Two thirds of the flows have a name, in one of 5,000 domains. */
        formatted_text_t name = format_text("www.site-%u.example", (unsigned)rng_next_below(&rng, 5000));
        row.flow.server_name = i % 3 ? name.text : nullptr;
        row.service = i % 3 ? name.text + strlen("www.") : nullptr;
        ret = store_write_records(store, &row, 1);
    }
    return ret;
}

int main(int argc, char **argv)
{
    if (argc != 6) {
        fputs("usage: bench_store DATABASE ROWS START_SECONDS SPAN_SECONDS CLIENTS\n", stderr);
        return NTC_EXIT_USAGE;
    }
    ntc_error_t err;
    store_t *store = nullptr;
    int64_t arguments[4];
    int ret = NTC_OK;
    for (size_t i = 0; i < G_N_ELEMENTS(arguments) && ret == NTC_OK; i++)
        ret = parse_integer(argv[2 + i], 0, UINT32_MAX, &arguments[i], &err);
    if (ret == NTC_OK)
        ret = store_open(&(store_options_t){ .path = argv[1] }, &store, &err);
    if (ret == NTC_OK) {
        insert_flows(store, arguments[0], arguments[1], arguments[2], arguments[3]);
        ret = store_close(store, &err);
    }
    printf("%.6f\n", get_cpu_seconds(CLOCK_PROCESS_CPUTIME_ID) - get_cpu_seconds(CLOCK_THREAD_CPUTIME_ID));
    return ntc_error_to_exit_status(ret, &err);
}
