/* The `doctor` command: prints the check results, and exits with status 1 if there is a finding. */
#include "ctl/command.h"
#include "ctl/doctor/checks.h"

static void write_result(writer_t *out, const check_result_t *result)
{
    static const struct {
        const char *name, *marker;
        text_style_t style;
    } outcomes[] = {
        [CHECK_OK] = { "ok", "ok", TEXT_STYLE_PLAIN },
        [CHECK_FINDING] = { "finding", "FIX", TEXT_STYLE_ERROR },
        [CHECK_SKIPPED] = { "skipped", "--", TEXT_STYLE_PLAIN },
    };
    const writer_field_t cells[] = {
        { { "check" }, value_from_text(result->name) },
        { { "outcome" }, value_from_text(outcomes[result->outcome].name) },
        { { "detail" }, value_from_text(result->detail) },
        { { "advice" }, value_from_text(result->advice) },
    };
    if (!writer_is_human_readable(out))
        WRITER_WRITE_ROW(out, cells);
    writer_print_line(out, outcomes[result->outcome].style, "%-4s %-14s %s", outcomes[result->outcome].marker,
                      result->name, result->detail);
    if (result->advice)
        writer_print_line(out, TEXT_STYLE_PLAIN, "     %s", result->advice);
}

static size_t write_results(writer_t *out, const char *key, const GArray *results, bool select_findings)
{
    size_t count = 0;
    writer_open_section(out, SECTION_TABLE, key, nullptr);
    for (size_t i = 0; i < results->len; i++) {
        const check_result_t *result = &g_array_index(results, check_result_t, i);
        if ((result->outcome == CHECK_FINDING) == select_findings) {
            write_result(out, result);
            count++;
        }
    }
    writer_close_section(out);
    return count;
}

int command_run_doctor(command_context_t *context)
{
    g_autoptr(GArray) results = nullptr;
    int ret = context_load_status_and_db(context);
    if (ret == NTC_OK)
        ret = checks_run(context, &results);
    if (ret != NTC_OK)
        return ret;
    size_t finding_count = write_results(context->out, "findings", results, true);
    write_results(context->out, "other_checks", results, false);
    writer_write_field(context->out, "healthy", nullptr, value_from_bool(finding_count == 0));
    if (finding_count > 0)
        return ntc_fail(context->err, NTC_EFAILED, "%s; predictions may be unreliable",
                        format_quantity(finding_count, "finding").text);
    writer_print_line(context->out, TEXT_STYLE_SUCCESS, "No check found a problem that affects predictions.");
    return NTC_OK;
}
