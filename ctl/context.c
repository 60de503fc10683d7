#include "ctl/context.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/parse.h"
#include "io/file.h"
#include "store/catalog/models.h"

void context_clear(command_context_t *context)
{
    db_close(context->db);
    g_free(context->db_path);
    control_frame_free_message(context->reply);
    control_frame_free_message(context->status_reply);
    control_close(context->control);
}

static bool has_database_option(const command_context_t *context)
{
    return context->option[OPTION_DB] || context->option[OPTION_STATE_DIR];
}

bool context_uses_daemon(const command_context_t *context)
{
    return context->option[OPTION_SOCKET] || !has_database_option(context);
}

static char *get_database_option_path(const command_context_t *context)
{
    const char *directory = context->option[OPTION_STATE_DIR];
    return directory ? g_build_filename(directory, DB_FILE_NAME, nullptr)
                     : g_strdup(context->option[OPTION_DB]);
}

static int check_reply(command_context_t *context, int ret, Ntc__Control__Reply *const *reply,
                       Ntc__Control__Reply__ResultCase expected)
{
    if (ret == NTC_OK && expected != ANY_RESULT && (*reply)->result_case != expected)
        return ntc_fail(context->err, NTC_EINPUT,
                        "unexpected reply type from ntcd; its version may differ from ntcctl's");
    return ret;
}

static int read_status(command_context_t *context)
{
    control_frame_free_message(g_steal_pointer(&context->status_reply));
    int ret = control_send_request(context->control, REQUEST(STATUS, status, EMPTY_MESSAGE),
                                   &context->status_reply, context->err);
    ret = check_reply(context, ret, &context->status_reply, RESULT(STATUS));
    context->status = ret == NTC_OK ? context->status_reply->status : nullptr;
    if (context->status && !context->status->models)
        return ntc_fail(context->err, NTC_EINPUT, "ntcd's status reply has no model state");
    return ret;
}

/* Prevents a command from reading one database while the daemon modifies another. */
static int check_same_database(command_context_t *context)
{
    g_autofree char *path = get_database_option_path(context);
    int ret = read_status(context);
    if (ret != NTC_OK || file_is_same(path, context->status->db_path))
        return ret;
    return ntc_fail(context->err, NTC_EUSAGE, "the daemon on that socket uses %s, not %s",
                    context->status->db_path, path);
}

static int connect_to_daemon(command_context_t *context)
{
    if (context->control)
        return NTC_OK;
    if (!context_uses_daemon(context))
        return ntc_fail(context->err, NTC_EUSAGE,
                        "this command needs a daemon, not only a database; start one with 'ntcd --db FILE "
                        "--socket PATH', and pass the same --socket to ntcctl");
    const char *socket = context->option[OPTION_SOCKET];
    int ret = control_connect(socket ? socket : DEFAULT_SOCKET, &context->control, context->err);
    return ret == NTC_OK && has_database_option(context) ? check_same_database(context) : ret;
}

int context_send_request(command_context_t *context, const control_request_t *request,
                         Ntc__Control__Reply__ResultCase expected)
{
    control_frame_free_message(g_steal_pointer(&context->reply));
    int ret = connect_to_daemon(context);
    if (ret == NTC_OK)
        ret = control_send_request(context->control, request, &context->reply, context->err);
    return check_reply(context, ret, &context->reply, expected);
}

int context_upload(command_context_t *context, Ntc__Control__Request__CommandCase command, GBytes *data,
                   Ntc__Control__Reply__ResultCase expected)
{
    control_frame_free_message(g_steal_pointer(&context->reply));
    int ret = connect_to_daemon(context);
    if (ret == NTC_OK)
        ret = control_upload(context->control, command, data, &context->reply, context->err);
    return check_reply(context, ret, &context->reply, expected);
}

int context_request_status(command_context_t *context)
{
    context->status_requested_ns = clock_get_realtime_ns();
    int ret = connect_to_daemon(context);
    return ret == NTC_OK ? read_status(context) : ret;
}

void context_disconnect(command_context_t *context)
{
    control_close(g_steal_pointer(&context->control));
}

static int find_database(command_context_t *context)
{
    static const char default_path[] = DEFAULT_STATE_DIRECTORY "/" DB_FILE_NAME;
    if (has_database_option(context)) {
        context->db_path = get_database_option_path(context);
        return NTC_OK;
    }
    int ret = context->status ? NTC_OK : context_request_status(context);
    if (ret == NTC_OK) {
        context->db_path = g_strdup(context->status->db_path);
    } else if (ret == NTC_ENOTFOUND && !context->option[OPTION_SOCKET] && access(default_path, R_OK) == 0) {
        context->db_path =
            g_strdup(default_path); /* The service is stopped; its database is still readable. */
        ret = NTC_OK;
    } else if (ret == NTC_ENOTFOUND) {
        ntc_error_set(context->err, "%s; to read a database with no daemon, pass --db FILE",
                      context->err->text);
    }
    return ret;
}

int context_open_db(command_context_t *context)
{
    if (context->db)
        return NTC_OK;
    int ret = find_database(context);
    context_disconnect(context);
    return ret == NTC_OK ? db_open(context->db_path, &context->db, context->err) : ret;
}

