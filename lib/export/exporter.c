#include "export/exporter.h"

#include "base/log.h"
#include "export/ipfix_output.h"
#include "export/json_output.h"

struct exporter {
    export_queue_t *queues[EXPORT_FORMAT_COUNT]; /* nullptr if the output is disabled. */
    bool is_loss_an_error[EXPORT_FORMAT_COUNT];
};

/* Collectors tell the exporters at one address apart by this id. A database has only one writer, so its path
 * distinguishes the exporters on a host. */
static uint32_t derive_domain_id(const char *db_path)
{
    g_autofree char *absolute_path = g_canonicalize_filename(db_path, nullptr);
    g_autofree char *sensor_name = g_strconcat(g_get_host_name(), ":", absolute_path, nullptr);
    return 1 + g_str_hash(sensor_name) % INT32_MAX;
}

static int open_ipfix(exporter_t *exporter, const export_settings_t *settings, const char *db_path,
                      bool is_live, ntc_error_t *err)
{
    ipfix_settings_t ipfix = settings->ipfix;
    ipfix.domain_id = ipfix.domain_id ?: derive_domain_id(db_path);
    collector_address_t address;
    int ret = collector_address_parse(ipfix.url, &address, err);
    if (ret != NTC_OK)
        return ret;
    exporter->is_loss_an_error[EXPORT_IPFIX] = !is_live && !address.is_udp;
    const export_queue_options_t options = { "export.ipfix", "ntcd-ipfix", settings->queue_size, is_live };
    return export_queue_new(&options, ipfix_output_new(&ipfix, &address), &exporter->queues[EXPORT_IPFIX],
                            err);
}

static int open_json(exporter_t *exporter, const export_settings_t *settings, bool is_live, ntc_error_t *err)
{
    export_output_t *output;
    int ret = json_output_new(settings->json_path, &output, err);
    if (ret != NTC_OK)
        return ntc_fail(err, ret, "export.json: %s", err->text);
    exporter->is_loss_an_error[EXPORT_JSON] = !is_live;
    const export_queue_options_t options = { "export.json", "ntcd-json", settings->queue_size, is_live };
    return export_queue_new(&options, output, &exporter->queues[EXPORT_JSON], err);
}

int exporter_check_settings(const export_settings_t *settings, ntc_error_t *err)
{
    const char *path = settings->json_path;
    if (!*path)
        return NTC_OK;
    if (g_str_equal(path, "-") || g_file_test(path, G_FILE_TEST_IS_DIR))
        return ntc_fail(err, NTC_EINPUT, "export.json: '%s' is not a file or a named pipe", path);
    g_autofree char *directory = g_path_get_dirname(path);
    if (!g_file_test(directory, G_FILE_TEST_IS_DIR))
        return ntc_fail(err, NTC_ENOTFOUND, "export.json: there is no directory %s", directory);
    return NTC_OK;
}

int exporter_open(const export_settings_t *settings, const char *db_path, bool is_live, exporter_t **out,
                  ntc_error_t *err)
{
    exporter_t *exporter = g_new0(exporter_t, 1);
    int ret = exporter_check_settings(settings, err);
    if (ret == NTC_OK && *settings->json_path)
        ret = open_json(exporter, settings, is_live, err);
    if (ret == NTC_OK && *settings->ipfix.url)
        ret = open_ipfix(exporter, settings, db_path, is_live, err);
    if (ret != NTC_OK) {
        exporter_close(exporter, &(ntc_error_t){ "" });
        return ret;
    }
    *out = exporter;
    return NTC_OK;
}

int exporter_close(exporter_t *exporter, ntc_error_t *err)
{
    int ret = NTC_OK;
    for (size_t i = 0; exporter && i < EXPORT_FORMAT_COUNT; i++) {
        ntc_error_t close_err;
        int close_ret = exporter->queues[i] ? export_queue_close(exporter->queues[i], &close_err) : NTC_OK;
        if (exporter->is_loss_an_error[i])
            ret = ntc_error_combine(ret, err, close_ret, &close_err);
        else if (close_ret != NTC_OK)
            log_warning("%s", close_err.text);
    }
    g_free(exporter);
    return ret;
}

void exporter_add_sinks(exporter_t *exporter, sink_list_t *sinks)
{
    for (size_t i = 0; i < EXPORT_FORMAT_COUNT; i++)
        if (exporter->queues[i])
            sink_list_add(sinks, export_queue_get_sink(exporter->queues[i]));
}

void exporter_append_object(exporter_t *exporter, export_object_fn *write_object, const void *object)
{
    g_autofree char *line = nullptr;
    size_t size;
    FILE *stream = exporter->queues[EXPORT_JSON] ? open_memstream(&line, &size) : nullptr;
    if (!stream)
        return;
    writer_t *writer = writer_new_json(stream);
    write_object(writer, object);
    writer_finish(writer);
    if (fclose(stream) == 0)
        export_queue_push_line(exporter->queues[EXPORT_JSON], line);
}

void exporter_request_reopen(exporter_t *exporter)
{
    if (exporter->queues[EXPORT_JSON])
        export_queue_request_reopen(exporter->queues[EXPORT_JSON]);
}

void exporter_begin_shutdown(exporter_t *exporter)
{
    for (size_t i = 0; exporter && i < EXPORT_FORMAT_COUNT; i++)
        if (exporter->queues[i])
            export_queue_begin_shutdown(exporter->queues[i]);
}

void exporter_get_stats(exporter_t *exporter, export_stats_t out[EXPORT_FORMAT_COUNT])
{
    for (size_t i = 0; i < EXPORT_FORMAT_COUNT; i++) {
        out[i] = (export_stats_t){};
        if (exporter->queues[i])
            export_queue_get_stats(exporter->queues[i], &out[i]);
    }
}
