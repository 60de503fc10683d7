#include "ctl/commands/model_report.h"

#include "model/report_text.h"

json_t *model_report_parse(const model_t *model)
{
    return json_loads(model_get_report(model), 0, nullptr);
}

void model_report_write(writer_t *out, const model_t *model)
{
    json_auto_t *report = model_report_parse(model);
    g_autofree char *json = json_dumps(report, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    g_autofree char *text = nullptr;
    size_t size = 0;
    FILE *stream = json ? open_memstream(&text, &size) : nullptr;
    if (!stream)
        return;
    fputc('\n', stream);
    report_write_text(stream, report);
    fclose(stream);
    writer_write_preformatted(out, "report", json, text);
}
