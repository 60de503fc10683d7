#include "daemon/trainer/pool/mpi_pool.h"

#include <mpi.h>
#include <sched.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/trainer/pool/task_message.h"

enum {
    CHUNK_BYTES = 1 << 30,     /* MPI counts are ints. */
    BATCH_TASKS_PER_RANK = 80, /* Bounds the number of replies buffered in memory. */
};

typedef enum {
    POOL_COMMAND_RESERVE,
    POOL_COMMAND_SEAL,
    POOL_COMMAND_RUN,
    POOL_COMMAND_STOP
} pool_command_t;

typedef struct {
    int rank, rank_count, local_rank, local_rank_count;
    MPI_Comm node_comm;
    MPI_Comm leader_comm; /* Local rank 0 of each node; MPI_COMM_NULL on the other ranks. */
    MPI_Win window;
    void *dataset;
    size_t dataset_size;
    cpu_set_t rank_cpus, node_cpus;
} mpi_pool_t;

/** Polls `request` with increasing sleeps. MPI's blocking calls busy-wait, which uses CPU time that working
 * ranks and threads need. */
static void wait_with_backoff(MPI_Request request)
{
    for (int done = 0, attempt = 0; MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE), !done;
         attempt++)
        if (attempt > 50)
            usleep(MIN(attempt, 2000));
}

