#include "ctl/commands/label_change.h"

#include "base/log.h"
#include "control/label_message.h"
#include "store/write/store.h"

enum {
    MAX_POLL_INTERVAL_US = 100000,
    POLLS_PER_STATUS_REQUEST = 16
};

typedef struct {
    const label_change_t *change;
    label_add_result_t *result;
} change_command_t;

static int change_labels(db_t *db, void *arg, ntc_error_t *err)
{
    const change_command_t *command = arg;
    const label_change_t *change = command->change;
    if (change->import)
        return db_import_labels(db, change->import, command->result, err);
    if (change->flow_id)
        return db_add_flow_label(db, change->added_class, change->flow_id, command->result, err);
    if (change->added_class)
        return db_add_label_rule(db, change->added_class, change->filter, change->after_id, command->result,
                                 err);
    return change->removed_class ? db_remove_class_labels(db, change->removed_class, err)
                                 : db_remove_label(db, change->removed_id, err);
}

static int apply_to_file(command_context_t *context, const label_change_t *change, label_add_result_t *out)
{
    int ret = context_open_db(context); /* Unlike store_open, it fails for a file that does not exist. */
    if (ret != NTC_OK)
        return ret;
    /* Closing the store's descriptors would release the reader's POSIX locks. */
    db_close(g_steal_pointer(&context->db));
    store_t *store = nullptr;
    ret = store_open(&(store_options_t){ .path = context->db_path }, &store, context->err);
    if (ret == NTC_EBUSY)
        return ntc_fail(context->err, ret,
                        "%s: another process is writing the database; if that is the daemon, omit --db and "
                        "--state-dir, or add its --socket",
                        context->db_path);
    if (ret == NTC_OK)
        ret = store_run_command(store, change_labels, &(change_command_t){ change, out }, context->err);
    ntc_error_t close_err;
    int close_ret = store_close(store, &close_err); /* It relabels the stored flows first. */
    ret = ntc_error_combine(ret, context->err, close_ret, &close_err);
    return ret == NTC_OK ? db_open(context->db_path, &context->db, context->err) : ret;
}

static int send_change(command_context_t *context, const label_change_t *change)
{
    if (change->import) {
        g_autoptr(GBytes) packed = label_message_pack_import(change->import);
        return context_upload(context, NTC__CONTROL__REQUEST__COMMAND_LABEL_IMPORT, packed, RESULT(LABELLED));
    }
    if (!change->added_class) {
        Ntc__Control__LabelRemove removal = NTC__CONTROL__LABEL_REMOVE__INIT;
        removal.id = change->removed_id;
        removal.name = (char *)(change->removed_class ?: "");
        return context_send_request(context, REQUEST(LABEL_REMOVE, label_remove, &removal), RESULT(LABELLED));
    }
    Ntc__Control__Label label = NTC__CONTROL__LABEL__INIT;
    label.name = (char *)change->added_class;
    label.flow_id = change->flow_id;
    label.after_id = change->after_id;
    label_message_set_filter(&label, change->filter);
    int ret = context_send_request(context, REQUEST(LABEL_ADD, label_add, &label), RESULT(LABELLED));
    label_message_clear(&label);
    return ret;
}

/** Returns what keeps the daemon from relabelling, or nullptr. */
static const char *find_daemon_problem(command_context_t *context)
{
    if (context_request_status(context) != NTC_OK)
        return context->err->text;
    return *context->status->store_problem ? context->status->store_problem : nullptr;
}

static int wait_for_relabelling(command_context_t *context)
{
    if (context_open_db(context) != NTC_OK) {
        log_warning("the change is stored, but ntcd may still be relabelling stored flows: %s",
                    context->err->text);
        return NTC_OK;
    }
    db_stats_t initial;
    int ret = db_get_stats(context->db, &initial, context->err);
    db_stats_t current = initial;
    gulong interval_us = 500;
    for (unsigned poll_count = 1; ret == NTC_OK && current.relabelled_generation < initial.label_generation;
         poll_count++) {
        const char *problem = poll_count % POLLS_PER_STATUS_REQUEST ? nullptr : find_daemon_problem(context);
        if (problem) {
            log_warning("the change is stored, but ntcd has yet to relabel some stored flows: %s", problem);
            break;
        }
        g_usleep(interval_us);
        interval_us = MIN(interval_us * 3 / 2, MAX_POLL_INTERVAL_US);
        ret = db_get_stats(context->db, &current, context->err);
    }
    return ret;
}

int label_change_apply(command_context_t *context, const label_change_t *change, label_add_result_t *out)
{
    if (!context_uses_daemon(context))
        return apply_to_file(context, change, out);
    int ret = send_change(context, change);
    if (ret != NTC_OK)
        return ret;
    *out = (label_add_result_t){ context->reply->labelled->id, context->reply->labelled->changed };
    return change->import ? NTC_OK : wait_for_relabelling(context);
}
