/* bench_pool memory|disk|text OPTION...: single-process ntc-train on a pool that times each task. After the
 * report it prints one line of JSON with, for each batch of tasks, the CPU seconds of each task and the
 * bytes transferred.
 *
 * "memory" is FSMS. The other modes are FSMM, which caches nothing between rounds: "disk" re-reads the
 * binned dataset from disk, and "text" also re-parses the table, as a MapReduce job would. */
#include <fcntl.h>
#include <jansson.h>
#include <time.h>
#include <unistd.h>

#include "daemon/trainer/run.h"
#include "learn/data/table_samples.h"

typedef struct {
    const trainer_options_t *options;
    bool from_disk, from_text;
    char *dataset_path;
    void *dataset;
    size_t dataset_size;
    json_t *runs;
} instrumented_pool_t;

static double get_cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int reserve_dataset(void *context, size_t dataset_size, void **dataset, ntc_error_t *)
{
    instrumented_pool_t *pool = context;
    pool->dataset_size = dataset_size;
    *dataset = pool->dataset = g_malloc0(dataset_size);
    return NTC_OK;
}

static int seal_dataset(void *context, const void **dataset, ntc_error_t *err)
{
    const instrumented_pool_t *pool = context;
    *dataset = pool->dataset;
    if (pool->from_disk &&
        !g_file_set_contents(pool->dataset_path, pool->dataset, (gssize)pool->dataset_size, nullptr))
        return ntc_fail(err, NTC_EFAILED, "%s: cannot write", pool->dataset_path);
    return NTC_OK;
}

static void drop_from_cache(const char *path)
{
    int fd = open(path, O_RDONLY);
    if (fd < 0)
        return;
    fdatasync(fd);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    close(fd);
}

static int reload_dataset(const instrumented_pool_t *pool, ntc_error_t *err)
{
    if (pool->from_text) {
        table_source_t source = trainer_options_get_table_source(pool->options);
        table_samples_t table;
        drop_from_cache(source.path);
        int ret = table_samples_load(&source, &table, err);
        if (ret != NTC_OK)
            return ret;
        samples_free(table.samples);
    }
    drop_from_cache(pool->dataset_path);
    FILE *file = fopen(pool->dataset_path, "r");
    bool is_complete = file && fread(pool->dataset, pool->dataset_size, 1, file) == 1;
    if (file)
        fclose(file);
    return is_complete ? NTC_OK : ntc_fail(err, NTC_EFAILED, "%s: cannot read", pool->dataset_path);
}

static int run_tasks(void *context, GBytes *const *requests, size_t count, worker_pool_reply_fn *on_reply,
                     void *reply_context, ntc_error_t *err)
{
    const instrumented_pool_t *pool = context;
    json_t *seconds = json_array();
    size_t bytes = 0;
    int ret = pool->from_disk ? reload_dataset(pool, err) : NTC_OK;
    for (size_t i = 0; i < count && ret == NTC_OK; i++) {
        g_autoptr(GBytes) reply = nullptr;
        double start = get_cpu_seconds();
        ret = task_run(pool->dataset, pool->dataset_size, g_bytes_get_data(requests[i], nullptr),
                       g_bytes_get_size(requests[i]), &reply, err);
        json_array_append_new(seconds, json_real(get_cpu_seconds() - start));
        if (ret == NTC_OK) {
            bytes += g_bytes_get_size(requests[i]) + g_bytes_get_size(reply);
            ret = on_reply(reply_context, i, g_bytes_get_data(reply, nullptr), g_bytes_get_size(reply), err);
        }
    }
    json_array_append_new(pool->runs, json_pack("{sosI}", "seconds", seconds, "bytes", (json_int_t)bytes));
    return ret;
}

int main(int argc, char **argv)
{
    ntc_error_t err;
    trainer_options_t options;
    if (argc < 2)
        return NTC_EXIT_USAGE;
    instrumented_pool_t pool = { &options, strcmp(argv[1], "memory") != 0, strcmp(argv[1], "text") == 0,
                                 .runs = json_array() };
    int ret = trainer_options_parse(argc - 1, argv + 1, &options, &err);
    if (ret == NTC_OK) {
        pool.dataset_path = g_strconcat(options.output, ".dataset", nullptr);
        ret = run_trainer("bench_pool", &options,
                          &(worker_pool_t){ &pool, reserve_dataset, seal_dataset, run_tasks }, &err);
        json_dumpf(pool.runs, stdout, 0);
        if (pool.from_disk)
            unlink(pool.dataset_path);
    }
    json_decref(pool.runs);
    g_free(pool.dataset_path);
    g_free(pool.dataset);
    trainer_options_clear(&options);
    return ntc_error_to_exit_status(ret, &err);
}
