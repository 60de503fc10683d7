#include "daemon/trainer/pool/process_pool.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/trainer/pool/worker.h"

typedef struct {
    pid_t pid; /* 0 once the process has been reaped. */
    int socket;
    size_t task_index;
} worker_process_t;

typedef struct {
    unsigned target_count, started_count;
    worker_process_t *workers;
    int dataset_fd;
    void *dataset;
    size_t dataset_size;
} process_pool_t;

static int kill_worker(worker_process_t *worker)
{
    int status = 0;
    if (worker->pid > 0) {
        kill(worker->pid, SIGKILL);
        waitpid(worker->pid, &status, 0);
    }
    worker->pid = 0;
    return status;
}

static void unmap_dataset(process_pool_t *pool)
{
    if (pool->dataset)
        munmap(pool->dataset, pool->dataset_size);
    pool->dataset = nullptr;
}

static void release_resources(process_pool_t *pool)
{
    for (; pool->started_count > 0; pool->started_count--) {
        kill_worker(&pool->workers[pool->started_count - 1]);
        close(pool->workers[pool->started_count - 1].socket);
    }
    unmap_dataset(pool);
    if (pool->dataset_fd >= 0)
        close(pool->dataset_fd);
    pool->dataset_fd = -1;
}

static bool map_dataset(process_pool_t *pool, int protection)
{
    void *dataset = mmap(nullptr, pool->dataset_size, protection, MAP_SHARED, pool->dataset_fd, 0);
    pool->dataset = dataset == MAP_FAILED ? nullptr : dataset;
    return pool->dataset;
}

/** Moves `fd` above WORKER_DATASET_FD, so that one dup2 in the worker cannot overwrite the source of the
 * other. */
static int move_above_worker_fds(int fd)
{
    if (fd < 0)
        return fd;
    int new_fd = fcntl(fd, F_DUPFD_CLOEXEC, WORKER_DATASET_FD + 1);
    close(fd);
    return new_fd;
}

static int reserve_dataset(void *context, size_t dataset_size, void **dataset, ntc_error_t *err)
{
    process_pool_t *pool = context;
    release_resources(pool);
    pool->dataset_size = dataset_size;
    pool->dataset_fd = move_above_worker_fds(memfd_create("ntc-dataset", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (pool->dataset_fd < 0 || ftruncate(pool->dataset_fd, (off_t)dataset_size) != 0 ||
        !map_dataset(pool, PROT_READ | PROT_WRITE))
        return ntc_fail_errno(err, "cannot allocate %zu MB of shared memory for the dataset",
                              dataset_size / 1000000);
    *dataset = pool->dataset;
    return NTC_OK;
}

/** Returns 0 or an errno value. */
static int spawn_worker(pid_t *pid, int socket, int dataset_fd)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, WORKER_SOCKET_FD);
    posix_spawn_file_actions_adddup2(&actions, dataset_fd, WORKER_DATASET_FD);
    /* The daemon waits for EOF on its pipes, so a worker must not inherit them. */
    posix_spawn_file_actions_addclosefrom_np(&actions, WORKER_DATASET_FD + 1);
    /* Use /proc/self/exe, not the path: an upgrade may have replaced the file, and a worker must be the same
     * build. */
    int code = posix_spawn(pid, "/proc/self/exe", &actions, nullptr,
                           (char *[]){ program_invocation_name, WORKER_ARGUMENT, nullptr }, environ);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

static int start_worker(process_pool_t *pool, ntc_error_t *err)
{
    int socket_fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, socket_fds) != 0)
        return ntc_fail_errno(err, "cannot start a worker");
    worker_process_t *worker = &pool->workers[pool->started_count++];
    *worker = (worker_process_t){ .socket = socket_fds[0] };
    int code = spawn_worker(&worker->pid, socket_fds[1], pool->dataset_fd);
    close(socket_fds[1]);
    return code ? ntc_fail(err, -code, "cannot start a worker: %s", strerror(code)) : NTC_OK;
}

