/* Training on the captures listed in a label file, or on a directory of captures. */
#include <inttypes.h>

#include "base/log.h"
#include "daemon/trainer/run.h"
#include "flow/capture_reader.h"
#include "label/background.h"
#include "learn/data/flow_samples.h"

typedef struct {
    training_run_t *training;
    flow_samples_t *samples;
    const char *path;
    bool is_test_set;
    label_set_t *labels;
    background_filter_t *background;
    const char *capture_path;
    int code; /* The first error from adding a flow, or NTC_OK. */
    ntc_error_t err;
} capture_sample_loader_t;

static void add_error_location(const capture_sample_loader_t *loader, const label_row_t *row,
                               ntc_error_t *err)
{
    if (row->line)
        ntc_error_set(err, "%s, line %" PRIu64 ": %s", loader->path, row->line, err->text);
}

static void on_flow_ended(void *context, const flow_event_t *event)
{
    capture_sample_loader_t *loader = context;
    if (background_filter_drop_flow(loader->background, event->flow))
        return;
    const label_row_t *row = label_set_match(loader->labels, loader->capture_path, event->flow);
    if (!row || loader->code != NTC_OK)
        return;
    sample_t sample = { row->label, row->application, row->group, .is_test = loader->is_test_set };
    loader->code = flow_samples_add(loader->samples, event->flow, &sample, &loader->err);
    if (loader->code != NTC_OK)
        add_error_location(loader, row, &loader->err);
}

/** Reads each capture with its own flow table, because the label file defines no time order among them. */
static int read_capture(capture_sample_loader_t *loader, const char *capture_path, ntc_error_t *err)
{
    loader->capture_path = capture_path;
    capture_reader_t reader = { .paths = &capture_path, .path_count = 1 };
    meter_options_t meter_options = { flow_settings_get_defaults(),
                                      flow_window_make(loader->training->learn.window),
                                      .on_flow_event = on_flow_ended, .context = loader };
    int ret = capture_reader_run(&reader, &meter_options, err);
    if (loader->code != NTC_OK)
        return ntc_fail(err, loader->code, "%s", loader->err.text);
    if (ret == NTC_OK || !reader.corrupt_count)
        return ret;
    progress_reporter_clear(loader->training->reporter);
    log_warning("%s", err->text);
    return NTC_OK;
}

static int list_captures(const capture_sample_loader_t *loader, GPtrArray *captures, ntc_error_t *err)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < label_set_get_count(loader->labels); i++) {
        const label_row_t *row = label_set_get_row(loader->labels, i);
        if (!row->capture)
            return ntc_fail(err, NTC_EINPUT,
                            "%s, line %" PRIu64
                            ": no capture is specified; training needs a column 'capture' with the "
                            "file that contains each flow",
                            loader->path, row->line);
        if (!g_hash_table_add(seen, (char *)row->capture))
            continue;
        int ret =
            capture_reader_check_paths(&(capture_reader_t){ .paths = &row->capture, .path_count = 1 }, err);
        if (ret != NTC_OK) {
            add_error_location(loader, row, err);
            return ret;
        }
        g_ptr_array_add(captures, (char *)row->capture);
    }
    return NTC_OK;
}

static int load_samples(training_run_t *training, flow_samples_t *samples, const char *path, bool is_test_set,
                        ntc_error_t *err)
{
    capture_sample_loader_t loader = { training, samples, path, is_test_set };
    g_autoptr(GPtrArray) captures = g_ptr_array_new();
    int ret = label_set_load(path, &loader.labels, err);
    if (ret == NTC_OK)
        ret = list_captures(&loader, captures, err);
    loader.background = background_filter_new(training->options->keep_background ? nullptr : loader.labels);
    for (unsigned pass = 0; pass < BACKGROUND_PASS_COUNT; pass++) {
        for (guint i = 0; i < captures->len && ret == NTC_OK; i++) {
            if (!background_filter_begin_capture(loader.background, captures->pdata[i], pass))
                continue;
            progress_reporter_update(training->reporter, "reading captures", i, captures->len);
            ret = read_capture(&loader, captures->pdata[i], err);
        }
    }
    progress_reporter_clear(training->reporter);
    bool has_matches = false;
    if (ret == NTC_OK) {
        background_filter_log_counts(loader.background);
        has_matches = label_set_warn_unmatched(loader.labels) < label_set_get_count(loader.labels);
        ret = label_set_check_readings(loader.labels, err);
    }
    if (ret == NTC_OK && !has_matches)
        ret =
            ntc_fail(err, NTC_EINPUT,
                     "%s: no row matches a flow in its capture; check the addresses, ports and times", path);
    background_filter_free(loader.background);
    label_set_free(loader.labels);
    return ret;
}

int train_from_labels(training_run_t *training, ntc_error_t *err)
{
    const trainer_options_t *options = training->options;
    flow_samples_t samples;
    int ret = flow_samples_init(&samples, err);
    if (ret == NTC_OK)
        ret = load_samples(training, &samples, options->labels, false, err);
    if (ret == NTC_OK && options->test)
        ret = load_samples(training, &samples, options->test, true, err);
    if (ret == NTC_OK)
        ret = process_samples(training, samples.samples, err);
    flow_samples_clear(&samples);
    return ret;
}
