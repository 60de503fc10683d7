#include "control/label_message.h"
#include "daemon/control/commands.h"
#include "store/catalog/labels.h"

/* Each flow is encoded in at most 10 bytes for its id and 2 for its class. */
static constexpr size_t MAX_IMPORT_SIZE = 12 * (size_t)LABEL_MAX_IMPORT_FLOWS + CONTROL_FRAME_MAX_SIZE;

typedef struct {
    server_client_t *client;
    const command_request_t *request;
    GBytes *upload;
    label_add_result_t result;
} label_task_t;

static int add_label(db_t *db, void *context, ntc_error_t *err)
{
    label_task_t *task = context;
    const Ntc__Control__Label *label = task->request->label_add;
    if (label->flow_id != 0)
        return db_add_flow_label(db, label->name, label->flow_id, &task->result, err);
    flow_filter_t match;
    int ret = label_message_get_filter(label, &match, err);
    return ret == NTC_OK ? db_add_label_rule(db, label->name, &match, label->after_id, &task->result, err)
                         : ret;
}

static int remove_label(db_t *db, void *context, ntc_error_t *err)
{
    label_task_t *task = context;
    const Ntc__Control__LabelRemove *removal = task->request->label_remove;
    task->result = (label_add_result_t){ removal->id, .changed = true };
    return *removal->name ? db_remove_class_labels(db, removal->name, err)
                          : db_remove_label(db, removal->id, err);
}

static int import_labels(db_t *db, void *context, ntc_error_t *err)
{
    label_task_t *task = context;
    ProtobufCMessage *message = nullptr;
    label_import_t import;
    int ret = label_message_unpack_import(task->upload, &message, &import, err);
    if (ret == NTC_OK)
        ret = db_import_labels(db, &import, &task->result, err);
    control_frame_free_message(message);
    return ret;
}

static void on_done(void *context, int ret, const ntc_error_t *err)
{
    g_autofree label_task_t *task = context;
    g_bytes_unref(task->upload);
    Ntc__Control__Labelled labelled = NTC__CONTROL__LABELLED__INIT;
    labelled.id = task->result.id;
    labelled.changed = task->result.changed;
    SERVER_SEND_RESULT(task->client, ret, err, LABELLED, labelled, &labelled);
}

static void submit_task(service_t *service, store_command_fn *command, label_task_t task)
{
    store_submit_command(service->store, command, on_done, g_memdup2(&task, sizeof(task)));
}

void command_label_add(service_t *service, server_client_t *client, const command_request_t *request)
{
    submit_task(service, add_label, (label_task_t){ client, request });
}

void command_label_remove(service_t *service, server_client_t *client, const command_request_t *request)
{
    submit_task(service, remove_label, (label_task_t){ client, request });
}

void command_label_import(service_t *service, server_client_t *client, const command_request_t *request)
{
    GBytes *upload = server_collect_upload(client, request->label_import, MAX_IMPORT_SIZE);
    if (upload)
        submit_task(service, import_labels, (label_task_t){ client, request, upload });
}
