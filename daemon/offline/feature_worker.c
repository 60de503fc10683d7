#include "daemon/offline/feature_worker.h"

#include <glib.h>
#include <stdatomic.h>

#include "base/worker_queue.h"
#include "feature/moore/moore.h"

enum {
    BATCH_COUNT = 8, /* Flows end in bursts, so the producer may be several batches ahead. */
    BATCH_MAX_ROWS = 512,
    BATCH_MAX_SUMMARIES = 16384,
    SERVER_NAME_SIZE = 256
};

typedef struct {
    size_t row_count, summary_count;
    table_writer_row_t rows[BATCH_MAX_ROWS];
    char server_names[BATCH_MAX_ROWS][SERVER_NAME_SIZE];
    packet_summary_t summaries[BATCH_MAX_SUMMARIES];
} feature_batch_t;

struct feature_worker {
    worker_queue_t *queue;
    table_writer_t *table;
    feature_plan_t *plan;
    double *values;
    int since_last_connection_index; /* Index in values of MOORE_SINCE_LAST_CONNECTION. */
    atomic_int write_errno;
};

/* Runs on the worker thread. */
static int write_batch(void *context, void *buffer)
{
    feature_worker_t *worker = context;
    feature_batch_t *batch = buffer;
    for (const table_writer_row_t *row = batch->rows; row < batch->rows + batch->row_count; row++) {
        feature_plan_compute(worker->plan, &row->flow, worker->values);
        worker->values[worker->since_last_connection_index] = row->since_last_connection;
        table_writer_add_row(worker->table, row, worker->values);
    }
    batch->row_count = batch->summary_count = 0;
    worker->write_errno = table_writer_get_error(worker->table);
    return NTC_OK;
}

int feature_worker_new(table_writer_t *table, feature_worker_t **out, ntc_error_t *err)
{
    feature_worker_t *worker = g_new0(feature_worker_t, 1);
    worker->table = table;
    worker->plan = feature_plan_new_all();
    worker->values = g_new(double, feature_get_count());
    worker->since_last_connection_index = feature_find(MOORE_SINCE_LAST_CONNECTION);

    worker_queue_options_t options = { .thread_name = "ntcd-features",
                                       .buffer_count = BATCH_COUNT,
                                       .buffer_size = sizeof(feature_batch_t),
                                       .process_buffer = write_batch,
                                       .context = worker };
    int ret = worker_queue_new(&options, &worker->queue, err);
    if (ret == NTC_OK)
        *out = worker;
    else
        feature_worker_free(worker);
    return ret;
}

void feature_worker_free(feature_worker_t *worker)
{
    if (!worker)
        return;
    worker_queue_free(worker->queue);
    feature_plan_free(worker->plan);
    g_free(worker->values);
    g_free(worker);
}

static void submit_and_drain(feature_worker_t *worker)
{
    worker_queue_submit(worker->queue);
    worker_queue_drain(worker->queue);
}

void feature_worker_add_row(feature_worker_t *worker, const table_writer_row_t *row)
{
    size_t summary_count = row->flow.summary_count;
    feature_batch_t *batch = worker_queue_get_buffer(worker->queue);
    if (batch->row_count == BATCH_MAX_ROWS || batch->summary_count + summary_count > BATCH_MAX_SUMMARIES)
        batch = worker_queue_submit(worker->queue);

    table_writer_row_t *copy = &batch->rows[batch->row_count++];
    *copy = *row;
    if (row->flow.server_name) {
        g_strlcpy(batch->server_names[batch->row_count - 1], row->flow.server_name, SERVER_NAME_SIZE);
        copy->flow.server_name = batch->server_names[batch->row_count - 1];
    }
    if (summary_count > BATCH_MAX_SUMMARIES) {
        /* The summaries do not fit in a batch, so the worker reads the caller's array before we return. */
        submit_and_drain(worker);
    } else if (summary_count > 0) {
        copy->flow.packet_summaries =
            memcpy(batch->summaries + batch->summary_count, row->flow.packet_summaries,
                   summary_count * sizeof(packet_summary_t));
        batch->summary_count += summary_count;
    }
}

void feature_worker_flush(feature_worker_t *worker)
{
    submit_and_drain(worker);
    table_writer_flush(worker->table);
    worker->write_errno = table_writer_get_error(worker->table);
}

int feature_worker_get_errno(const feature_worker_t *worker)
{
    return worker->write_errno;
}
