#include "packet/pcap_reader.h"

#include <stdio_ext.h>
#include <string.h>

static constexpr uint32_t MAGIC_MICROSECONDS = 0xa1b2c3d4;
static constexpr uint32_t MAGIC_NANOSECONDS = 0xa1b23c4d;
static constexpr uint32_t MAX_CAPTURED_LENGTH = 262144; /* libpcap's limit. */

typedef struct {
    uint32_t seconds, ticks, captured_length, wire_length;
} pcap_record_header_t;

struct pcap_reader {
    record_reader_t *input;
    pcap_t *pcap;
    int link_type;
    uint32_t snap_length;
    uint32_t ns_per_tick; /* 0 if libpcap reads the records. */
};

/* The fopencookie read callback. */
static ssize_t read_input(void *cookie, char *destination, size_t size)
{
    record_reader_t *input = cookie;
    if (!record_reader_peek(input, 1))
        return 0;
    size = MIN(size, input->size);
    memcpy(destination, input->data, size);
    record_reader_consume(input, size);
    return (ssize_t)size;
}

/* Returns 0 unless the file has the current version and the host's byte order. */
static uint32_t get_ns_per_tick(const struct pcap_file_header *header)
{
    if (header->version_major != PCAP_VERSION_MAJOR || header->version_minor != PCAP_VERSION_MINOR)
        return 0;
    return header->magic == MAGIC_MICROSECONDS ? 1000 : header->magic == MAGIC_NANOSECONDS;
}

int pcap_reader_open(record_reader_t *input, pcap_reader_t **out, ntc_error_t *err)
{
    struct pcap_file_header header = {};
    if (record_reader_peek(input, sizeof(header)))
        memcpy(&header, input->data, sizeof(header));
    uint32_t ns_per_tick = get_ns_per_tick(&header);
    FILE *file = ns_per_tick ? fmemopen(&header, sizeof(header), "r")
                             : fopencookie(input, "r", (cookie_io_functions_t){ .read = read_input });
    if (!file)
        return ntc_fail_errno(err, "cannot create a stdio stream");
    __fsetlocking(file, FSETLOCKING_BYCALLER);

    char pcap_error[PCAP_ERRBUF_SIZE];
    pcap_t *pcap = pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, pcap_error);
    if (!pcap) {
        fclose(file);
        return ntc_fail(err, NTC_EINPUT, "%s", pcap_error);
    }
    pcap_reader_t *reader = g_new(pcap_reader_t, 1);
    *reader = (pcap_reader_t){ input, pcap, pcap_datalink(pcap), pcap_snapshot(pcap), ns_per_tick };
    if (ns_per_tick) {
        g_clear_pointer(&reader->pcap, pcap_close);
        record_reader_consume(input, sizeof(header));
    }
    *out = reader;
    return NTC_OK;
}

void pcap_reader_close(pcap_reader_t *reader)
{
    if (reader && reader->pcap)
        pcap_close(reader->pcap); /* Also closes its stdio stream. */
    g_free(reader);
}

int pcap_reader_get_link_type(const pcap_reader_t *reader)
{
    return reader->link_type;
}

static int read_frame_with_libpcap(pcap_reader_t *reader, frame_t *frame, ntc_error_t *err)
{
    struct pcap_pkthdr *header;
    const uint8_t *data;
    int ret = pcap_next_ex(reader->pcap, &header, &data);
    if (ret == PCAP_ERROR_BREAK)
        return 0;
    if (ret != 1)
        return ntc_fail(err, NTC_EINPUT, "%s", pcap_geterr(reader->pcap));
    *frame = frame_from_pcap(reader->link_type, header, data);
    return 1;
}

int pcap_reader_read_frame(pcap_reader_t *reader, frame_t *frame, ntc_error_t *err)
{
    if (G_UNLIKELY(reader->pcap))
        return read_frame_with_libpcap(reader, frame, err);
    pcap_record_header_t header;
    const uint8_t *record = record_reader_peek(reader->input, sizeof(header));
    if (!record)
        return reader->input->size == 0 ? 0 : ntc_fail(err, NTC_EINPUT, "truncated in a packet header");
    memcpy(&header, record, sizeof(header));
    if (header.captured_length > MAX_CAPTURED_LENGTH)
        return ntc_fail(err, NTC_EINPUT, "a packet's captured length of %u bytes exceeds the maximum of %u",
                        header.captured_length, MAX_CAPTURED_LENGTH);
    record = record_reader_peek(reader->input, sizeof(header) + header.captured_length);
    if (!record)
        return ntc_fail(err, NTC_EINPUT, "truncated in a packet of %u bytes", header.captured_length);
    record_reader_consume(reader->input, sizeof(header) + header.captured_length);
    *frame = (frame_t){ .data = record + sizeof(header),
                        .captured_length = MIN(header.captured_length, reader->snap_length),
                        .wire_length = header.wire_length,
                        .time_ns = header.seconds * NS_PER_S + (header.ticks * reader->ns_per_tick),
                        .link_type = reader->link_type };
    return 1;
}
