#include "io/file.h"

#include <sys/stat.h>

#include "io/stream.h"

int file_read(const char *path, size_t max_bytes, GBytes **out, ntc_error_t *err)
{
    stream_t *stream = nullptr;
    int ret = stream_open(path, &stream, err);
    if (ret != NTC_OK)
        return ret;

    GString *content = g_string_new(nullptr);
    const uint8_t *block = nullptr;
    ssize_t size;
    while ((size = stream_read_block(stream, &block, err)) > 0 && (size_t)size <= max_bytes - content->len)
        g_string_append_len(content, (const char *)block, size);
    stream_close(stream);
    if (size == 0) {
        *out = g_string_free_to_bytes(content);
        return NTC_OK;
    }
    g_string_free(content, TRUE);
    return size < 0 ? (int)size
                    : ntc_fail(err, NTC_ELIMIT, "%s: larger than the limit of %zu bytes", path, max_bytes);
}

bool file_is_same(const char *path, const char *other_path)
{
    struct stat status, other;
    return stat(path, &status) == 0 && stat(other_path, &other) == 0 && S_ISREG(status.st_mode) &&
           status.st_dev == other.st_dev && status.st_ino == other.st_ino;
}
