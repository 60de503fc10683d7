#include "daemon/jobs/trainer_process.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* The file descriptors that ntc-train inherits. */
#define STATUS_FD 3
#define BASE_MODEL_FD 4
#define OUTPUT_MODEL_FD 5
#define FD_PATH(fd) ("/dev/fd/" G_STRINGIFY(fd))

enum {
    FD_LIMIT = OUTPUT_MODEL_FD + 1
};

struct trainer_process {
    trainer_process_options_t options;
    trainer_process_state_t state;
    pid_t leader_pid; /* 0 once all processes of the group have been reaped. */
    bool has_error_message;
    int wait_status;
    struct event *sigchld_event;
    struct bufferevent *status_pipe, *model_pipe;
    unsigned open_pipe_count;
};

/* `line` is "progress DONE TOTAL STAGE", "better 1|0 MESSAGE" or "error MESSAGE". */
static void parse_status_line(trainer_process_t *process, char *line)
{
    trainer_process_state_t *state = &process->state;
    char *arguments = line;
    const char *keyword = strsep(&arguments, " ");
    if (!arguments)
        return;
    if (g_str_equal(keyword, "progress")) {
        state->done = g_ascii_strtoull(arguments, &arguments, 10);
        state->total = g_ascii_strtoull(arguments, &arguments, 10);
        g_strlcpy(state->stage, g_strchug(arguments), sizeof(state->stage));
    } else if (g_str_equal(keyword, "better")) {
        state->passes_gate = g_ascii_strtoull(arguments, &arguments, 10) == 1;
        g_strlcpy(state->message, g_strchug(arguments), sizeof(state->message));
    } else if (g_str_equal(keyword, "error")) {
        process->has_error_message = true;
        g_strlcpy(state->message, arguments, sizeof(state->message));
    }
}

static void on_status_readable(struct bufferevent *stream, void *context)
{
    for (char *line; (line = evbuffer_readln(bufferevent_get_input(stream), nullptr, EVBUFFER_EOL_LF));) {
        parse_status_line(context, line);
        free(line);
    }
}

static void finish_if_exited(trainer_process_t *process)
{
    if (process->leader_pid || process->open_pipe_count > 0)
        return;
    trainer_process_state_t *state = &process->state;
    int status = process->wait_status;
    if (status == 0) {
        struct evbuffer *file = bufferevent_get_input(process->model_pipe);
        state->model = g_bytes_new(evbuffer_pullup(file, -1), evbuffer_get_length(file));
    } else if (WIFSIGNALED(status)) {
        g_snprintf(state->message, sizeof(state->message), "ntc-train was killed by signal %d (%s)",
                   WTERMSIG(status), g_strsignal(WTERMSIG(status)));
    } else if (!process->has_error_message) {
        g_snprintf(state->message, sizeof(state->message),
                   "ntc-train exited with status %d; see the daemon's log for the cause",
                   WEXITSTATUS(status));
    }
    process->options.on_exit(process->options.context);
}

static void on_pipe_closed(struct bufferevent *, short, void *context)
{
    trainer_process_t *process = context;
    process->open_pipe_count--;
    finish_if_exited(process);
}

/* Workers that outlive the group leader are reparented to the daemon, which is a subreaper. */
static void reap_children(trainer_process_t *process, int flags)
{
    int status;
    for (pid_t pid; process->leader_pid && (pid = waitpid(-process->leader_pid, &status, flags)) != 0;) {
        if (pid == process->leader_pid) {
            process->wait_status = status;
            trainer_process_kill(process);
        } else if (pid < 0 && errno != EINTR) {
            process->leader_pid = 0;
        }
    }
}

static void on_child_exit(int, short, void *context)
{
    trainer_process_t *process = context;
    if (!process->leader_pid)
        return;
    reap_children(process, WNOHANG);
    finish_if_exited(process);
}

/* Moves `fd` to FD_LIMIT or above, so that one dup2 in the child cannot close the source of another. */
static int move_above_child_fds(int fd)
{
    int new_fd = fcntl(fd, F_DUPFD_CLOEXEC, FD_LIMIT);
    close(fd);
    return new_fd;
}