static int seal_dataset(void *context, const void **dataset, ntc_error_t *err)
{
    process_pool_t *pool = context;
    unmap_dataset(pool); /* F_SEAL_WRITE fails while a writable mapping exists. */
    if (fcntl(pool->dataset_fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0 ||
        !map_dataset(pool, PROT_READ))
        return ntc_fail_errno(err, "cannot seal the dataset");
    *dataset = pool->dataset;

    int ret = NTC_OK;
    while (ret == NTC_OK && pool->started_count < pool->target_count)
        ret = start_worker(pool, err);
    return ret;
}

static int set_worker_exit_error(worker_process_t *worker, ntc_error_t *err)
{
    pid_t pid = worker->pid;
    int status = kill_worker(worker);
    if (!WIFSIGNALED(status))
        return ntc_fail(err, NTC_EFAILED, "worker %d exited with status %d; no model was written", pid,
                        WEXITSTATUS(status));
    return ntc_fail(err, NTC_EFAILED, "worker %d was killed by signal %d (%s)%s; no model was written", pid,
                    WTERMSIG(status), strsignal(WTERMSIG(status)),
                    WTERMSIG(status) == SIGKILL ? ", possibly out of memory" : "");
}

typedef struct {
    GBytes *const *requests;
    size_t count, sent_count, reply_count;
    task_reply_handler_t handler;
    GString *reply;
} task_batch_t;

static int send_next_task(worker_process_t *worker, task_batch_t *batch, ntc_error_t *err)
{
    if (batch->sent_count == batch->count)
        return NTC_OK;
    worker->task_index = batch->sent_count++;
    GBytes *request = batch->requests[worker->task_index];
    task_message_header_t header = { .size = g_bytes_get_size(request) };
    return worker_send_message(worker->socket, &header, g_bytes_get_data(request, nullptr))
               ? NTC_OK
               : set_worker_exit_error(worker, err);
}

static int receive_reply(worker_process_t *worker, task_batch_t *batch, ntc_error_t *err)
{
    task_message_header_t header;
    if (!worker_receive_message(worker->socket, &header, batch->reply))
        return set_worker_exit_error(worker, err);
    size_t task_index = worker->task_index;
    batch->reply_count++;
    /* Send the next task first, so that the worker is not idle while this reply is processed. */
    int ret = send_next_task(worker, batch, err);
    return ret != NTC_OK
               ? ret
               : task_message_deliver_reply(&batch->handler, task_index, &header, batch->reply->str, err);
}

static int run_tasks(void *context, GBytes *const *requests, size_t count, worker_pool_reply_fn *on_reply,
                     void *reply_context, ntc_error_t *err)
{
    process_pool_t *pool = context;
    g_autoptr(GString) reply = g_string_new(nullptr);
    g_autofree struct pollfd *poll_fds = g_new(struct pollfd, pool->started_count);
    task_batch_t batch = { requests, count, .handler = { on_reply, reply_context }, .reply = reply };
    int ret = NTC_OK;
    for (unsigned i = 0; i < pool->started_count && ret == NTC_OK; i++) {
        poll_fds[i] = (struct pollfd){ pool->workers[i].socket, POLLIN };
        ret = send_next_task(&pool->workers[i], &batch, err);
    }
    while (ret == NTC_OK && batch.reply_count < count) {
        if (TEMP_FAILURE_RETRY(poll(poll_fds, pool->started_count, -1)) < 0)
            return ntc_fail_errno(err, "cannot wait for the workers");
        for (unsigned i = 0; i < pool->started_count && ret == NTC_OK; i++)
            if (poll_fds[i].revents)
                ret = receive_reply(&pool->workers[i], &batch, err);
    }
    return ret;
}

worker_pool_t process_pool_new(unsigned worker_count)
{
    process_pool_t *pool = g_new(process_pool_t, 1);
    *pool = (process_pool_t){ .target_count = worker_count,
                              .workers = g_new(worker_process_t, worker_count),
                              .dataset_fd = -1 };
    return (worker_pool_t){ pool, reserve_dataset, seal_dataset, run_tasks };
}

void process_pool_free(worker_pool_t *pool)
{
    process_pool_t *state = pool->context;
    release_resources(state);
    g_free(state->workers);
    g_free(state);
}
