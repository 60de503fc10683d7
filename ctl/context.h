/* The context of one command: its options and arguments, its output writer, and the daemon connection and
 * database, both opened lazily. */
#pragma once

#include "control/client.h"
#include "ctl/options.h"
#include "model/model.h"
#include "output/writer.h"
#include "store/read/query.h"
#include "store/read/traffic.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(model_t, model_unref)

typedef Ntc__Control__Request control_request_t;
typedef Ntc__Control__Status daemon_status_t;

/** Builds a request that holds one command: REQUEST(TRAIN, train, &message). */
#define REQUEST(NAME, member, message)                                                          \
    (&(control_request_t){ .base = PROTOBUF_C_MESSAGE_INIT(&ntc__control__request__descriptor), \
                           .command_case = NTC__CONTROL__REQUEST__COMMAND_##NAME,               \
                           .member = (message) })
#define EMPTY_MESSAGE (&(Ntc__Control__Empty)NTC__CONTROL__EMPTY__INIT)
#define RESULT(NAME) NTC__CONTROL__REPLY__RESULT_##NAME
#define ANY_RESULT NTC__CONTROL__REPLY__RESULT__NOT_SET

typedef struct {
    const char *option[OPTION_ID_COUNT]; /* nullptr if absent; "" for a flag that is present. */
    char **arguments;
    size_t argument_count;
    writer_t *out;
    ntc_error_t *err;

    control_client_t *control;
    Ntc__Control__Reply *reply; /* From the last request or upload. */
    Ntc__Control__Reply *status_reply;
    const daemon_status_t *status; /* From the last context_request_status. */
    int64_t status_requested_ns;   /* The system time before that request. */
    db_t *db;
    char *db_path;
} command_context_t;

void context_clear(command_context_t *context);

/** Returns false if --db or --state-dir is given without --socket. */
bool context_uses_daemon(const command_context_t *context);
/** Sends `request` and sets context->reply. Fails unless the reply's result type is `expected`. */
int context_send_request(command_context_t *context, const control_request_t *request,
                         Ntc__Control__Reply__ResultCase expected);
/** Like context_send_request, for a `command` whose `data` is sent in chunks. */
int context_upload(command_context_t *context, Ntc__Control__Request__CommandCase command, GBytes *data,
                   Ntc__Control__Reply__ResultCase expected);
int context_request_status(command_context_t *context);
/** Call this before a long wait, because the daemon closes idle connections. The next request reconnects. */
void context_disconnect(command_context_t *context);
/** Sets context->db to the database from --db or --state-dir, or else to the daemon's database. */
int context_open_db(command_context_t *context);
/** Sets context->db, and also context->status if context_uses_daemon is true. */
int context_load_status_and_db(command_context_t *context);
/** Sets *id to the active model's id (g_free). A database that no daemon has used has no model roles, so the
 * newest model is used. */
int context_get_active_model_id(command_context_t *context, char **id);
/** `model_ref` is an id, id prefix or role name; nullptr selects the active model. */
int context_load_model(command_context_t *context, const char *model_ref, model_t **out);

/** These parsers leave *out unchanged if option `id` is absent. */
int context_parse_integer(command_context_t *context, option_id_t id, int64_t min, int64_t max, int64_t *out);
int context_parse_duration(command_context_t *context, option_id_t id, int64_t *out);
int context_parse_size(command_context_t *context, option_id_t id, int64_t *out);
int context_parse_time(command_context_t *context, option_id_t id, int64_t *out);
/** Parses --host, --class and the other flow filter options. */
int context_parse_filter(command_context_t *context, flow_filter_t *out);
/** Parses the positional argument at `index` as a flow, job or label id. */
int context_parse_id_argument(command_context_t *context, size_t index, int64_t *out);

/** Returns "ntcctl" and the option that selects the same daemon or database, for hints (g_free). */
char *context_format_command_prefix(const command_context_t *context);

/** Flushes buffered output, then sleeps for `duration_ns`. */
void context_flush_and_sleep(command_context_t *context, int64_t duration_ns);

/** Returns a zero counter if `status` has no counter called `name`. */
const Ntc__Control__Counter *daemon_status_get_counter(const daemon_status_t *status, const char *name);
