#include "io/input_registry.h"

#include <fcntl.h>
#include <glib.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/stat.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GHashTable *file_ids; /* A set of the strings that format_file_id returns. */

/* The parameters are those of statx. Returns nullptr unless they name a regular file. The id has the creation
 * time, because a new file may reuse the inode number of a deleted one. */
static char *format_file_id(int fd, const char *path, int flags)
{
    struct statx status;
    if (statx(fd, path, flags, STATX_TYPE | STATX_INO | STATX_BTIME, &status) != 0 ||
        !S_ISREG(status.stx_mode))
        return nullptr;
    struct statx_timestamp created =
        status.stx_mask & STATX_BTIME ? status.stx_btime : (struct statx_timestamp){};
    return g_strdup_printf("%x:%x:%jx:%jx:%x", status.stx_dev_major, status.stx_dev_minor,
                           (uintmax_t)status.stx_ino, (uintmax_t)created.tv_sec, created.tv_nsec);
}

/* Takes ownership of file_id, which may be nullptr. */
static void add_file_id(char *file_id)
{
    if (!file_id)
        return;
    pthread_mutex_lock(&lock);
    file_ids = file_ids ?: g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_hash_table_add(file_ids, file_id);
    pthread_mutex_unlock(&lock);
}

void input_registry_add_path(const char *path)
{
    add_file_id(format_file_id(AT_FDCWD, path, 0));
}

void input_registry_add_fd(int fd)
{
    add_file_id(format_file_id(fd, "", AT_EMPTY_PATH));
}

bool input_registry_contains(const char *path)
{
    g_autofree char *file_id = format_file_id(AT_FDCWD, path, 0);
    pthread_mutex_lock(&lock);
    bool is_input = file_id && file_ids && g_hash_table_contains(file_ids, file_id);
    pthread_mutex_unlock(&lock);
    return is_input;
}
