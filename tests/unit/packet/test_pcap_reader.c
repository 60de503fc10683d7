#include <glib.h>
#include <string.h>
#include <unistd.h>

#include "base/rng.h"
#include "packet/capture_file.h"
#include "support/check.h"

enum {
    FRAME_COUNT = 400,
    MAX_FRAME_SIZE = 262144
};

/* Writes several megabytes, so that records span the stream's blocks. Returns the path. */
static char *write_random_capture(const char *directory, int snap_length, unsigned precision)
{
    char *path = g_build_filename(directory, "random.pcap", nullptr);
    pcap_t *pcap = pcap_open_dead_with_tstamp_precision(DLT_RAW, snap_length, precision);
    pcap_dumper_t *dumper = pcap_dump_open(pcap, path);
    assert_non_null(dumper);
    rng_t rng = { 1 };
    g_autofree uint8_t *data = g_malloc(2 * MAX_FRAME_SIZE);
    for (size_t i = 0; i < 2 * MAX_FRAME_SIZE; i++)
        data[i] = rng_next(&rng);
    for (int i = 0; i < FRAME_COUNT; i++) {
        uint32_t length = i % 100 == 50 ? MAX_FRAME_SIZE : rng_next_below(&rng, i % 2 ? 30000 : 20);
        struct pcap_pkthdr header = { { (uint32_t)rng_next(&rng), rng_next_below(&rng, 1000000) },
                                      length,
                                      length + i };
        pcap_dump((uint8_t *)dumper, &header, data + rng_next_below(&rng, MAX_FRAME_SIZE));
    }
    pcap_dump_close(dumper);
    pcap_close(pcap);
    return path;
}

static void assert_frames_equal_libpcap(const char *path)
{
    char pcap_error[PCAP_ERRBUF_SIZE];
    pcap_t *pcap = pcap_open_offline_with_tstamp_precision(path, PCAP_TSTAMP_PRECISION_NANO, pcap_error);
    ntc_error_t err;
    capture_file_t *file;
    assert_int_equal(capture_file_open(path, &file, &err), NTC_OK);
    frame_t frame;
    for (int i = 0; i < FRAME_COUNT; i++) {
        struct pcap_pkthdr *header;
        const uint8_t *data;
        assert_int_equal(pcap_next_ex(pcap, &header, &data), 1);
        assert_int_equal(capture_file_read_frame(file, &frame, &err), 1);
        frame_t expected = frame_from_pcap(DLT_RAW, header, data);
        assert_int_equal(frame.link_type, expected.link_type);
        assert_int_equal(frame.time_ns, expected.time_ns);
        assert_int_equal(frame.wire_length, expected.wire_length);
        assert_int_equal(frame.captured_length, expected.captured_length);
        assert_memory_equal(frame.data, expected.data, expected.captured_length);
    }
    assert_int_equal(capture_file_read_frame(file, &frame, &err), 0);
    capture_file_close(file);
    pcap_close(pcap);
}

static void test_frames_equal_those_of_libpcap(void **state)
{
    static const int snap_lengths[] = { 0, 1500, MAX_FRAME_SIZE };
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(snap_lengths); i++) {
        g_autofree char *path = write_random_capture(
            *state, snap_lengths[i / 2], i % 2 ? PCAP_TSTAMP_PRECISION_NANO : PCAP_TSTAMP_PRECISION_MICRO);
        assert_frames_equal_libpcap(path);
    }
}

/* Returns the number of frames, and sets *ret to the result that ended the file. */
static int count_frames(capture_file_t *file, int *ret, ntc_error_t *err)
{
    int count = 0;
    for (frame_t frame; (*ret = capture_file_read_frame(file, &frame, err)) > 0;)
        count++;
    capture_file_close(file);
    return count;
}

static void test_file_may_shrink_or_grow_while_it_is_read(void **state)
{
    g_autofree char *path = write_random_capture(*state, MAX_FRAME_SIZE, PCAP_TSTAMP_PRECISION_MICRO);
    ntc_error_t err;
    capture_file_t *file;
    int ret;
    assert_int_equal(capture_file_open(path, &file, &err), NTC_OK);
    assert_int_equal(truncate(path, 1000000), 0);
    assert_in_range(count_frames(file, &ret, &err), 1, FRAME_COUNT - 1);
    assert_int_equal(ret, NTC_EINPUT);
    assert_non_null(strstr(err.text, "the capture is truncated"));

    assert_int_equal(capture_file_open(path, &file, &err), NTC_OK);
    g_free(write_random_capture(*state, MAX_FRAME_SIZE, PCAP_TSTAMP_PRECISION_MICRO));
    assert_int_equal(count_frames(file, &ret, &err), FRAME_COUNT);
    assert_int_equal(ret, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        temp_directory_test(test_frames_equal_those_of_libpcap),
        temp_directory_test(test_file_may_shrink_or_grow_while_it_is_read),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
