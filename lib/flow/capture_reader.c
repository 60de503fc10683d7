#include "flow/capture_reader.h"

#include <glib.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory_limit.h"
#include "base/prefetch.h"
#include "base/progress.h"
#include "base/stop_signal.h"
#include "base/worker_queue.h"
#include "io/input_registry.h"
#include "packet/capture_file.h"
#include "packet/ethertype.h"

enum {
    CHUNK_PACKETS = 512,
    CHUNK_COUNT = 48,
    PREFETCH_DISTANCE = 8, /* A reused chunk is in the metering core's cache. */
};

/* A batch of packets from one file, passed from the reading thread to the metering thread. */
typedef struct {
    uint32_t source_index;
    size_t skipped_count, count; /* The first skipped_count packets have been read before. */
    capture_history_entry_t *history_entry;
    uint64_t end_frame_count; /* Frames of the file up to the end of this chunk. */
    preprocessed_packet_t packets[CHUNK_PACKETS];
} packet_chunk_t;

typedef struct {
    capture_reader_t *reader;
    meter_t *meter;
    worker_queue_t *queue;
    ntc_error_t abort_error; /* Set by the metering thread before the queue records the error. */
    bool is_aborted;

    progress_t bar;
    uint64_t bytes_read, bytes_total;
    preprocessor_t preprocessor;
} capture_read_state_t;

char *capture_reader_get_source_name(const char *path)
{
    if (strcmp(path, "-") == 0)
        return g_strdup("stdin");
    char *resolved_path = realpath(path, nullptr);
    return resolved_path ? resolved_path : g_strdup(path);
}

int capture_reader_check_paths(const capture_reader_t *reader, ntc_error_t *err)
{
    for (size_t i = 0; i < reader->path_count; i++) {
        const char *path = reader->paths[i];
        bool is_stdin = strcmp(path, "-") == 0;
        /* Registered now, because an output may be opened before this file is. */
        if (is_stdin) {
            input_registry_add_fd(STDIN_FILENO);
            continue;
        }
        input_registry_add_path(path);
        if (g_file_test(path, G_FILE_TEST_IS_DIR))
            return ntc_fail(err, NTC_EINPUT,
                            "%s: is a directory; specify the capture files, such as %s/*.pcap", path, path);
        if (access(path, R_OK) == 0)
            continue;
        stream_t *stream = nullptr; /* Opened only to obtain the error message. */
        int ret = stream_open(path, &stream, err);
        stream_close(stream);
        if (ret != NTC_OK)
            return ret;
    }
    return NTC_OK;
}

static int process_chunk(void *context, void *buffer)
{
    capture_read_state_t *state = context;
    const packet_chunk_t *chunk = buffer;
    for (size_t i = 0; i < (state->is_aborted ? chunk->count : chunk->skipped_count); i++)
        preprocessed_packet_release(&chunk->packets[i]);
    if (state->is_aborted)
        return NTC_OK;
    meter_add_packets(state->meter, chunk->source_index, chunk->packets + chunk->skipped_count,
                      chunk->count - chunk->skipped_count);
    if (chunk->history_entry && chunk->end_frame_count > chunk->history_entry->packet_count) {
        chunk->history_entry->packet_count = chunk->end_frame_count;
        chunk->history_entry->has_changed = true;
    }
    int ret = state->reader->check_abort
                  ? state->reader->check_abort(state->reader->context, &state->abort_error)
                  : NTC_OK;
    if (ret == NTC_OK)
        ret = memory_limit_check(0, "further flows; reading stopped", &state->abort_error);
    state->is_aborted = ret != NTC_OK;
    return ret;
}

static void log_known_packets(const capture_file_t *file, uint64_t known_count, uint64_t frame_count)
{
    if (known_count >= frame_count && frame_count > 0)
        log_warning("%s: skipped, because this capture is already stored; --force stores it again",
                    capture_file_get_name(file));
    else if (known_count > 0)
        log_warning("%s: skipped the first %" PRIu64
                    " packets, which are already stored; --force stores them again",
                    capture_file_get_name(file), known_count);
}

