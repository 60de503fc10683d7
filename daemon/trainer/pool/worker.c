#include "daemon/trainer/pool/worker.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "daemon/trainer/sandbox.h"

static bool send_all(int socket, const void *data, size_t size)
{
    for (size_t offset = 0; offset < size;) {
        ssize_t sent = send(socket, (const char *)data + offset, size - offset, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        offset += MAX(sent, 0);
    }
    return true;
}

static bool receive_all(int socket, void *data, size_t size)
{
    for (size_t offset = 0; offset < size;) {
        ssize_t received = recv(socket, (char *)data + offset, size - offset, MSG_WAITALL);
        if (received == 0 || (received < 0 && errno != EINTR))
            return false;
        offset += MAX(received, 0);
    }
    return true;
}

bool worker_send_message(int socket, const task_message_header_t *header, const void *payload)
{
    return send_all(socket, header, sizeof(*header)) && send_all(socket, payload, header->size);
}

bool worker_receive_message(int socket, task_message_header_t *header, GString *payload)
{
    return receive_all(socket, header, sizeof(*header)) &&
           receive_all(socket, g_string_set_size(payload, header->size)->str, header->size);
}

int worker_serve_tasks(ntc_error_t *err)
{
    /* If the parent has already exited, the socket returns EOF. */
    sandbox_set_parent_death_signal();
    prctl(PR_SET_NAME, "ntc-train");

    struct stat dataset_stat;
    int seals = fcntl(WORKER_DATASET_FD, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_WRITE) || fstat(WORKER_DATASET_FD, &dataset_stat) != 0)
        return ntc_fail(err, NTC_EUSAGE, WORKER_ARGUMENT " is only for the processes that ntc-train starts");
    void *dataset = mmap(nullptr, dataset_stat.st_size, PROT_READ, MAP_SHARED, WORKER_DATASET_FD, 0);
    if (dataset == MAP_FAILED)
        return ntc_fail_errno(err, "a worker cannot map the dataset");

    g_autoptr(GString) request = g_string_new(nullptr);
    task_message_header_t header;
    while (worker_receive_message(WORKER_SOCKET_FD, &header, request)) {
        g_autoptr(GBytes) reply =
            task_message_run_request(dataset, dataset_stat.st_size, request->str, request->len, &header);
        if (!worker_send_message(WORKER_SOCKET_FD, &header, g_bytes_get_data(reply, nullptr)))
            break;
    }
    munmap(dataset, dataset_stat.st_size);
    return NTC_OK;
}
