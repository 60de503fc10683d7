#include <unistd.h>

#include "base/log.h"
#include "base/memory_limit.h"
#include "config/capture_filter.h"
#include "daemon/loaded_models.h"
#include "daemon/offline/read_captures.h"
#include "daemon/offline/write_features.h"
#include "daemon/options.h"
#include "daemon/service.h"

/* Loads config->model_file if it is set; otherwise the model promoted in `db_path`, or else the bundled
 * model. */
static int select_model(const config_t *config, const char *db_path, model_t **model, ntc_error_t *err)
{
    db_t *db = nullptr;
    /* If db_open fails, either the database is new or the writer will report the error. */
    int ret = *config->model_file || db_open(db_path, &db, err) != NTC_OK
                  ? NTC_OK
                  : loaded_models_load_promoted(db, model, err);
    db_close(db);
    return ret != NTC_OK || *model ? ret : loaded_models_load_default(config->model_file, model, err);
}

static int run_read(const daemon_options_t *options, const config_t *config, ntc_error_t *err)
{
    bool has_db_location = *config->db_file || config_is_set(config, "store.state_dir");
    g_autofree char *db_path = has_db_location ? config_get_db_path(config) : g_strdup(DB_FILE_NAME);
    read_captures_options_t read_options = {
        .paths = (const char *const *)options->capture_paths->pdata,
        .path_count = options->capture_paths->len,
        .db_path = db_path,
        .force = options->force,
        .flow = config->flow,
        .detect_attacks = config->detect_attacks,
        .export = &config->export,
        .limits = service_get_store_limits(config),
    };
    /* The defaults do not apply, because the database may belong to a service with higher limits. */
    if (!config_is_set(config, "store.max_age"))
        read_options.limits.max_age_ns = 0;
    if (!config_is_set(config, "store.max_size"))
        read_options.limits.max_bytes = 0;
    if (!config_is_set(config, "store.summary_age"))
        read_options.limits.summary_age_ns = 0;

    int ret = service_catalog_new(config->catalog_file, &read_options.catalog, err);
    if (ret == NTC_OK)
        ret = select_model(config, db_path, &read_options.model, err);
    if (ret == NTC_OK && has_db_location)
        ret = service_create_state_dir(config, err);
    if (ret == NTC_OK)
        ret = read_captures_run(&read_options, err);
    model_unref(read_options.model);
    service_catalog_free(read_options.catalog);
    return ret;
}

static int run_write_features(const daemon_options_t *options, const config_t *config, ntc_error_t *err)
{
    write_features_options_t feature_options = {
        .paths = (const char *const *)options->capture_paths->pdata,
        .path_count = options->capture_paths->len,
        .output_path = options->features_path,
        .window = options->window,
        .labels_path = options->labels_path,
        .packet_count = options->packet_count,
        .separate = options->separate,
        .keep_background = options->keep_background,
        .flow = config->flow,
    };
    return write_features_run(&feature_options, err);
}

static int run_check(const config_t *config, ntc_error_t *err)
{
    model_t *model = nullptr;
    int ret = loaded_models_load_default(config->model_file, &model, err);
    service_table_t *site_services = nullptr;
    if (ret == NTC_OK)
        ret = service_catalog_read_site_table(config->catalog_file, &site_services, err);
    if (ret == NTC_OK)
        ret = capture_filter_check_interfaces(config->capture.filter, config->capture.interfaces, err);
    if (ret == NTC_OK)
        ret = exporter_check_settings(&config->export, err);
    if (ret == NTC_OK)
        puts("The settings are valid.");
    service_table_free(site_services);
    model_unref(model);
    return ret;
}

static int load_settings(const daemon_options_t *options, config_t *config, ntc_error_t *err)
{
    int ret = config_load(&options->config_source, config, err);
    if (ret != NTC_OK)
        return ret;
    if (options->capture_paths->len > 0 && *config->capture.filter)
        log_warning("capture.filter applies only to live capture; files are read unfiltered");
    return NTC_OK;
}

static int run_mode(const daemon_options_t *options, ntc_error_t *err)
{
    config_t config;
    int ret = options->mode < MODE_HELP ? load_settings(options, &config, err) : NTC_OK;
    if (ret != NTC_OK)
        return ret;

    switch (options->mode) {
    case MODE_SERVE:
        return service_run(&options->config_source, &config, err);
    case MODE_READ:
        return run_read(options, &config, err);
    case MODE_WRITE_FEATURES:
        return run_write_features(options, &config, err);
    case MODE_CHECK:
        return run_check(&config, err);
    case MODE_SETTINGS:
        config_write(&config, stdout);
        break;
    case MODE_HELP:
        daemon_options_write_help(stdout);
        break;
    case MODE_VERSION:
        puts("ntcd " NTC_VERSION);
        break;
    }
    return NTC_OK;
}

int main(int argc, char **argv)
{
    ntc_error_t err;
    daemon_options_t options;
    memory_limit_install_handler();
    int ret = daemon_options_parse(argc, argv, &options, &err);
    if (ret == NTC_OK)
        ret = run_mode(&options, &err);
    if (ret == NTC_OK && fflush(stdout) != 0)
        ret = ntc_fail_errno(&err, "cannot write to standard output");
    daemon_options_clear(&options);
    return ntc_error_to_exit_status(ret, &err);
}
