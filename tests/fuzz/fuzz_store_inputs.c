/* Fuzzes the packet summary codec and the Zeek and Suricata log readers with the same input. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz/fuzzer.h"
#include "label/monitor_log.h"
#include "store/db/packet_summary_codec.h"

static void read_as_packet_summaries(const uint8_t *data, size_t size)
{
    g_autoptr(GArray) first = g_array_new(false, false, sizeof(packet_summary_t));
    g_autoptr(GArray) second = g_array_new(false, false, sizeof(packet_summary_t));
    flow_t flow, decoded_flow;
    if (!summary_codec_decode(data, size, first, &flow) || flow.summary_count == 0)
        return;
    g_autofree uint8_t *bytes = g_malloc(summary_codec_get_max_size(flow.summary_count));
    if (!summary_codec_decode(bytes, summary_codec_encode(&flow, bytes), second, &decoded_flow) ||
        memcmp(first->data, second->data, flow.summary_count * sizeof(packet_summary_t)) != 0)
        abort();
}

static void read_as_log(const char *path)
{
    static application_map_t *map;
    line_reader_t *lines;
    ntc_error_t err;
    if ((!map && application_map_load(nullptr, &map, &err) != NTC_OK) ||
        line_reader_open(path, &lines, &err) != NTC_OK)
        return;
    monitor_log_t *log = monitor_log_new(lines, map);
    label_row_t row;
    for (int ret; log && (ret = monitor_log_next(log, &row, &err)) > 0;)
        if (ret == LABEL_FILE_ROW && (!*row.label || row.until_ns < row.since_ns))
            abort();
    monitor_log_free(log);
    line_reader_close(lines);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_as_packet_summaries(data, size);
    int fd = memfd_create("log", 0);
    if (write(fd, data, size) != (ssize_t)size)
        abort();
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    read_as_log(path);
    close(fd);
    return 0;
}
