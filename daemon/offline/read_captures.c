#include "daemon/offline/read_captures.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "base/stop_signal.h"
#include "base/text.h"
#include "daemon/detection.h"
#include "daemon/offline/summary.h"
#include "pipeline/pipeline.h"
#include "store/catalog/captures.h"
#include "store/catalog/models.h"
#include "store/read/query.h"
#include "store/write/store.h"

static int check_for_abort(void *pipeline, ntc_error_t *err)
{
    return pipeline_check_error(pipeline, err);
}

typedef struct {
    model_t *model;
    int ret;
    ntc_error_t err;
} model_save_t;

/* Stores the model that classifies these rows, for `ntcctl explain`. */
static int save_model(db_t *db, void *arg, ntc_error_t *err)
{
    const model_save_t *save = arg;
    return db_insert_model(db, model_get_id(save->model), "ntcd -r", model_get_bytes(save->model), err);
}

static void on_model_saved(void *arg, int ret, const ntc_error_t *err)
{
    model_save_t *save = arg;
    save->ret = ret;
    save->err = *err;
}

static int load_history(db_t *db, void *arg, ntc_error_t *err)
{
    const capture_reader_t *reader = arg;
    return db_load_capture_history(db, reader->history, err) ?: db_add_version_1_captures(db, reader, err);
}

/* Stores the counters for `ntcctl doctor`, because rows do not record the packets that are in no flow. */
static int record_run(db_t *db, void *arg, ntc_error_t *err)
{
    const capture_reader_t *reader = arg;
    int ret = db_record_run(db, &reader->counters, err);
    return ret == NTC_OK ? db_store_capture_history(db, reader->history, err) : ret;
}

static void print_counters(const counters_t *counters)
{
    printf("\npackets: %" PRIu64 " read, %" PRIu64 " in_flows", counters->packets, counters->in_flows);
    for (int counter = COUNTER_FIRST_SKIPPED; counter <= COUNTER_LAST_SKIPPED; counter++)
        if (counters_get(counters, counter) > 0)
            printf(", %" PRIu64 " %s", counters_get(counters, counter), counter_get_info(counter)->name);
    putchar('\n');
}

static void print_note(uint64_t count, const char *description)
{
    if (count > 0)
        printf("note: %" PRIu64 " %s\n", count, description);
}

static int print_summary(const run_summary_t *summary, const counters_t *counters, const char *db_path,
                         ntc_error_t *err)
{
    run_summary_print(summary);
    print_counters(counters);
    print_note(counters->snapped, "packets were truncated by the snap length");
    print_note(counters->offloaded, "packets are oversized by offloading, which distorts their sizes");
    print_note(counters->one_way_tcp_flows, "TCP flows were seen in one direction only");
    print_note(counters->evicted_flows, "flows were evicted from a full table; raise flow.max_flows");
    g_autofree char *path = text_escape_unprintable(db_path);
    printf("stored in %s\n", path);
    return fflush(stdout) == 0 ? NTC_OK : ntc_fail_errno(err, "cannot print the summary");
}

int read_captures_run(const read_captures_options_t *options, ntc_error_t *err)
{
    g_autoptr(GHashTable) history = capture_history_new();
    capture_reader_t reader = { .paths = options->paths,
                                .path_count = options->path_count,
                                .progress_label = "reading",
                                .history = history,
                                .skips_known_packets = !options->force,
                                .check_abort = check_for_abort };
    pipeline_options_t pipeline_options = { .settings = options->flow,
                                            .model = options->model,
                                            .catalog = options->catalog };
    run_summary_t *summary = run_summary_new();
    pipeline_t *pipeline = nullptr;
    store_t *store = nullptr;
    exporter_t *exporter = nullptr;
    detection_t *detection = nullptr;
    model_save_t model_save = { .model = options->model };

    int ret = capture_reader_check_paths(&reader, err);
    if (ret == NTC_OK)
        ret = store_open(&(store_options_t){ .path = options->db_path, .limits = options->limits }, &store,
                         err);
    if (ret == NTC_OK)
        ret = exporter_open(options->export, options->db_path, false, &exporter, err);
    if (ret == NTC_OK)
        ret = store_run_command(store, load_history, &reader, err);
    if (ret == NTC_OK && options->detect_attacks)
        ret = detection_new(store, exporter, run_summary_move_to_attack, summary, &detection, err);
    if (ret == NTC_OK) {
        store_submit_command(store, save_model, on_model_saved, &model_save);
        sink_list_add(&pipeline_options.sinks, detection_get_labelling_sink(detection));
        sink_list_add(&pipeline_options.sinks, store_get_sink(store));
        sink_list_add(&pipeline_options.sinks, run_summary_get_sink(summary));
        sink_list_add(&pipeline_options.sinks, detection_get_observing_sink(detection));
        exporter_add_sinks(exporter, &pipeline_options.sinks);
        ret = pipeline_new(&pipeline_options, &pipeline, err);
    }
    if (ret == NTC_OK) {
        stop_signal_install();
        signal(SIGPIPE, SIG_IGN); /* A log line to a closed pipe must not discard the open flows. */
        reader.context = pipeline;
        ret = pipeline_read_captures(pipeline, &reader, err);
    }

    detection_flush(detection);
    pipeline_free(pipeline); /* While the writer commits the last rows. */
    ntc_error_t finish_err;
    if (reader.opened_count > 0) /* If this fails, so do the row writes, which store_close reports. */
        store_run_command(store, record_run, &reader, &finish_err);
    int finish_ret = store_close(store, &finish_err);
    if (finish_ret == NTC_OK && model_save.ret != NTC_OK)
        finish_ret = ntc_fail(&finish_err, model_save.ret, "%s", model_save.err.text);
    if (finish_ret == NTC_OK && reader.opened_count > 0)
        finish_ret = print_summary(summary, &reader.counters, options->db_path, &finish_err);
    detection_free(detection);
    run_summary_free(summary);
    ret = ntc_error_combine(ret, err, finish_ret, &finish_err);
    finish_ret = exporter_close(exporter, &finish_err);
    return ntc_error_combine(ret, err, finish_ret, &finish_err);
}
