#include "support/local_pool.h"

typedef struct {
    void *block;
    size_t size;
} local_pool_t;

static int allocate_dataset(void *context, size_t size, void **block, ntc_error_t *err)
{
    local_pool_t *local = context;
    g_free(local->block);
    *local = (local_pool_t){ g_try_malloc0(size), size };
    *block = local->block;
    return *block ? NTC_OK : ntc_fail(err, NTC_ENOMEM, "no memory for a dataset of %zu bytes", size);
}

static int seal_dataset(void *context, const void **block, ntc_error_t *)
{
    *block = ((local_pool_t *)context)->block;
    return NTC_OK;
}

static int run_tasks(void *context, GBytes *const *requests, size_t count, worker_pool_reply_fn *on_reply,
                     void *user_data, ntc_error_t *err)
{
    const local_pool_t *local = context;
    int ret = NTC_OK;
    for (size_t i = 0; i < count && ret == NTC_OK; i++) {
        g_autoptr(GBytes) reply = nullptr;
        ret = task_run(local->block, local->size, g_bytes_get_data(requests[i], nullptr),
                       g_bytes_get_size(requests[i]), &reply, err);
        if (ret == NTC_OK)
            ret = on_reply(user_data, i, g_bytes_get_data(reply, nullptr), g_bytes_get_size(reply), err);
    }
    return ret;
}

worker_pool_t local_pool_new(void)
{
    return (worker_pool_t){ g_new0(local_pool_t, 1), allocate_dataset, seal_dataset, run_tasks };
}

void local_pool_free(worker_pool_t *pool)
{
    g_free(((local_pool_t *)pool->context)->block);
    g_free(pool->context);
}
