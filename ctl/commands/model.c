/* The `model` commands: list, show, promote, rollback, shadow, import and export. */
#include "ctl/command.h"
#include "ctl/commands/model_report.h"
#include "ctl/commands/service_score.h"
#include "io/output_file.h"
#include "store/catalog/models.h"

static void write_stored_model(writer_t *out, const stored_model_t *stored, writer_cells_fn *write_cells)
{
    const char *names[MODEL_ROLE_COUNT];
    for (model_role_t role = 0; role < MODEL_ROLE_COUNT; role++)
        names[role] = model_role_get_name(role);
    formatted_text_t roles = format_bit_names(stored->roles, names, MODEL_ROLE_COUNT);
    const writer_field_t cells[] = {
        { { "id", "ID" }, value_from_text(stored->id) },
        { { "active" }, value_from_bool(stored->roles >> MODEL_ACTIVE & 1) },
        { { "roles", "ROLES" }, value_from_text(roles.text) },
        { { "created", "ADDED" }, value_from_time(stored->created_ns) },
        { { "bytes", "SIZE" }, value_from_bytes(stored->size) },
        { { "origin", "ORIGIN" }, value_from_text(stored->origin) },
    };
    write_cells(out, cells, G_N_ELEMENTS(cells));
}

int command_run_model_list(command_context_t *context)
{
    g_autoptr(GArray) models = nullptr;
    int ret = context_open_db(context);
    if (ret == NTC_OK)
        ret = db_list_models(context->db, &models, context->err);
    if (ret != NTC_OK)
        return ret;
    writer_open_section(context->out, SECTION_TABLE, nullptr, nullptr);
    write_stored_model(context->out, &(stored_model_t){}, writer_write_header);
    for (size_t i = 0; i < models->len; i++)
        write_stored_model(context->out, &g_array_index(models, stored_model_t, i), writer_write_row);
    return NTC_OK;
}

/* A stored model outranks a file of the same name, so that a file named "active" changes nothing. */
static int load_stored_model_or_file(command_context_t *context, const char *argument, model_t **out)
{
    if (argument && strpbrk(argument, "/."))
        return model_load(argument, out, context->err);
    int ret = context_load_model(context, argument, out);
    bool is_file = argument && g_file_test(argument, G_FILE_TEST_IS_REGULAR);
    return ret != NTC_OK && is_file ? model_load(argument, out, context->err) : ret;
}

int command_run_model_show(command_context_t *context)
{
    g_autoptr(model_t) model = nullptr;
    int ret =
        load_stored_model_or_file(context, context->argument_count ? context->arguments[0] : nullptr, &model);
    if (ret != NTC_OK)
        return ret;
    g_autoptr(GPtrArray) classes = g_ptr_array_new();
    for (size_t i = 0; i < model_get_class_count(model); i++)
        g_ptr_array_add(classes, (char *)model_get_class_name(model, i));
    uint32_t window = model_get_window(model).payload_packets;
    writer_write_field(context->out, "id", "Model", value_from_text(model_get_id(model)));
    writer_write_field(context->out, "bytes", "Size",
                       value_from_bytes(g_bytes_get_size(model_get_bytes(model))));
    writer_write_field(context->out, "trees", "Trees", value_from_count(model_get_tree_count(model)));
    writer_write_field(context->out, "retrained", "Retrained at a site",
                       value_from_bool(model_has_override(model)));
    writer_write_field(context->out, "window", "Window (payload packets)",
                       window ? value_from_count(window) : value_from_text("all"));
    writer_write_list(context->out, "classes", "Classes", (char **)classes->pdata, classes->len);
    model_report_write(context->out, model);
    return NTC_OK;
}

static int change_active_model(command_context_t *context, const control_request_t *request)
{
    int ret = context_send_request(context, request, RESULT(MODELS));
    if (ret != NTC_OK)
        return ret;
    writer_write_field(context->out, "model_id", nullptr, value_from_text(context->reply->models->active));
    writer_print_line(context->out, TEXT_STYLE_PLAIN, "Model %s is active.", context->reply->models->active);
    return NTC_OK;
}

