/* The maintenance commands: reload, stop, prune and backup. */
#include "ctl/command.h"

#include "base/parse.h"

int command_run_reload(command_context_t *context)
{
    int ret = context_send_request(context, REQUEST(RELOAD, reload, EMPTY_MESSAGE), RESULT(RELOADED));
    if (ret != NTC_OK)
        return ret;
    const Ntc__Control__Reloaded *result = context->reply->reloaded;
    writer_print_line(context->out, TEXT_STYLE_PLAIN, "Reloaded%s.",
                      result->n_applied + result->n_needs_restart ? "" : "; nothing changed");
    writer_write_list(context->out, "applied", "Applied", result->applied, result->n_applied);
    writer_write_list(context->out, "needs_restart", "Needs a restart", result->needs_restart,
                      result->n_needs_restart);
    return NTC_OK;
}

int command_run_stop(command_context_t *context)
{
    int ret = context_send_request(context, REQUEST(STOP, stop, EMPTY_MESSAGE), ANY_RESULT);
    if (ret == NTC_OK)
        ret = control_wait_for_exit(context->control, context->err);
    if (ret != NTC_OK)
        return ret;
    writer_write_field(context->out, "stopped", nullptr, value_from_bool(true));
    writer_print_line(context->out, TEXT_STYLE_PLAIN, "ntcd has stopped.");
    return NTC_OK;
}

/* A bare number for --before is a Unix time only if it is too long to be a count of days or a year. */
static int check_prune_units(command_context_t *context)
{
    constexpr size_t MIN_UNIX_TIME_DIGITS = 8;
    const char *before = context->option[OPTION_BEFORE], *size = context->option[OPTION_MAX_SIZE];
    if (before && strspn(before, G_CSET_DIGITS) < MIN_UNIX_TIME_DIGITS &&
        parse_check_duration_unit(before, context->err) != NTC_OK)
        return ntc_fail(context->err, NTC_EUSAGE, "--before: %s", context->err->text);
    if (size && strcmp(size, "0") == 0)
        return ntc_fail(context->err, NTC_EUSAGE,
                        "--max-size: 0 may mean no limit; to remove every flow, use --before now");
    if (size && parse_check_size_unit(size, context->err) != NTC_OK)
        return ntc_fail(context->err, NTC_EUSAGE, "--max-size: %s", context->err->text);
    return NTC_OK;
}

int command_run_prune(command_context_t *context)
{
    Ntc__Control__Prune prune = NTC__CONTROL__PRUNE__INIT;
    int64_t size = 0;
    int ret = check_prune_units(context);
    if (ret == NTC_OK)
        ret = context_parse_time(context, OPTION_BEFORE, &prune.before_ns);
    if (ret == NTC_OK)
        ret = context_parse_size(context, OPTION_MAX_SIZE, &size);
    if (ret != NTC_OK)
        return ret;
    /* In the control protocol 0 means unset and selects the daemon's configured limit, so send at least
     * 1. */
    prune.before_ns = context->option[OPTION_BEFORE] ? MAX(prune.before_ns, 1) : 0;
    prune.max_size = context->option[OPTION_MAX_SIZE] ? MAX(size, 1) : 0;
    prune.totals = context->option[OPTION_TOTALS] != nullptr;
    ret = context_send_request(context, REQUEST(PRUNE, prune, &prune), RESULT(PRUNED));
    if (ret != NTC_OK)
        return ret;
    const Ntc__Control__Pruned *result = context->reply->pruned;
    writer_write_field(context->out, "removed_flows", "Flows removed", value_from_count(result->flows));
    writer_write_field(context->out, "kept_labelled", "Labelled flows kept",
                       value_from_count(result->kept_labelled));
    writer_write_field(context->out, "database_bytes", "Database size", value_from_bytes(result->file_bytes));
    return NTC_OK;
}

int command_run_backup(command_context_t *context)
{
    const char *path = context->arguments[0];
    int ret = context_open_db(context);

    if (ret == NTC_OK)
        ret = db_write_backup(context->db, path, context->err);
    if (ret != NTC_OK)
        return ret;
    writer_write_field(context->out, "file", nullptr, value_from_text(path));
    writer_print_line(context->out, TEXT_STYLE_PLAIN, "Copied %s to %s.", context->db_path, path);
    return NTC_OK;
}