static int read_frames(capture_read_state_t *state, uint32_t source_index, capture_file_t *file,
                       ntc_error_t *err)
{
    int ret = 1, supported_link_type = -1, unsupported_link_type = -1;
    uint64_t frame_count = 0, known_count = 0;
    GHashTable *history = state->reader->history;
    capture_history_entry_t *history_entry = nullptr;
    capture_match_t match = {};
    while (ret > 0 && worker_queue_get_error(state->queue) == NTC_OK) {
        packet_chunk_t *chunk = worker_queue_get_buffer(state->queue);
        chunk->source_index = source_index;
        frame_t frame;
        for (chunk->count = 0;
             chunk->count < CHUNK_PACKETS && (ret = capture_file_read_frame(file, &frame, err)) > 0;) {
            if (frame_count++ == 0)
                preprocessor_begin_source(&state->preprocessor, frame.time_ns);
            if (history && !history_entry) /* The fingerprint covers the first chunk. */
                capture_history_match_frame(history, &frame, &match);
            if (frame.link_type !=
                supported_link_type) /* Only pcapng files can have an unsupported link type here. */
                *(frame_is_link_type_supported(frame.link_type) ? &supported_link_type
                                                                : &unsupported_link_type) = frame.link_type;
            const preprocessed_packet_t *later =
                &chunk->packets[MIN(chunk->count + PREFETCH_DISTANCE, CHUNK_PACKETS - 1)];
            prefetch_for_write(later, PREPROCESSED_HEADER_SIZE);
            prefetch_for_write(later->payload, sizeof(later->payload));
            preprocessor_process_frame(&state->preprocessor, &frame, &chunk->packets[chunk->count++]);
        }
        if (history && !history_entry && frame_count > 0)
            history_entry = capture_history_add(history, match.fingerprint);
        known_count = state->reader->skips_known_packets ? match.known_packet_count : 0;
        chunk->skipped_count =
            CLAMP(known_count, frame_count - chunk->count, frame_count) - (frame_count - chunk->count);
        chunk->history_entry = history_entry;
        chunk->end_frame_count = frame_count;
        worker_queue_submit(state->queue);
        if (state->reader->progress_label)
            progress_show(&state->bar, state->reader->progress_label,
                          state->bytes_read + capture_file_get_position(file), state->bytes_total);
    }
    if (history)
        worker_queue_drain(state->queue); /* The next file may be the same capture. */
    log_known_packets(file, known_count, frame_count);
    if (ret == NTC_OK && unsupported_link_type >= 0) {
        ret = frame_reject_link_type(unsupported_link_type, err);
        ntc_error_set(err, "%s: some packets were skipped: %s", capture_file_get_name(file), err->text);
    }
    return MIN(ret, NTC_OK);
}

static int read_file(capture_read_state_t *state, uint32_t index, ntc_error_t *err)
{
    capture_file_t *file;
    int ret = capture_file_open(state->reader->paths[index], &file, err);
    if (ret != NTC_OK)
        return ret;
    ret = read_frames(state, index, file, err);
    state->reader->opened_count++;
    state->reader->corrupt_count += ret != NTC_OK;
    state->bytes_read += capture_file_get_position(file);
    capture_file_close(file);
    return ret;
}

static uint64_t sum_file_sizes(const capture_reader_t *reader)
{
    uint64_t total = 0;
    struct stat info;
    for (size_t i = 0; i < reader->path_count; i++)
        if (strcmp(reader->paths[i], "-") != 0 && stat(reader->paths[i], &info) == 0 && S_ISREG(info.st_mode))
            total += info.st_size;
    return total;
}

int capture_reader_feed_meter(capture_reader_t *reader, meter_t *meter, ntc_error_t *err)
{
    g_autofree capture_read_state_t *state = g_new(capture_read_state_t, 1);
    *state = (capture_read_state_t){ reader, meter,
                                     .bytes_total = reader->progress_label ? sum_file_sizes(reader) : 0,
                                     .preprocessor = *meter_get_preprocessor(meter) };
    worker_queue_options_t queue_options = { "ntcd-meter", CHUNK_COUNT, sizeof(packet_chunk_t), process_chunk,
                                             .context = state };
    int ret = worker_queue_new(&queue_options, &state->queue, err);
    if (ret != NTC_OK)
        return ret;

    for (uint32_t i = 0; i < reader->path_count && worker_queue_get_error(state->queue) == NTC_OK; i++) {
        ntc_error_t file_error;
        int code = read_file(state, i, &file_error);
        if (stop_signal_is_received())
            break;
        if (code != NTC_OK)
            progress_clear(&state->bar);
        ret = ntc_error_combine(ret, err, code, &file_error);
    }
    worker_queue_drain(state->queue);
    int abort_code = worker_queue_get_error(state->queue);
    worker_queue_free(state->queue);
    if (abort_code == NTC_OK && stop_signal_is_received())
        abort_code =
            ntc_fail(&state->abort_error, NTC_EFAILED, "interrupted by a signal; reading stopped early");

    meter_end_all_flows(meter, abort_code ? FLOW_END_SHUTDOWN : FLOW_END_EOF);
    reader->counters = *meter_get_counters(meter);
    progress_clear(&state->bar);
    const counters_t *counters = &reader->counters;
    char description[ETHERTYPE_TEXT_SIZE];
    if (counters->non_ip > counters->packets / 2)
        log_warning("%" PRIu64 " of %" PRIu64 " packets carry no IP packet that can be decoded (%s)",
                    counters->non_ip, counters->packets,
                    ethertype_describe(counters->non_ip_ethertype, description));
    return ntc_error_combine(ret, err, abort_code, &state->abort_error);
}

int capture_reader_run(capture_reader_t *reader, const meter_options_t *options, ntc_error_t *err)
{
    meter_t *meter;
    int ret = meter_new(options, &meter, err);
    if (ret != NTC_OK)
        return ret;
    ret = capture_reader_feed_meter(reader, meter, err);
    meter_free(meter);
    return ret;
}
