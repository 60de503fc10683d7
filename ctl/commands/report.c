/* The `report` command: writes a self-contained HTML page. */
#include <unistd.h>

#include "ctl/command.h"
#include "ctl/report/html.h"
#include "ctl/report/sections.h"
#include "io/output_file.h"

int command_run_report(command_context_t *context)
{
    const char *path = context->option[OPTION_OUTPUT];
    flow_filter_t filter;
    int ret = context_parse_filter(context, &filter);
    if (ret == NTC_OK && context->option[OPTION_JSON] && (!path || strcmp(path, "-") == 0))
        return report_write_traffic_data(context, &filter);
    if (ret == NTC_OK && !path && isatty(STDOUT_FILENO))
        return ntc_fail(context->err, NTC_EUSAGE, "standard output is a terminal; pass -o FILE.html");
    g_autoptr(GString) page = g_string_new(nullptr);
    g_autoptr(model_t) model = nullptr;
    html_begin(page, "Traffic report");
    if (ret == NTC_OK)
        ret = context_load_model(context, nullptr, &model);
    if (ret == NTC_OK)
        ret = report_write_traffic_section(context, &filter, page);
    if (ret != NTC_OK)
        return ret;
    report_write_model_section(model, page);
    html_end(page);
    ret = output_file_write_all(path ? path : "-", page->str, page->len, 0, context->err);
    if (ret != NTC_OK || !path || strcmp(path, "-") == 0)
        return ret;
    writer_write_field(context->out, "file", nullptr, value_from_text(path));
    writer_print_line(context->out, TEXT_STYLE_PLAIN, "Wrote %s.", path);
    return NTC_OK;
}