int command_run_model_promote(command_context_t *context)
{
    Ntc__Control__ModelChoice choice = NTC__CONTROL__MODEL_CHOICE__INIT;
    if (context->argument_count)
        choice.id = context->arguments[0];
    return change_active_model(context, REQUEST(MODEL_PROMOTE, model_promote, &choice));
}

int command_run_model_rollback(command_context_t *context)
{
    return change_active_model(context, REQUEST(MODEL_ROLLBACK, model_rollback, EMPTY_MESSAGE));
}

static int set_shadow(command_context_t *context, char *model_ref)
{
    Ntc__Control__ModelChoice choice = NTC__CONTROL__MODEL_CHOICE__INIT;
    if (strcmp(model_ref, "off") != 0)
        choice.id = model_ref;
    int ret = context_send_request(context, REQUEST(MODEL_SHADOW, model_shadow, &choice), RESULT(MODELS));
    if (ret != NTC_OK)
        return ret;
    const Ntc__Control__ModelState *models = context->reply->models;
    g_autofree char *command_prefix = context_format_command_prefix(context);
    writer_write_field(context->out, "model_id", nullptr, value_from_text(models->active));
    writer_write_field(context->out, "shadow_model_id", nullptr, value_from_nonempty_text(models->shadow));
    if (*models->shadow)
        writer_print_line(context->out, TEXT_STYLE_PLAIN,
                          "Model %s classifies new flows as a shadow of %s. To compare: %s model shadow",
                          models->shadow, models->active, command_prefix);
    else
        writer_print_line(context->out, TEXT_STYLE_PLAIN, "No model runs as a shadow.");
    return NTC_OK;
}

static bool is_disagreement(const aggregate_row_t *pair)
{
    return g_strcmp0(pair->name, pair->shadow_class) != 0;
}

static void write_comparison(writer_t *out, const flow_filter_t *models, const GArray *pairs)
{
    const aggregate_row_t *rows = (const aggregate_row_t *)pairs->data;
    uint64_t flow_count = 0, disagreement_count = 0;
    for (size_t i = 0; i < pairs->len; i++) {
        flow_count += rows[i].flows;
        disagreement_count += is_disagreement(&rows[i]) ? rows[i].flows : 0;
    }
    writer_write_field(out, "model_id", "Active model", value_from_text(models->model_id));
    writer_write_field(out, "shadow_model_id", "Shadow model", value_from_text(models->shadow_model_id));
    writer_write_field(out, "flows", "Flows classified by both", value_from_count(flow_count));
    writer_write_field(out, "differing", "Classified differently", value_from_count(disagreement_count));
    writer_open_section(out, SECTION_TABLE, "differences", nullptr);
    for (size_t i = 0; i < pairs->len; i++) {
        const writer_field_t cells[] = {
            { { "label", "ACTIVE CLASS" }, value_from_text(rows[i].name) },
            { { "shadow_label", "SHADOW CLASS" }, value_from_text(rows[i].shadow_class) },
            { { "flows", "FLOWS" }, value_from_count(rows[i].flows) },
            { { "bytes", "BYTES" }, value_from_bytes(rows[i].bytes) },
        };
        if (is_disagreement(&rows[i]))
            WRITER_WRITE_ROW(out, cells);
    }
    writer_close_section(out);
}

/* Writes how well the model `id` recognises the services of the named flows that match `filter`. */
static int write_service_score(command_context_t *context, const flow_filter_t *filter, const char *id,
                               const char *key)
{
    g_autoptr(model_t) model = nullptr;
    service_score_t score = {};
    int ret = context_load_model(context, id, &model);
    if (ret == NTC_OK)
        ret = service_score_measure(context, model, filter, &score);
    if (score.flow_count == 0)
        return ret;
    writer_t *out = context->out;
    size_t wrong_count = score.answer_count - score.correct_count;
    writer_open_section(out, SECTION_OBJECT, key, nullptr);
    writer_write_field(out, "flows", nullptr, value_from_count(score.flow_count));
    writer_write_field(out, "correct", nullptr, value_from_count(score.correct_count));
    writer_write_field(out, "wrong", nullptr, value_from_count(wrong_count));
    writer_close_section(out);
    writer_print_line(
        out, TEXT_STYLE_PLAIN,
        "Without their names, model %s recognises the service of %zu of %zu flows, and is wrong for %zu.", id,
        score.correct_count, score.flow_count, wrong_count);
    return ret;
}

