#include "support/frames.h"

#include <glib.h>
#include <math.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <sys/mman.h>
#include <unistd.h>

#include "feature/feature.h"
#include "packet/capture_file.h"

enum {
    MAX_FRAMES = 2000
};

frame_t make_test_frame(uint8_t bytes[TEST_FRAME_MAX_SIZE], test_packet_t packet)
{
    uint16_t length =
        sizeof(struct iphdr) + (packet.tcp_flags ? sizeof(struct tcphdr) : 8) + packet.payload_length;
    struct iphdr ip = { .version = 4,
                        .ihl = 5,
                        .tot_len = htons(length),
                        .ttl = 64,
                        .protocol = packet.tcp_flags ? IPPROTO_TCP : IPPROTO_UDP,
                        .saddr = htonl(0x0a000001 + packet.from_server),
                        .daddr = htonl(0x0a000002 - packet.from_server) };
    struct tcphdr tcp = { .th_sport = htons(packet.from_server ? 443 : packet.client_port),
                          .th_dport = htons(packet.from_server ? packet.client_port : 443),
                          .th_seq = htonl(packet.seq),
                          .th_off = 5,
                          .th_flags = packet.tcp_flags };
    memset(bytes, 'x', TEST_FRAME_MAX_SIZE);
    memcpy(bytes, &ip, sizeof(ip));
    memcpy(bytes + sizeof(ip), &tcp, sizeof(tcp)); /* UDP ports have the same offsets. */
    return (frame_t){ bytes, length, length, packet.time_ns, DLT_RAW };
}

struct checked_meter {
    meter_options_t options;
    meter_t *meter;
    feature_plan_t *plan;
    double *values;
    uint64_t frame_count, flow_count, packet_count;
    GHashTable *open_slots; /* Slots of the flows last reported as open. */
};

static void check_flow_event(void *context, const flow_event_t *event)
{
    checked_meter_t *checked = context;
    const flow_t *flow = event->flow;
    uint64_t packet_count = flow->packets[SIDE_CLIENT] + flow->packets[SIDE_SERVER];
    g_assert(flow->summary_count > 0 &&
             flow->summary_count <= MIN(packet_count, checked->options.window.max_packets));
    g_assert(flow->proto != 0 && flow->first_ns >= 0 && flow->first_ns <= flow->last_ns);
    g_assert(event->slot < checked->options.settings.max_flows);
    gboolean was_open = g_hash_table_remove(checked->open_slots, GUINT_TO_POINTER(event->slot));
    g_assert(event->was_reported == was_open);
    if (flow->end_reason == FLOW_OPEN) {
        g_hash_table_add(checked->open_slots, GUINT_TO_POINTER(event->slot));
        return;
    }
    checked->flow_count++;
    checked->packet_count += packet_count;
    feature_plan_compute(checked->plan, flow, checked->values);
    for (size_t i = 0; i < feature_get_count(); i++)
        if (!isfinite(checked->values[i]))
            g_error("%s is not finite", feature_get_info(i)->name);
}

checked_meter_t *checked_meter_new(meter_options_t options)
{
    checked_meter_t *checked = g_new0(checked_meter_t, 1);
    options.on_flow_event = check_flow_event;
    options.context = checked;
    checked->options = options;
    ntc_error_t err;
    if (meter_new(&options, &checked->meter, &err) != NTC_OK)
        g_error("%s", err.text);

    g_autofree int *feature_indexes = g_new(int, feature_get_count());
    for (size_t i = 0; i < feature_get_count(); i++)
        feature_indexes[i] = (int)i;
    checked->plan = feature_plan_new(feature_indexes, feature_get_count());
    checked->values = g_new(double, feature_get_count());
    checked->open_slots = g_hash_table_new(nullptr, nullptr);
    return checked;
}

void checked_meter_add_frame(checked_meter_t *checked, frame_t frame)
{
    g_autofree uint8_t *copy = g_malloc(frame.captured_length + 1);
    frame.data = memcpy(copy + 1, frame.data, frame.captured_length);
    meter_add_frame(checked->meter, &frame);
    checked->frame_count++;
}

counters_t checked_meter_finish(checked_meter_t *checked)
{
    meter_end_all_flows(checked->meter, FLOW_END_EOF);
    counters_t counters = *meter_get_counters(checked->meter);
    uint64_t skipped_count = 0;
    for (int counter = COUNTER_FIRST_SKIPPED; counter <= COUNTER_LAST_SKIPPED; counter++)
        skipped_count += counters_get(&counters, counter);
    g_assert(counters.packets == checked->frame_count &&
             counters.packets == counters.in_flows + skipped_count);
    g_assert(counters.in_flows == checked->packet_count && counters.flows == checked->flow_count);
    g_assert(g_hash_table_size(checked->open_slots) == 0);

    g_hash_table_unref(checked->open_slots);
    g_free(checked->values);
    feature_plan_free(checked->plan);
    meter_free(checked->meter);
    g_free(checked);
    return counters;
}

int checked_meter_read_capture(const void *bytes, size_t size, uint64_t *frame_count)
{
    int fd = memfd_create("capture", 0);
    if (fd < 0 || write(fd, bytes, size) != (ssize_t)size)
        g_error("cannot write the capture");
    g_autofree char *path = g_strdup_printf("/dev/fd/%d", fd);
    meter_options_t options = { flow_settings_get_defaults(), flow_window_make(FLOW_WINDOW_ALL) };
    options.settings.max_flows = 64;
    checked_meter_t *meter = checked_meter_new(options);

    capture_file_t *file = nullptr;
    frame_t frame;
    ntc_error_t err;
    int ret = capture_file_open(path, &file, &err);
    while (file && meter->frame_count < MAX_FRAMES && (ret = capture_file_read_frame(file, &frame, &err)) > 0)
        checked_meter_add_frame(meter, frame);
    g_assert(ret >= 0 || g_str_has_prefix(err.text, path));
    capture_file_close(file);
    close(fd);
    *frame_count = checked_meter_finish(meter).packets;
    return ret;
}
