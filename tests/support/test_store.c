#include "support/test_store.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sqlite3.h>

#include "store/db/db_writer.h"
#include "support/check.h"

static addr_t make_synthetic_address(uint8_t network, uint32_t host, bool is_ipv6)
{
    addr_t addr = addr_from_v4((uint8_t[]){ network, host >> 16, host >> 8, host });
    if (is_ipv6)
        memcpy(addr.bytes, "\x20\x01\x0d\xb8\0\0\0\1\0\0\0\0", ADDR_V4_OFFSET);
    return addr;
}

static void add_packet(synthetic_flow_t *synthetic, side_t side, uint8_t flags, uint32_t payload,
                       uint32_t next_seq[2])
{
    flow_t *flow = &synthetic->flow;
    packet_summary_t *packet = &synthetic->packet_summaries[flow->summary_count++];
    *packet = (packet_summary_t){ .time_ns = flow->last_ns,
                                  .payload_length = payload,
                                  .header_length = 28,
                                  .ttl = side ? 57 : 64,
                                  .payload_captured = SUMMARY_ALL_CAPTURED,
                                  .flags = side | SUMMARY_NO_TCP };
    if (flow->proto == IPPROTO_TCP) {
        packet->seq = next_seq[side];
        packet->ack = flags & TH_ACK ? next_seq[!side] : 0;
        packet->tcp_flags = flags;
        packet->header_length = flags & TH_SYN ? 60 : 52;
        packet->window = flags & TH_SYN ? 64240 : 502;
        packet->flags = side | SUMMARY_TIMESTAMP | (flags & TH_SYN ? SUMMARY_MSS : 0);
        packet->mss_or_urgent = flags & TH_SYN ? 1460 : 0;
        next_seq[side] += payload + !!(flags & TH_SYN);
    }
    flow->packets[side]++;
    flow->payload_bytes[side] += payload;
    flow->bytes[side] += packet->header_length + payload;
}

void make_synthetic_flow(synthetic_flow_t *out, rng_t *rng, int64_t start_ns, uint32_t client_count)
{
    static const struct {
        side_t side;
        uint8_t flags;
    } packet_sequence[SYNTHETIC_FLOW_PACKETS] = {
        { 0, TH_SYN },           { 1, TH_SYN | TH_ACK },  { 0, TH_ACK },
        { 0, TH_PUSH | TH_ACK }, { 1, TH_ACK },           { 1, TH_PUSH | TH_ACK },
        { 0, TH_ACK },           { 0, TH_PUSH | TH_ACK }, { 1, TH_PUSH | TH_ACK },
    };
    bool is_tcp = rng_next_below(rng, 2), is_ipv6 = rng_next_below(rng, 10) == 0;
    flow_t *flow = &out->flow;
    *flow = (flow_t){
        .addr = { make_synthetic_address(10, rng_next_below(rng, client_count), is_ipv6),
                  make_synthetic_address(198, rng_next_below(rng, 1 + rng_next_below(rng, 20 * client_count)),
                                         is_ipv6) },
        .port = { 32768 + rng_next_below(rng, 28000), is_tcp ? 443 : 53 },
        .proto = is_tcp ? IPPROTO_TCP : IPPROTO_UDP,
        .end_reason = is_tcp ? FLOW_END_FIN : FLOW_END_IDLE,
        .first_ns = start_ns,
        .last_ns = start_ns,
        .packet_summaries = out->packet_summaries,
    };
    payload_prefix_t heads[SIDE_COUNT] = {};
    uint32_t next_seq[] = { rng_next(rng), rng_next(rng) };
    for (size_t i = is_tcp ? 0 : SYNTHETIC_FLOW_PACKETS - 2; i < SYNTHETIC_FLOW_PACKETS; i++) {
        uint32_t payload = packet_sequence[i].flags & TH_PUSH ? 30 + rng_next_below(rng, 1400) : 0;
        add_packet(out, packet_sequence[i].side, packet_sequence[i].flags, payload, next_seq);
        uint64_t bytes[4] = { rng_next(rng), rng_next(rng), rng_next(rng), rng_next(rng) };
        if (payload)
            payload_summary_add_packet(flow->payload_summary, heads, packet_sequence[i].side,
                                       (uint8_t *)bytes, sizeof(bytes), payload, PAYLOAD_MAX_STORED_BYTES);
        flow->last_ns += 1000 * (int64_t)rng_next_below(rng, 20000);
    }
}

store_t *test_store_open(const char *directory, store_options_t options)
{
    g_autofree char *path = g_build_filename(directory, DB_FILE_NAME, nullptr);
    options.path = path;
    store_t *store = nullptr;
    assert_ok(store_open(&options, &store, &err));
    return store;
}

void test_store_close(store_t *store)
{
    assert_ok(store_close(store, &err));
}

db_t *test_store_open_reader(const char *directory)
{
    g_autofree char *path = g_build_filename(directory, DB_FILE_NAME, nullptr);
    db_t *db = nullptr;
    assert_ok(db_open(path, &db, &err));
    return db;
}

