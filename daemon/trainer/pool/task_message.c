#include "daemon/trainer/pool/task_message.h"

#include <string.h>

GBytes *task_message_run_request(const void *dataset, size_t dataset_size, const void *request,
                                 size_t request_size, task_message_header_t *header)
{
    ntc_error_t err;
    GBytes *reply = nullptr;
    header->code = task_run(dataset, dataset_size, request, request_size, &reply, &err);
    if (header->code != NTC_OK)
        reply = g_bytes_new(err.text, strlen(err.text));
    header->size = g_bytes_get_size(reply);
    return reply;
}

int task_message_deliver_reply(const task_reply_handler_t *handler, size_t index,
                               const task_message_header_t *header, const void *payload, ntc_error_t *err)
{
    if (header->code != NTC_OK)
        return ntc_fail(err, (int)header->code, "%.*s", (int)header->size, (const char *)payload);
    return handler->on_reply(handler->context, index, payload, header->size, err);
}