int context_load_status_and_db(command_context_t *context)
{
    int ret = context_uses_daemon(context) ? context_request_status(context) : NTC_OK;
    return ret == NTC_OK ? context_open_db(context) : ret;
}

int context_get_active_model_id(command_context_t *context, char **id)
{
    g_autoptr(GArray) models = nullptr;
    int ret = db_get_model(context->db, model_role_get_name(MODEL_ACTIVE), id, nullptr, context->err);
    if (ret != NTC_ENOTFOUND || db_list_models(context->db, &models, context->err) != NTC_OK ||
        models->len == 0)
        return ret;
    *id = g_strdup(g_array_index(models, stored_model_t, models->len - 1).id);
    return NTC_OK;
}

int context_load_model(command_context_t *context, const char *model_ref, model_t **out)
{
    g_autoptr(GBytes) file = nullptr;
    g_autofree char *active_id = nullptr;
    int ret = context_open_db(context);
    if (ret == NTC_OK && (!model_ref || strcmp(model_ref, model_role_get_name(MODEL_ACTIVE)) == 0))
        ret = context_get_active_model_id(context, &active_id);
    if (ret == NTC_OK)
        ret = db_get_model(context->db, active_id ? active_id : model_ref, nullptr, &file, context->err);
    if (ret != NTC_OK)
        return ret;
    return model_decode(g_bytes_get_data(file, nullptr), g_bytes_get_size(file), out, context->err);
}

/* If `parse_status` is an error, prefixes the error message with the name of option `id`. */
static int prefix_option_error(command_context_t *context, option_id_t id, int parse_status)
{
    if (parse_status == NTC_OK)
        return NTC_OK;
    return ntc_fail(context->err, NTC_EUSAGE, "--%s: %s", options[id].name, context->err->text);
}

/* Runs a base/parse.h `parser` on option `id`, if it is present. */
#define PARSE_OPTION(context, id, parser, ...)                                                          \
    ((context)->option[id]                                                                              \
         ? prefix_option_error(context, id, parser((context)->option[id], __VA_ARGS__, (context)->err)) \
         : NTC_OK)

int context_parse_integer(command_context_t *context, option_id_t id, int64_t min, int64_t max, int64_t *out)
{
    return PARSE_OPTION(context, id, parse_integer, min, max, out);
}

int context_parse_duration(command_context_t *context, option_id_t id, int64_t *out)
{
    return PARSE_OPTION(context, id, parse_duration, out);
}

int context_parse_size(command_context_t *context, option_id_t id, int64_t *out)
{
    return PARSE_OPTION(context, id, parse_size, out);
}

int context_parse_time(command_context_t *context, option_id_t id, int64_t *out)
{
    return PARSE_OPTION(context, id, parse_absolute_or_relative_time, clock_get_realtime_ns(), out);
}

int context_parse_filter(command_context_t *context, flow_filter_t *out)
{
    *out = (flow_filter_t){};
    for (option_id_t id = 0; id < OPTION_ID_COUNT; id++) {
        const filter_condition_t *condition = filter_find_condition(options[id].name);
        if (condition && context->option[id] &&
            filter_parse_operand(out, condition, context->option[id], context->err) != NTC_OK)
            return prefix_option_error(context, id, NTC_EUSAGE);
    }
    if (out->has_since && out->has_until && out->since_ns > out->until_ns)
        return ntc_fail(context->err, NTC_EUSAGE, "--since %s is later than --until %s",
                        context->option[OPTION_SINCE], context->option[OPTION_UNTIL]);
    return NTC_OK;
}

int context_parse_id_argument(command_context_t *context, size_t index, int64_t *out)
{
    if (parse_integer(context->arguments[index], 1, INT64_MAX, out, context->err) == NTC_OK)
        return NTC_OK;
    return ntc_fail(context->err, NTC_EUSAGE, "'%s' is not an id: expected a positive integer",
                    context->arguments[index]);
}

char *context_format_command_prefix(const command_context_t *context)
{
    option_id_t id = OPTION_SOCKET;
    if (!context_uses_daemon(context))
        id = context->option[OPTION_DB] ? OPTION_DB : OPTION_STATE_DIR;
    const char *path = context->option[id];
    if (!path)
        return g_strdup("ntcctl");
    bool is_shell_safe = *path && !path[strspn(path, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/._-")];
    g_autofree char *quoted = is_shell_safe ? g_strdup(path) : g_shell_quote(path);
    return g_strdup_printf("ntcctl --%s %s", options[id].name, quoted);
}

void context_flush_and_sleep(command_context_t *context, int64_t duration_ns)
{
    writer_flush(context->out);
    fflush(stdout);
    g_usleep(duration_ns / 1000);
}

const Ntc__Control__Counter *daemon_status_get_counter(const daemon_status_t *status, const char *name)
{
    static const Ntc__Control__Counter zero = NTC__CONTROL__COUNTER__INIT;
    for (size_t i = 0; i < status->n_counters; i++)
        if (strcmp(status->counters[i]->name, name) == 0)
            return status->counters[i];
    return &zero;
}