db_t *test_store_open_writer(const char *directory)
{
    g_autofree char *path = g_build_filename(directory, DB_FILE_NAME, nullptr);
    db_t *db = nullptr;
    assert_ok(db_open_writer(path, schema_get_current(), DB_PAGE_BYTES, &db, &err));
    return db;
}

static int run_noop_command(db_t *, void *, ntc_error_t *)
{
    return NTC_OK;
}

void test_store_flush(store_t *store)
{
    assert_ok(store_run_command(store, run_noop_command, nullptr, &err));
}

int64_t test_store_add_flow(store_t *store, const char *server, uint16_t port, int64_t start_s)
{
    synthetic_flow_t synthetic;
    make_synthetic_flow(&synthetic, &(rng_t){ 1 }, TEST_STORE_START_NS + start_s * NS_PER_S, 1);
    flow_t *flow = &synthetic.flow;
    assert_true(addr_parse("10.0.0.1", &flow->addr[SIDE_CLIENT]) &&
                addr_parse(server, &flow->addr[SIDE_SERVER]));
    flow->proto = IPPROTO_TCP;
    flow->port[SIDE_CLIENT] = 40000;
    flow->port[SIDE_SERVER] = port;
    flow->last_ns = flow->first_ns + NS_PER_S;
    flow_record_t row = { .flow = *flow, .source = "eth0" };
    assert_int_equal(store_write_records(store, &row, 1), NTC_OK);
    return row.id;
}

void test_store_add_synthetic_flows(store_t *store, size_t count, int64_t start_ns)
{
    rng_t rng = { (uint64_t)start_ns };
    flow_record_t row_template = { .source = "eth0", .model_id = "m1" };
    symbol_t classes[] = { "A", "B" };
    for (size_t i = 0; i < count; i++) {
        synthetic_flow_t synthetic;
        make_synthetic_flow(&synthetic, &rng, start_ns + (int64_t)i * 100 * NS_PER_MS, 20);
        flow_record_t row = row_template;
        row.flow = synthetic.flow;
        row.top_class = classes[rng_next_below(&rng, 2)];
        row.confidence = (float)rng_next_double(&rng);
        row.predicted_class = row.confidence > 0.2 ? row.top_class : "UNKNOWN";
        assert_int_equal(store_write_records(store, &row, 1), NTC_OK);
    }
}

static int format_result_row(void *text, int count, char **values, char **)
{
    g_string_truncate(text, 0);
    for (int i = 0; i < count; i++)
        g_string_append_printf(text, "%s%s", i ? "|" : "", values[i] ? values[i] : "NULL");
    return 0;
}

char *test_store_run_sql(const char *directory, const char *sql)
{
    g_autofree char *path = g_build_filename(directory, DB_FILE_NAME, nullptr);
    sqlite3 *handle;
    assert_int_equal(sqlite3_open(path, &handle), SQLITE_OK);
    sqlite3_busy_timeout(handle, 30000);
    GString *text = g_string_new(nullptr);
    if (sqlite3_exec(handle, sql, format_result_row, text, nullptr) != SQLITE_OK)
        fail_msg("%s: %s", sql, sqlite3_errmsg(handle));
    sqlite3_close(handle);
    return g_string_free(text, false);
}

void test_store_assert_sql(const char *directory, const char *sql, const char *expected)
{
    g_autofree char *text = test_store_run_sql(directory, sql);
    assert_string_equal(text, expected);
}

static void assert_same_rows(const char *directory, const char *first_query, const char *second_query)
{
    g_autofree char *sql =
        g_strdup_printf("SELECT (SELECT count(*) FROM (%s EXCEPT %s)), (SELECT count(*) FROM (%s EXCEPT %s))",
                        first_query, second_query, second_query, first_query);
    test_store_assert_sql(directory, sql, "0|0");
}

void test_store_assert_consistent(const char *directory)
{
    test_store_assert_sql(directory, "PRAGMA integrity_check", "ok");
    assert_same_rows(directory, "SELECT flow_rows FROM store_state", "SELECT count(*) FROM flows");
    assert_same_rows(directory, "SELECT time, label, sum(flows) FROM traffic GROUP BY 1, 2 HAVING sum(flows)",
                     "SELECT CAST(last_seen / 60 AS INT) * 60, label, count(*) FROM flows GROUP BY 1, 2");
    assert_same_rows(directory, "SELECT label, sum(packets), sum(bytes) FROM traffic GROUP BY 1",
                     "SELECT label, sum(packets), sum(bytes) FROM flows GROUP BY 1");
    assert_same_rows(
        directory, "SELECT time, client_ip, sum(flows) FROM talkers GROUP BY 1, 2 HAVING sum(flows)",
        "SELECT CAST(last_seen / 600 AS INT) * 600, client_ip, count(*) FROM flows GROUP BY 1, 2");
    assert_same_rows(directory, "SELECT client_ip, sum(bytes) FROM talkers GROUP BY 1",
                     "SELECT client_ip, sum(bytes) FROM flows GROUP BY 1");
}