/* open_pipe and create_model_memfd return the descriptor for the child, or -1. */
static int open_pipe(trainer_process_t *process, struct event_base *loop, bufferevent_data_cb on_data,
                     struct bufferevent **out)
{
    int pipe_fds[2];
    if (pipe2(pipe_fds, O_CLOEXEC) != 0)
        return -1;
    evutil_make_socket_nonblocking(pipe_fds[0]);
    *out = bufferevent_socket_new(loop, pipe_fds[0], BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(*out, on_data, nullptr, on_pipe_closed, process);
    bufferevent_enable(*out, EV_READ);
    process->open_pipe_count++;
    return move_above_child_fds(pipe_fds[1]);
}

static int create_model_memfd(const model_t *model)
{
    int fd = memfd_create("base-model", MFD_CLOEXEC);
    if (fd < 0)
        return -1;
    size_t size;
    const void *data = g_bytes_get_data(model_get_bytes(model), &size);
    if (pwrite(fd, data, size, 0) == (ssize_t)size)
        return move_above_child_fds(fd);
    close(fd);
    return -1;
}

static int spawn_process(char **argv, const int fds[FD_LIMIT], pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = STATUS_FD; fd < FD_LIMIT; fd++)
        posix_spawn_file_actions_adddup2(&actions, fds[fd], fd);
    /* libpcap's sockets lack FD_CLOEXEC, and the trainer must not be able to capture. */
    posix_spawn_file_actions_addclosefrom_np(&actions, FD_LIMIT);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);

    sigset_t all_signals;
    sigfillset(&all_signals);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all_signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

    int error = posix_spawn(pid, argv[0], &actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static int launch_trainer(trainer_process_t *process, const int fds[FD_LIMIT], ntc_error_t *err)
{
    g_autofree char *executable_path = g_file_read_link("/proc/self/exe", nullptr);
    if (!executable_path)
        return ntc_fail(err, NTC_EFAILED, "cannot find ntc-train, since /proc is not mounted");
    g_autofree char *directory = g_path_get_dirname(executable_path);
    g_autofree char *program = g_build_filename(directory, "ntc-train", nullptr);
    g_autofree char *workers_option = g_strdup_printf("--workers=%u", process->options.worker_count);
    g_autofree char *forget_option = g_strconcat("--forget=", process->options.forget, nullptr);
    char *argv[] = {
        program,
        "--db",
        (char *)process->options.db_path,
        "--model",
        FD_PATH(BASE_MODEL_FD),
        "-o",
        FD_PATH(OUTPUT_MODEL_FD),
        "--job-fd",
        G_STRINGIFY(STATUS_FD),
        nullptr, /* Two optional arguments and the terminator. */
        nullptr,
        nullptr,
    };
    size_t argument_count = g_strv_length(argv);
    if (process->options.worker_count)
        argv[argument_count++] = workers_option;
    if (*process->options.forget)
        argv[argument_count] = forget_option;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    errno = spawn_process(argv, fds, &process->leader_pid);
    return errno == 0 ? NTC_OK : ntc_fail_errno(err, "cannot start %s", program);
}

int trainer_process_start(struct event_base *loop, const trainer_process_options_t *options,
                          trainer_process_t **out, ntc_error_t *err)
{
    trainer_process_t *process = g_new(trainer_process_t, 1);
    *process = (trainer_process_t){ .options = *options, .state.stage = "starting" };
    process->sigchld_event = evsignal_new(loop, SIGCHLD, on_child_exit, process);
    evsignal_add(process->sigchld_event, nullptr);

    int fds[FD_LIMIT];
    fds[STATUS_FD] = open_pipe(process, loop, on_status_readable, &process->status_pipe);
    fds[OUTPUT_MODEL_FD] = open_pipe(process, loop, nullptr, &process->model_pipe);
    fds[BASE_MODEL_FD] = create_model_memfd(options->base_model);
    int ret = fds[STATUS_FD] < 0 || fds[OUTPUT_MODEL_FD] < 0 || fds[BASE_MODEL_FD] < 0
                  ? ntc_fail_errno(err, "cannot start ntc-train")
                  : launch_trainer(process, fds, err);
    for (int fd = STATUS_FD; fd < FD_LIMIT; fd++)
        if (fds[fd] >= 0)
            close(fds[fd]);

    if (ret == NTC_OK)
        *out = process;
    else
        trainer_process_free(process);
    return ret;
}

const trainer_process_state_t *trainer_process_get_state(const trainer_process_t *process)
{
    return &process->state;
}

void trainer_process_kill(trainer_process_t *process)
{
    if (process->leader_pid)
        kill(-process->leader_pid, SIGKILL);
}

void trainer_process_free(trainer_process_t *process)
{
    if (!process)
        return;
    trainer_process_kill(process);
    reap_children(process, 0);
    event_free(process->sigchld_event);
    g_clear_pointer(&process->status_pipe, bufferevent_free);
    g_clear_pointer(&process->model_pipe, bufferevent_free);
    g_bytes_unref(process->state.model);
    g_free(process);
}
