/* The `train`, `train status` and `train cancel` commands. */
#include <unistd.h>

#include "base/log.h"
#include "base/progress.h"
#include "ctl/command.h"
#include "ctl/commands/model_report.h"
#include "store/catalog/models.h"

typedef Ntc__Control__Job control_job_t;

static bool job_has_state(const control_job_t *job, job_state_t state)
{
    return strcmp(job->state, job_state_get_name(state)) == 0;
}

static int request_job_status(command_context_t *context, int64_t id)
{
    Ntc__Control__JobChoice choice = NTC__CONTROL__JOB_CHOICE__INIT;
    choice.id = id;
    return context_send_request(context, REQUEST(TRAIN_STATUS, train_status, &choice), RESULT(JOB));
}

/* Polls the job in context->reply until it ends. If standard error is not a terminal, logs one line per
 * stage instead of a progress bar. */
static int wait_for_job(command_context_t *context)
{
    progress_t bar = {};
    g_autofree char *stage = nullptr;
    int ret = NTC_OK;
    while (ret == NTC_OK && job_has_state(context->reply->job, JOB_RUNNING)) {
        const control_job_t *job = context->reply->job;
        if (*job->stage && g_strcmp0(stage, job->stage) != 0 && !isatty(STDERR_FILENO))
            log_info("job %" PRId64 ": %s", job->id, job->stage);
        g_free(stage);
        stage = g_strdup(job->stage);
        progress_show(&bar, stage, job->done, job->total);
        context_flush_and_sleep(context, 40 * NS_PER_MS);
        ret = request_job_status(context, job->id);
    }
    progress_clear(&bar);
    return ret;
}

static void write_job_fields(writer_t *out, const control_job_t *job)
{
    bool is_running = job_has_state(job, JOB_RUNNING);
    int64_t elapsed_ns = (is_running ? clock_get_realtime_ns() : job->ended_ns) - job->started_ns;
    writer_write_field(out, "job", "Job", value_from_integer(job->id));
    writer_write_field(out, "state", "State", value_from_text(job->state));
    writer_write_field(out, "stage", is_running ? "Stage" : nullptr, value_from_nonempty_text(job->stage));
    writer_write_field(out, "progress", is_running ? "Progress" : nullptr,
                       value_make_optional(is_running, value_from_fraction(divide_or_zero(
                                                           (double)job->done, (double)job->total))));
    writer_write_field(out, "started", "Started", value_from_time(job->started_ns));
    writer_write_field(
        out, "seconds", "Elapsed time",
        value_make_optional(elapsed_ns >= 0, value_from_duration(clock_ns_to_seconds(elapsed_ns))));
    writer_write_field(out, "model_id", *job->model_id ? "Model" : nullptr,
                       value_from_nonempty_text(job->model_id));
    writer_write_field(out, "promoted", *job->model_id ? "Active" : nullptr, value_from_bool(job->promoted));
    writer_write_field(out, "message", nullptr, value_from_nonempty_text(job->message));
}

/* Prints the outcome last, so that it stays visible below a long report. */
static int write_job(command_context_t *context, const control_job_t *job)
{
    g_autoptr(model_t) model = nullptr;
    g_autofree char *command_prefix = context_format_command_prefix(context);
    write_job_fields(context->out, job);
    int ret = *job->model_id ? context_load_model(context, job->model_id, &model) : NTC_OK;
    if (model)
        model_report_write(context->out, model);
    writer_print_blank_line(context->out);
    if (*job->message)
        writer_print_line(context->out, job->promoted ? TEXT_STYLE_SUCCESS : TEXT_STYLE_PLAIN, "%c%s",
                          g_ascii_toupper(*job->message), job->message + 1);
    if (model && !job->promoted)
        writer_print_line(context->out, TEXT_STYLE_PLAIN, "To activate it: %s model promote %s",
                          command_prefix, job->model_id);
    if (job_has_state(job, JOB_RUNNING))
        writer_print_line(context->out, TEXT_STYLE_PLAIN, "To follow it: %s train status --wait",
                          command_prefix);
    return ret == NTC_ENOTFOUND ? NTC_OK : ret; /* An old job's model may have been deleted. */
}

static int show_job_from_reply(command_context_t *context)
{
    if (!context->option[OPTION_WAIT])
        return write_job(context, context->reply->job);
    int ret = wait_for_job(context);
    if (ret != NTC_OK)
        return ret;
    const control_job_t *job = context->reply->job;
    if (job_has_state(job, JOB_DONE))
        return write_job(context, job);
    write_job_fields(context->out, job);
    return ntc_fail(context->err, NTC_EFAILED, "job %" PRId64 " %s: %s", job->id, job->state, job->message);
}

int command_run_train(command_context_t *context)
{
    Ntc__Control__Train train = NTC__CONTROL__TRAIN__INIT;
    train.promote = context->option[OPTION_PROMOTE] != nullptr;
    if (context->option[OPTION_FORGET]) {
        train.forget = (char *)context->option[OPTION_FORGET];
        if (class_name_check(train.forget, context->err) != NTC_OK)
            return ntc_fail(context->err, NTC_EUSAGE, "--forget: %s", context->err->text);
    }
    int ret = context_send_request(context, REQUEST(TRAIN, train, &train), RESULT(JOB));
    return ret == NTC_OK ? show_job_from_reply(context) : ret;
}

static int show_stored_job(command_context_t *context, int64_t id)
{
    g_autoptr(GArray) jobs = nullptr;
    g_autofree char *active_id = nullptr;
    int ret = context_open_db(context);
    if (ret == NTC_OK)
        ret = db_list_jobs(context->db, id ? INT32_MAX : 1, &jobs, context->err);
    if (ret == NTC_OK && jobs->len > 0)
        ret = context_get_active_model_id(context, &active_id);
    for (size_t i = 0; ret == NTC_OK && i < jobs->len; i++) {
        const stored_job_t *stored = &g_array_index(jobs, stored_job_t, i);
        if (id && stored->id != id)
            continue;
        control_job_t job = { .id = stored->id,
                              .state = (char *)job_state_get_name(stored->state),
                              .stage = "",
                              .model_id = stored->model_id ? stored->model_id : "",
                              .message = stored->message ? stored->message : "",
                              .promoted = g_strcmp0(stored->model_id, active_id) == 0,
                              .started_ns = stored->started_ns,
                              .ended_ns = stored->ended_ns };
        return write_job(context, &job);
    }
    return ret == NTC_OK
               ? ntc_fail(context->err, NTC_ENOTFOUND, "%s contains no such training job", context->db_path)
               : ret;
}

int command_run_train_status(command_context_t *context)
{
    int64_t id = 0;
    int ret = context->argument_count ? context_parse_id_argument(context, 0, &id) : NTC_OK;
    if (ret == NTC_OK && !context_uses_daemon(context) && !context->option[OPTION_WAIT])
        return show_stored_job(context, id);
    if (ret == NTC_OK)
        ret = request_job_status(context, id);
    return ret == NTC_OK ? show_job_from_reply(context) : ret;
}

int command_run_train_cancel(command_context_t *context)
{
    int ret = context_send_request(context, REQUEST(TRAIN_CANCEL, train_cancel, EMPTY_MESSAGE), RESULT(JOB));
    if (ret == NTC_OK)
        ret = wait_for_job(context);
    return ret == NTC_OK ? write_job(context, context->reply->job) : ret;
}
