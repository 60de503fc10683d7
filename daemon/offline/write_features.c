#include "daemon/offline/write_features.h"

#include <sys/stat.h>

#include "base/parse.h"
#include "base/stop_signal.h"
#include "daemon/offline/feature_worker.h"
#include "feature/moore/host_pair_history.h"
#include "flow/capture_reader.h"
#include "flow/flow.h"
#include "io/file.h"
#include "io/output_file.h"
#include "label/background.h"
#include "label/capture_directory.h"

enum {
    DEFAULT_MAX_PACKET_COLUMNS = 32
};

typedef struct {
    const write_features_options_t *options;
    GPtrArray *paths;        /* The captures, with directories expanded. */
    GPtrArray *source_paths; /* The resolved path of each capture. */
    size_t first_source;     /* Index of the first capture that the current reader reads. */
    size_t opened_count;
    bool is_separate;
    flow_window_t window;
    label_set_t *labels;
    background_filter_t *background;
    host_pair_history_t *history;
    output_file_t file;
    table_writer_t *writer;
    feature_worker_t *worker;
} feature_job_t;

static int parse_window(const char *text, flow_window_t *window, ntc_error_t *err)
{
    uint32_t packet_count = FLOW_WINDOW_DEFAULT;
    if (text && flow_window_parse(text, &packet_count, err) != NTC_OK)
        return ntc_fail(err, NTC_EUSAGE, "--window: %s", err->text);
    *window = flow_window_make(packet_count);
    return NTC_OK;
}

static int parse_packet_count(const char *text, flow_window_t window, uint32_t *packet_count,
                              ntc_error_t *err)
{
    int64_t window_count = window.payload_packets ?: UINT32_MAX,
            count = MIN(window_count, DEFAULT_MAX_PACKET_COLUMNS);
    if (text && parse_integer(text, 0, TABLE_WRITER_MAX_PACKETS, &count, err) != NTC_OK)
        return ntc_fail(err, NTC_EUSAGE, "--packets: %s", err->text);
    if (count > window_count)
        return ntc_fail(err, NTC_EUSAGE,
                        "--packets %s exceeds the window of %u payload packets; raise --window", text,
                        window.payload_packets);
    *packet_count = count;
    return NTC_OK;
}

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && g_ascii_strcasecmp(dot, extension) == 0;
}