/** Broadcasts from rank 0: command[0] is a pool_command_t and command[1] is its argument. */
static void broadcast_command(uint64_t command[2])
{
    MPI_Request request;
    MPI_Ibcast(command, 2, MPI_UINT64_T, 0, MPI_COMM_WORLD, &request);
    wait_with_backoff(request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void send_batch(const GString *batch, int destination_rank)
{
    uint64_t size = batch->len;
    MPI_Request request;
    MPI_Issend(&size, 1, MPI_UINT64_T, destination_rank, 0, MPI_COMM_WORLD, &request);
    wait_with_backoff(request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (size_t offset = 0; offset < size; offset += CHUNK_BYTES)
        MPI_Send(batch->str + offset, (int)MIN(size - offset, CHUNK_BYTES), MPI_BYTE, destination_rank, 0,
                 MPI_COMM_WORLD);
}

static void receive_batch(GString *batch, int source_rank)
{
    uint64_t size;
    MPI_Request request;
    MPI_Irecv(&size, 1, MPI_UINT64_T, source_rank, 0, MPI_COMM_WORLD, &request);
    wait_with_backoff(request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    g_string_set_size(batch, size);
    for (size_t offset = 0; offset < size; offset += CHUNK_BYTES)
        MPI_Recv(batch->str + offset, (int)MIN(size - offset, CHUNK_BYTES), MPI_BYTE, source_rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* A batch is a concatenation of task messages. */
static void append_message(GString *batch, const task_message_header_t *header, GBytes *payload)
{
    g_string_append_len(batch, (const char *)header, sizeof(*header));
    g_string_append_len(batch, g_bytes_get_data(payload, nullptr), (gssize)header->size);
}

static const char *read_message(const char **cursor, task_message_header_t *header)
{
    memcpy(header, *cursor, sizeof(*header));
    *cursor += sizeof(*header) + header->size;
    return *cursor - header->size;
}

/** Returns the minimum, over all nodes, of the bytes available for the dataset. Open MPI backs a shared
 * window with /dev/shm, and a rank that exceeds its free space is killed with no error message. */
static uint64_t get_dataset_capacity(const mpi_pool_t *pool)
{
    uint64_t capacity = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), min_capacity;
    struct statvfs shm_stat;
    if (pool->local_rank_count > 1 && statvfs("/dev/shm", &shm_stat) == 0)
        capacity = MIN(capacity, (uint64_t)shm_stat.f_bavail * shm_stat.f_frsize / 100 * 95);
    MPI_Allreduce(&capacity, &min_capacity, 1, MPI_UINT64_T, MPI_MIN, MPI_COMM_WORLD);
    return min_capacity;
}

static void release_window(mpi_pool_t *pool)
{
    if (pool->window != MPI_WIN_NULL)
        MPI_Win_free(&pool->window);
}

/** Collective. Returns the dataset capacity in bytes, and creates no window if `size` exceeds it. */
static uint64_t create_window(mpi_pool_t *pool, size_t size)
{
    release_window(pool);
    uint64_t capacity = get_dataset_capacity(pool);
    if (size > capacity)
        return capacity;
    MPI_Aint shared_size;
    int displacement_unit;
    MPI_Win_allocate_shared(pool->local_rank == 0 ? (MPI_Aint)size : 0, 1, MPI_INFO_NULL, pool->node_comm,
                            &pool->dataset, &pool->window);
    MPI_Win_shared_query(pool->window, 0, &shared_size, &displacement_unit, &pool->dataset);
    pool->dataset_size = size;
    /* Each local rank zeroes one slice, so that the page faults are handled in parallel. */
    size_t start = size * pool->local_rank / pool->local_rank_count;
    memset((char *)pool->dataset + start, 0, size * (pool->local_rank + 1) / pool->local_rank_count - start);
    MPI_Win_fence(0, pool->window);
    return capacity;
}

/** Collective. */
static void broadcast_dataset(const mpi_pool_t *pool)
{
    for (size_t offset = 0; pool->leader_comm != MPI_COMM_NULL && offset < pool->dataset_size;
         offset += CHUNK_BYTES)
        MPI_Bcast((char *)pool->dataset + offset, (int)MIN(pool->dataset_size - offset, CHUNK_BYTES),
                  MPI_BYTE, 0, pool->leader_comm);
    MPI_Win_fence(0, pool->window);
}

static void set_cpu_affinity(const cpu_set_t *cpus)
{
    sched_setaffinity(0, sizeof(*cpus), cpus);
}

static int reserve_dataset(void *context, size_t size, void **dataset, ntc_error_t *err)
{
    mpi_pool_t *pool = context;
    broadcast_command((uint64_t[]){ POOL_COMMAND_RESERVE, size });
    uint64_t capacity = create_window(pool, size);
    if (size > capacity)
        return ntc_fail(
            err, NTC_ELIMIT,
            "the dataset needs %.1f MB, but one node has only %.1f MB available in memory or /dev/shm",
            (double)size / 1e6, (double)capacity / 1e6);
    set_cpu_affinity(&pool->node_cpus);
    *dataset = pool->dataset;
    return NTC_OK;
}

static int seal_dataset(void *context, const void **dataset, ntc_error_t *)
{
    const mpi_pool_t *pool = context;
    set_cpu_affinity(&pool->rank_cpus);
    broadcast_command((uint64_t[]){ POOL_COMMAND_SEAL, 0 });
    broadcast_dataset(pool);
    *dataset = pool->dataset;
    return NTC_OK;
}

/* The tasks of one run have similar cost, so they are assigned round-robin. Rank 0 is last, because it also
 * coordinates. */
static size_t get_first_task_index(const mpi_pool_t *pool, int rank, size_t batch_start)
{
    return batch_start + (rank + pool->rank_count - 1) % pool->rank_count;
}

static int run_batch(const mpi_pool_t *pool, GBytes *const *requests, size_t start, size_t end,
                     const task_reply_handler_t *handler, ntc_error_t *err)
{
    g_autoptr(GString) batch = g_string_new(nullptr);
    task_message_header_t header;
    broadcast_command((uint64_t[]){ POOL_COMMAND_RUN, 0 });
    for (int rank = 1; rank < pool->rank_count; rank++) {
        g_string_truncate(batch, 0);
        for (size_t task = get_first_task_index(pool, rank, start); task < end; task += pool->rank_count)
            append_message(batch, &(task_message_header_t){ .size = g_bytes_get_size(requests[task]) },
                           requests[task]);
        send_batch(batch, rank);
    }

    int ret = NTC_OK;
    for (size_t task = get_first_task_index(pool, 0, start); task < end && ret == NTC_OK;
         task += pool->rank_count) {
        g_autoptr(GBytes) reply = task_message_run_request(pool->dataset, pool->dataset_size,
                                                           g_bytes_get_data(requests[task], nullptr),
                                                           g_bytes_get_size(requests[task]), &header);
        ret = task_message_deliver_reply(handler, task, &header, g_bytes_get_data(reply, nullptr), err);
    }

    /* Receive even after an error, or the other ranks would block indefinitely. */
    for (int rank = 1; rank < pool->rank_count; rank++) {
        receive_batch(batch, rank);
        const char *cursor = batch->str;
        for (size_t task = get_first_task_index(pool, rank, start); task < end && ret == NTC_OK;
             task += pool->rank_count) {
            const char *reply = read_message(&cursor, &header);
            ret = task_message_deliver_reply(handler, task, &header, reply, err);
        }
    }
    return ret;
}

static int run_tasks(void *context, GBytes *const *requests, size_t count, worker_pool_reply_fn *on_reply,
                     void *reply_context, ntc_error_t *err)
{
    const mpi_pool_t *pool = context;
    size_t batch_size = (size_t)BATCH_TASKS_PER_RANK * pool->rank_count;
    int ret = NTC_OK;
    for (size_t start = 0; start < count && ret == NTC_OK; start += batch_size)
        ret = run_batch(pool, requests, start, MIN(start + batch_size, count),
                        &(task_reply_handler_t){ on_reply, reply_context }, err);
    return ret;
}

static void serve_batch(const mpi_pool_t *pool)
{
    g_autoptr(GString) requests = g_string_new(nullptr);
    g_autoptr(GString) replies = g_string_new(nullptr);
    receive_batch(requests, 0);
    for (const char *cursor = requests->str; cursor < requests->str + requests->len;) {
        task_message_header_t header;
        const char *request = read_message(&cursor, &header);
        g_autoptr(GBytes) reply =
            task_message_run_request(pool->dataset, pool->dataset_size, request, header.size, &header);
        append_message(replies, &header, reply);
    }
    send_batch(replies, 0);
}

void mpi_pool_serve_tasks(const worker_pool_t *pool)
{
    for (uint64_t command[2]; broadcast_command(command), command[0] != POOL_COMMAND_STOP;) {
        if (command[0] == POOL_COMMAND_RESERVE)
            create_window(pool->context, command[1]);
        else if (command[0] == POOL_COMMAND_SEAL)
            broadcast_dataset(pool->context);
        else
            serve_batch(pool->context);
    }
}

worker_pool_t mpi_pool_new(void)
{
    mpi_pool_t *pool = g_new0(mpi_pool_t, 1);
    pool->window = MPI_WIN_NULL;
    MPI_Comm_rank(MPI_COMM_WORLD, &pool->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &pool->rank_count);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, pool->rank, MPI_INFO_NULL, &pool->node_comm);
    MPI_Comm_rank(pool->node_comm, &pool->local_rank);
    MPI_Comm_size(pool->node_comm, &pool->local_rank_count);
    MPI_Comm_split(MPI_COMM_WORLD, pool->local_rank == 0 ? 0 : MPI_UNDEFINED, pool->rank, &pool->leader_comm);

    sched_getaffinity(0, sizeof(cpu_set_t), &pool->rank_cpus);
    MPI_Allreduce(&pool->rank_cpus, &pool->node_cpus, sizeof(cpu_set_t), MPI_BYTE, MPI_BOR, pool->node_comm);
    if (pool->rank == 0)
        set_cpu_affinity(&pool->node_cpus);
    return (worker_pool_t){ pool, reserve_dataset, seal_dataset, run_tasks };
}

void mpi_pool_free(worker_pool_t *pool)
{
    mpi_pool_t *state = pool->context;
    if (state->rank == 0)
        broadcast_command((uint64_t[]){ POOL_COMMAND_STOP, 0 });
    release_window(state);
    if (state->leader_comm != MPI_COMM_NULL)
        MPI_Comm_free(&state->leader_comm);
    MPI_Comm_free(&state->node_comm);
    g_free(state);
}

unsigned mpi_pool_get_local_rank_count(const worker_pool_t *pool)
{
    return ((const mpi_pool_t *)pool->context)->local_rank_count;
}