int command_run_model_shadow(command_context_t *context)
{
    if (context->argument_count)
        return set_shadow(context, context->arguments[0]);
    g_autofree char *active = nullptr, *shadow = nullptr;
    g_autoptr(GArray) pairs = nullptr;
    int ret = context_open_db(context);
    if (ret != NTC_OK)
        return ret;
    ret = db_get_model(context->db, "shadow", &shadow, nullptr, context->err);
    if (ret == NTC_ENOTFOUND && context_uses_daemon(context))
        return set_shadow(context, "candidate");
    if (ret == NTC_OK)
        ret = context_get_active_model_id(context, &active);
    aggregate_query_t query = { .filter = { .model_id = active, .shadow_model_id = shadow },
                                .group_by = AGGREGATE_BY_SHADOW };
    if (ret == NTC_OK)
        ret = db_aggregate_flows(context->db, &query, &pairs, context->err);
    if (ret == NTC_OK)
        write_comparison(context->out, &query.filter, pairs);
    if (ret == NTC_OK)
        ret = write_service_score(context, &query.filter, active, "services");
    return ret == NTC_OK ? write_service_score(context, &query.filter, shadow, "shadow_services") : ret;
}

int command_run_model_import(command_context_t *context)
{
    g_autoptr(model_t) model = nullptr;
    int ret = model_load(context->arguments[0], &model, context->err);
    if (ret == NTC_OK)
        ret = context_upload(context, NTC__CONTROL__REQUEST__COMMAND_MODEL_IMPORT, model_get_bytes(model),
                             RESULT(MODELS));
    if (ret != NTC_OK)
        return ret;
    g_autofree char *command_prefix = context_format_command_prefix(context);
    const char *id = context->reply->models->imported;
    writer_write_field(context->out, "id", nullptr, value_from_text(id));
    writer_print_line(context->out, TEXT_STYLE_PLAIN,
                      "Model %s is stored. To activate it: %s model promote %s", id, command_prefix, id);
    return NTC_OK;
}

int command_run_model_export(command_context_t *context)
{
    const char *path = context->arguments[0];
    g_autoptr(model_t) model = nullptr;
    int ret = context_load_model(context, context->option[OPTION_MODEL], &model);
    if (ret != NTC_OK)
        return ret;
    GBytes *file = model_get_bytes(model);
    ret =
        output_file_write_all(path, g_bytes_get_data(file, nullptr), g_bytes_get_size(file), 0, context->err);
    if (ret != NTC_OK || strcmp(path, "-") == 0)
        return ret;
    writer_write_field(context->out, "id", nullptr, value_from_text(model_get_id(model)));
    writer_write_field(context->out, "file", nullptr, value_from_text(path));
    writer_print_line(context->out, TEXT_STYLE_PLAIN, "Wrote model %s to %s.", model_get_id(model), path);
    return NTC_OK;
}

int command_run_model_remove(command_context_t *context)
{
    Ntc__Control__ModelChoice choice = NTC__CONTROL__MODEL_CHOICE__INIT;
    choice.id = context->arguments[0];
    int ret = context_send_request(context, REQUEST(MODEL_REMOVE, model_remove, &choice), RESULT(MODELS));
    if (ret != NTC_OK)
        return ret;
    writer_write_field(context->out, "removed", nullptr, value_from_text(choice.id));
    writer_print_line(context->out, TEXT_STYLE_PLAIN, "Removed model %s.", choice.id);
    return NTC_OK;
}