/* Rejects any other extension, so that `--features *.pcap` cannot overwrite a capture. */
static int select_format(const char *path, table_writer_format_t *format, ntc_error_t *err)
{
    struct stat status;
    bool is_stream = strcmp(path, "-") == 0 || (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
    *format = has_extension(path, ".arff") ? TABLE_WRITER_ARFF : TABLE_WRITER_CSV;
    if (*format == TABLE_WRITER_ARFF || has_extension(path, ".csv") || is_stream)
        return NTC_OK;
    return ntc_fail(err, NTC_EUSAGE,
                    "--features %s: the name must end in .csv or .arff, or be - for CSV on standard output",
                    path);
}

static int check_output_is_not_input(const write_features_options_t *options, ntc_error_t *err)
{
    bool overwrites = options->labels_path && file_is_same(options->output_path, options->labels_path);
    for (size_t i = 0; i < options->path_count && !overwrites; i++)
        overwrites = file_is_same(options->output_path, options->paths[i]);
    if (overwrites)
        return ntc_fail(err, NTC_EUSAGE, "--features %s: that file is also an input; choose another name",
                        options->output_path);
    return NTC_OK;
}

static int list_captures(feature_job_t *job, ntc_error_t *err)
{
    int ret = NTC_OK;
    for (size_t i = 0; i < job->options->path_count && ret == NTC_OK; i++) {
        if (g_file_test(job->options->paths[i], G_FILE_TEST_IS_DIR))
            ret = capture_directory_list(job->options->paths[i], job->paths, err);
        else
            g_ptr_array_add(job->paths, g_strdup(job->options->paths[i]));
    }
    capture_reader_t reader = { .paths = (const char *const *)job->paths->pdata,
                                .path_count = job->paths->len };
    for (size_t i = 0; i < job->paths->len; i++)
        g_ptr_array_add(job->source_paths, capture_reader_get_source_name(job->paths->pdata[i]));
    return ret == NTC_OK ? capture_reader_check_paths(&reader, err) : ret;
}

/** Returns whether the only input is a directory that has captures in subdirectories. */
static bool has_class_directories(const feature_job_t *job)
{
    size_t prefix_length = strlen(job->options->paths[0]);
    for (size_t i = 0; job->options->path_count == 1 && i < job->paths->len; i++) {
        const char *relative_path = (const char *)job->paths->pdata[i] + prefix_length;
        if (strchr(relative_path + strspn(relative_path, "/"), '/'))
            return true;
    }
    return false;
}

static int load_labels(feature_job_t *job, ntc_error_t *err)
{
    const write_features_options_t *options = job->options;
    const char *path = options->labels_path ?: has_class_directories(job) ? options->paths[0] : nullptr;
    int ret = path ? label_set_load(path, &job->labels, err) : NTC_OK;
    job->is_separate = options->separate;
    for (size_t i = 0; job->labels && i < label_set_get_count(job->labels); i++)
        job->is_separate |= label_set_get_row(job->labels, i)->capture != nullptr;
    job->background = background_filter_new(options->keep_background ? nullptr : job->labels);
    return ret;
}

static void clear_job(feature_job_t *job)
{
    feature_worker_free(job->worker);
    table_writer_free(job->writer);
    output_file_discard(&job->file);
    g_ptr_array_unref(job->source_paths);
    g_ptr_array_unref(job->paths);
    background_filter_free(job->background);
    label_set_free(job->labels);
}

static void on_opened(void *context, const flow_event_t *event)
{
    feature_job_t *job = context;
    host_pair_history_add_flow(job->history, event);
}

static void on_ended(void *context, const flow_event_t *event)
{
    feature_job_t *job = context;
    const char *source = job->source_paths->pdata[job->first_source + event->source_index];
    double since_last_connection = host_pair_history_get_interval(job->history, event);
    if (background_filter_drop_flow(job->background, event->flow))
        return;
    table_writer_row_t row = { *event->flow, source,
                               job->labels ? label_set_match(job->labels, source, event->flow) : nullptr,
                               since_last_connection };
    feature_worker_add_row(job->worker, &row);
}

static int check_output(void *context, ntc_error_t *err)
{
    const feature_job_t *job = context;
    errno = feature_worker_get_errno(job->worker);
    return errno ? ntc_fail_errno(err, "%s: cannot write", job->file.path) : NTC_OK;
}

/** Reads `count` captures from job->first_source as one packet sequence. */
static int read_sequence(feature_job_t *job, size_t count, ntc_error_t *err)
{
    capture_reader_t reader = { .paths = (const char *const *)job->paths->pdata + job->first_source,
                                .path_count = count,
                                .progress_label = "Exporting",
                                .check_abort = check_output,
                                .context = job };
    meter_options_t meter_options = { .settings = job->options->flow,
                                      .window = job->window,
                                      .on_flow_opened = on_opened,
                                      .on_flow_event = on_ended,
                                      .context = job };
    job->history = host_pair_history_new();
    int ret = capture_reader_run(&reader, &meter_options, err);
    g_clear_pointer(&job->history, host_pair_history_free);
    job->opened_count += reader.opened_count;
    return ret;
}

/** Continues after a corrupt capture, and returns the last error. */
static int read_captures(feature_job_t *job, ntc_error_t *err)
{
    if (!job->is_separate)
        return read_sequence(job, job->paths->len, err);
    int ret = NTC_OK;
    for (unsigned pass = 0; pass < BACKGROUND_PASS_COUNT; pass++) {
        for (size_t i = 0; i < job->paths->len && !feature_worker_get_errno(job->worker); i++) {
            if (!background_filter_begin_capture(job->background, job->source_paths->pdata[i], pass))
                continue;
            ntc_error_t file_error;
            job->first_source = i;
            int code = read_sequence(job, 1, &file_error);
            ret = ntc_error_combine(ret, err, code, &file_error);
            if (ret != NTC_OK && stop_signal_is_received())
                return ret;
        }
    }
    return ret;
}

static int write_flows(feature_job_t *job, ntc_error_t *err)
{
    stop_signal_install();
    int read_ret = read_captures(job, err);
    if (job->opened_count == 0)
        return read_ret;

    feature_worker_flush(job->worker);
    if (read_ret != NTC_OK && job->file.replaces_file)
        return ntc_fail(err, read_ret, "%s; the existing %s was not replaced", err->text,
                        job->options->output_path);
    int ret = check_output(job, err);
    if (ret == NTC_OK && job->labels) {
        background_filter_log_counts(job->background);
        label_set_warn_unmatched(job->labels);
        ret = label_set_check_readings(job->labels, err);
    }
    if (ret == NTC_OK)
        ret = output_file_commit(&job->file, err);
    return ret == NTC_OK ? read_ret : ret;
}

int write_features_run(const write_features_options_t *options, ntc_error_t *err)
{
    feature_job_t job = { options, g_ptr_array_new_with_free_func(g_free),
                          g_ptr_array_new_with_free_func(g_free) };
    table_writer_format_t format;
    uint32_t packet_count = 0;
    int ret = parse_window(options->window, &job.window, err);
    if (ret == NTC_OK)
        ret = parse_packet_count(options->packet_count, job.window, &packet_count, err);
    if (ret == NTC_OK)
        ret = select_format(options->output_path, &format, err);
    if (ret == NTC_OK)
        ret = check_output_is_not_input(options, err);
    if (ret == NTC_OK)
        ret = list_captures(&job, err);
    if (ret == NTC_OK)
        ret = load_labels(&job, err);
    if (ret == NTC_OK)
        ret = output_file_open(&job.file, options->output_path, 0, err);
    if (ret == NTC_OK) {
        job.writer = table_writer_new(job.file.stream, format, job.window, packet_count, job.labels);
        ret = feature_worker_new(job.writer, &job.worker, err);
    }
    if (ret == NTC_OK)
        ret = write_flows(&job, err);
    clear_job(&job);
    return ret;
}
