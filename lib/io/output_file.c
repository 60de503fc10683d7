#include "io/output_file.h"

#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/stop_signal.h"
#include "io/input_registry.h"

/* The named temporary file that a fatal signal deletes. A program writes one file at a time. */
static const char *_Atomic path_to_delete;

static void delete_and_terminate(int signal_number)
{
    const char *path = path_to_delete;
    if (path)
        unlink(path);
    raise(signal_number);
}

static void catch_if_fatal(int signal_number)
{
    struct sigaction action;
    if (sigaction(signal_number, nullptr, &action) == 0 && action.sa_handler == SIG_DFL)
        sigaction(signal_number,
                  &(struct sigaction){ .sa_handler = delete_and_terminate, .sa_flags = SA_RESETHAND },
                  nullptr);
}

static void delete_on_fatal_signal(const char *path)
{
    path_to_delete = path;
    for (size_t i = 0; i < STOP_SIGNAL_COUNT; i++)
        catch_if_fatal(STOP_SIGNALS[i]);
    catch_if_fatal(SIGPIPE);
    catch_if_fatal(SIGXFSZ);
}

static void clear_temporary_path(output_file_t *file)
{
    path_to_delete = nullptr;
    g_clear_pointer(&file->temporary_path, g_free);
}

static int open_temporary_file(output_file_t *file, unsigned flags, mode_t mode)
{
    g_autofree char *directory = g_path_get_dirname(file->path);
    file->temporary_path = g_strdup_printf("%s.part-%08x", file->path, arc4random());
    /* The kernel deletes an unnamed file even after SIGKILL, but some file systems have none. */
    int fd = flags & OUTPUT_NAMED ? -1 : open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    file->is_unnamed = fd >= 0;
    delete_on_fatal_signal(file->temporary_path);
    return fd >= 0 ? fd : open(file->temporary_path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
}

static int open_target(output_file_t *file, const char *path, unsigned flags)
{
    if (strcmp(path, "-") == 0) {
        file->path = g_strdup("standard output");
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    }
    struct stat existing;
    bool exists = stat(path, &existing) == 0;
    if (exists && !S_ISREG(existing.st_mode)) {
        file->path = g_strdup(path);
        return open(path, O_WRONLY | O_CLOEXEC);
    }

    file->replaces_file = exists;
    file->path = realpath(path, nullptr) ?: g_strdup(path); /* Replace a symlink's target, not the symlink. */
    int fd = open_temporary_file(file, flags, exists ? 0600 : flags & OUTPUT_PUBLIC ? 0666 : 0640);
    if (fd >= 0 && exists) {
        /* The group's permissions must not pass to another group. */
        bool has_same_group =
            fchown(fd, existing.st_uid, existing.st_gid) == 0 || fchown(fd, -1, existing.st_gid) == 0;
        fchmod(fd, existing.st_mode & (has_same_group || existing.st_mode & S_IROTH ? 0777 : 0700));
    }
    return fd;
}

int output_file_check_not_input(const char *path, ntc_error_t *err)
{
    if (input_registry_contains(path))
        return ntc_fail(err, NTC_EUSAGE,
                        "%s: that file is also an input of this command; choose another name", path);
    return NTC_OK;
}

int output_file_open(output_file_t *file, const char *path, unsigned flags, ntc_error_t *err)
{
    *file = (output_file_t){};
    int ret = output_file_check_not_input(path, err);
    if (ret != NTC_OK)
        return ret;
    int fd = open_target(file, path, flags);
    file->stream = fd < 0 ? nullptr : fdopen(fd, "w");
    if (file->stream)
        return NTC_OK;
    ret = ntc_fail_errno(err, "%s: cannot write", path);
    if (fd >= 0)
        close(fd);
    output_file_discard(file);
    return ret;
}

/* Makes a rename durable. Errors are ignored: some file systems cannot fsync a directory, and the file is
 * complete in either case. */
static void sync_parent_directory(const char *path)
{
    g_autofree char *directory = g_path_get_dirname(path);
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}

static bool replace_target(output_file_t *file)
{
    int fd = fileno(file->stream);
    g_autofree char *fd_path = g_strdup_printf("/proc/self/fd/%d", fd);
    if (fsync(fd) != 0 ||
        (file->is_unnamed &&
         linkat(AT_FDCWD, fd_path, AT_FDCWD, file->temporary_path, AT_SYMLINK_FOLLOW) != 0) ||
        rename(file->temporary_path, file->path) != 0)
        return false;
    clear_temporary_path(file);
    sync_parent_directory(file->path);
    return true;
}

int output_file_commit(output_file_t *file, ntc_error_t *err)
{
    /* Checked again, because inputs may have been opened after the output. */
    int ret = file->temporary_path ? output_file_check_not_input(file->path, err) : NTC_OK;
    if (ret == NTC_OK && (fflush(file->stream) != 0 || ferror(file->stream) ||
                          (file->temporary_path && !replace_target(file))))
        ret = ntc_fail_errno(err, "%s: cannot write", file->path);
    output_file_discard(file);
    return ret;
}

void output_file_discard(output_file_t *file)
{
    if (file->stream)
        fclose(file->stream);
    if (file->temporary_path) {
        unlink(file->temporary_path);
        clear_temporary_path(file);
    }
    g_free(file->path);
    *file = (output_file_t){};
}

int output_file_write_all(const char *path, const void *data, size_t size, unsigned flags, ntc_error_t *err)
{
    output_file_t file;
    int ret = output_file_open(&file, path, flags, err);
    if (ret != NTC_OK)
        return ret;
    fwrite(data, 1, size, file.stream);
    return output_file_commit(&file, err);
}
