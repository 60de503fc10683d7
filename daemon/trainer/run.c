#include "daemon/trainer/run.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "daemon/trainer/predict.h"
#include "daemon/trainer/sandbox.h"
#include "io/file.h"
#include "learn/evaluation/evaluator.h"
#include "model/report_text.h"

int train_from_samples(training_run_t *training, const samples_t *samples, ntc_error_t *err)
{
    int ret = learn_train_model(samples, &training->learn, training->pool, &training->model,
                                &training->timings, err);
    return ret == NTC_OK ? replay_buffer_attach(&training->model, samples, err) : ret;
}

int process_samples(training_run_t *training, const samples_t *samples, ntc_error_t *err)
{
    const trainer_options_t *options = training->options;
    if (options->evaluate)
        return evaluator_score_model(training->model, samples, &training->evaluation, err);
    int ret = options->fold_count ? evaluator_cross_validate(samples, &training->learn, training->pool,
                                                             options->fold_count, &training->evaluation, err)
                                  : NTC_OK;
    return ret == NTC_OK && options->output ? train_from_samples(training, samples, err) : ret;
}

static int load_evaluated_model(training_run_t *training, ntc_error_t *err)
{
    const char *path = training->options->model;
    int ret = path ? model_load(path, &training->model, err) : model_load_bundled(&training->model, err);
    if (ret == NTC_OK)
        training->learn.window = model_get_window(training->model).payload_packets;
    return ret;
}

/** Checks before training that options->output is writable and is not one of the inputs. */
static int check_output(const trainer_options_t *options, ntc_error_t *err)
{
    struct stat output_stat;
    if (stat(options->output, &output_stat) != 0) {
        g_autofree char *directory = g_path_get_dirname(options->output);
        return access(directory, W_OK) == 0 ? NTC_OK
                                            : ntc_fail_errno(err, "%s: cannot write", options->output);
    }
    if (S_ISDIR(output_stat.st_mode))
        return ntc_fail(err, -EISDIR, "%s: is a directory; -o requires a file name", options->output);
    const char *inputs[] = { options->labels, options->table, options->db, options->test };
    for (size_t i = 0; i < G_N_ELEMENTS(inputs); i++)
        if (inputs[i] && file_is_same(inputs[i], options->output))
            return ntc_fail(err, NTC_EUSAGE, "%s: the model would overwrite its own input", options->output);
    return NTC_OK;
}

/** Adds the timings to `report`. They are not stored in the model, because they differ between runs. */
static void add_timings(json_t *report, const learn_timings_t *timings, double total_seconds)
{
    json_t *seconds = json_pack("{sf}", "total", total_seconds), *tasks = json_object();
    for (learn_stage_t stage = 0; stage < LEARN_STAGE_COUNT; stage++) {
        json_object_set_new(seconds, learn_get_stage_name(stage), json_real(timings->seconds[stage]));
        json_object_set_new(tasks, learn_get_stage_name(stage),
                            json_integer((json_int_t)timings->task_counts[stage]));
    }
    json_object_set_new(report, "seconds", seconds);
    json_object_set_new(report, "tasks", tasks);
    json_object_set_new(report, "dataset_bytes", json_integer((json_int_t)timings->dataset_bytes));
}

static void print_report(const training_run_t *training, double seconds)
{
    const model_t *model = training->model;
    json_auto_t *report = training->evaluation ? json_incref(training->evaluation)
                                               : json_loads(model_get_report(model), 0, nullptr);
    if (training->options->json) {
        if (model)
            json_object_set_new(report, "model_id", json_string(model_get_id(model)));
        if (!training->evaluation)
            add_timings(report, &training->timings, seconds);
        json_dumpf(report, stdout, JSON_REAL_PRECISION(10));
        putchar('\n');
    } else if (training->evaluation) {
        report_write_evaluation_text(stdout, report);
        if (training->options->output)
            printf("\nModel %s was then trained on all folds\n", model_get_id(model));
    } else {
        report_write_text(stdout, report);
        printf("\nModel %s: %zu trees, %zu bytes, trained in %.1f s\n", model_get_id(model),
               model_get_tree_count(model), g_bytes_get_size(model_get_bytes(model)), seconds);
    }
}

static int train_model(const trainer_options_t *options, const worker_pool_t *pool,
                       progress_reporter_t *reporter, ntc_error_t *err)
{
    int64_t start_ns = clock_get_monotonic_ns();
    training_run_t training = { options, pool, reporter, options->learn };
    training.learn.thread_count = options->workers;
    training.learn.progress = progress_reporter_update;
    training.learn.progress_context = reporter;

    int ret = options->output ? check_output(options, err) : NTC_OK;
    if (ret == NTC_OK && options->evaluate)
        ret = load_evaluated_model(&training, err);
    if (ret == NTC_OK)
        ret = (options->labels  ? train_from_labels
               : options->table ? train_from_table
                                : train_from_store)(&training, err);
    progress_reporter_clear(reporter);
    if (ret == NTC_OK && options->output)
        ret = model_save(training.model, options->output, err);
    if (ret == NTC_OK && options->job_fd < 0)
        print_report(&training, clock_ns_to_seconds(clock_get_monotonic_ns() - start_ns));
    json_decref(training.evaluation);
    model_unref(training.model);
    return ret;
}

int run_trainer(const char *program, const trainer_options_t *options, const worker_pool_t *pool,
                ntc_error_t *err)
{
    progress_reporter_t reporter = { .job_fd = options->job_fd };
    int ret = NTC_OK;
    if (options->help)
        trainer_options_write_help(program);
    else if (options->version)
        printf("%s " NTC_VERSION "\n", program);
    else if (!options->output && !options->evaluate && !options->fold_count)
        ret = predict_table(options, err);
    else if (options->job_fd < 0 || (ret = sandbox_restrict_job(err)) == NTC_OK)
        ret = train_model(options, pool, &reporter, err);

    if (ret == NTC_OK && (fflush(stdout) != 0 || ferror(stdout)))
        ret = ntc_fail_errno(err, "cannot write to standard output");
    if (ret != NTC_OK)
        progress_reporter_send_error(&reporter, err->text);
    return ret;
}
