#include "packet/capture_file.h"

#include <glib.h>
#include <inttypes.h>
#include <string.h>

#include "packet/pcap_reader.h"
#include "packet/pcapng.h"

struct capture_file {
    char *name;
    record_reader_t input;
    pcap_reader_t *pcap; /* Either pcap or pcapng reads `input`. */
    pcapng_t *pcapng;
    uint64_t frame_count;
};

static int open_reader(capture_file_t *file, ntc_error_t *err)
{
    const uint8_t *first_byte = record_reader_peek(&file->input, 1);
    int ret = !first_byte                        ? ntc_fail(err, NTC_EINPUT, "it is empty")
              : *first_byte == PCAPNG_FIRST_BYTE ? pcapng_open(&file->input, &file->pcapng, err)
                                                 : pcap_reader_open(&file->input, &file->pcap, err);
    if (ret != NTC_OK && file->input.error_code != NTC_OK)
        return ntc_fail(err, file->input.error_code, "%s", file->input.error.text);
    if (ret != NTC_OK)
        return ntc_fail(
            err, ret,
            "%s: not a capture file (%s); expected pcap or pcapng, as written by tcpdump and Wireshark",
            file->name, err->text);
    if (file->pcap && !frame_is_link_type_supported(pcap_reader_get_link_type(file->pcap))) {
        ret = frame_reject_link_type(pcap_reader_get_link_type(file->pcap), err);
        ntc_error_set(err, "%s: %s", file->name, err->text);
    }
    return ret;
}

int capture_file_open(const char *path, capture_file_t **out, ntc_error_t *err)
{
    capture_file_t *file = g_new0(capture_file_t, 1);
    file->name = g_strdup(strcmp(path, "-") == 0 ? "standard input" : path);
    int ret = stream_open(path, &file->input.stream, err);
    if (ret == NTC_OK)
        ret = open_reader(file, err);
    if (ret != NTC_OK) {
        capture_file_close(file);
        return ret;
    }
    *out = file;
    return NTC_OK;
}

void capture_file_close(capture_file_t *file)
{
    if (!file)
        return;
    pcapng_close(file->pcapng);
    pcap_reader_close(file->pcap);
    record_reader_clear(&file->input);
    stream_close(file->input.stream);
    g_free(file->name);
    g_free(file);
}

int capture_file_read_frame(capture_file_t *file, frame_t *frame, ntc_error_t *err)
{
    int ret = file->pcap ? pcap_reader_read_frame(file->pcap, frame, err)
                         : pcapng_read_frame(file->pcapng, frame, err);
    if (ret > 0) {
        file->frame_count++;
        return ret;
    }
    if (file->input.error_code != NTC_OK)
        ret = ntc_fail(err, file->input.error_code, "%s", file->input.error.text);
    else if (ret < 0)
        ntc_error_set(err, "%s: %s (%s)", file->name,
                      file->input.is_at_end ? "the capture is truncated" : "the capture is corrupt",
                      err->text);
    if (ret < 0)
        ntc_error_set(err, "%s; the %" PRIu64 " packets before the error were read", err->text,
                      file->frame_count);
    return ret;
}

const char *capture_file_get_name(const capture_file_t *file)
{
    return file->name;
}

uint64_t capture_file_get_position(const capture_file_t *file)
{
    return stream_get_position(file->input.stream);
}
