#include "io/stream.h"

#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/stop_signal.h"
#include "io/codec.h"
#include "io/input_registry.h"

enum {
    BLOCK_SIZE = 128 << 10 /* Fits in the L2 cache. */
};

struct stream {
    char *name;
    int fd;
    uint64_t position, size;
    const codec_t *codec; /* nullptr if uncompressed. */
    void *decoder;        /* Codec state; nullptr between members. */
    bool is_corrupt;
    codec_io_t io;
    uint8_t raw[BLOCK_SIZE], decompressed[BLOCK_SIZE];
};

/* Reads into `raw` at `offset`. Returns the number of bytes read, or an error code. */
static ssize_t fill_buffer(stream_t *stream, size_t offset, ntc_error_t *err)
{
    bool is_regular_file = stream->size > 0;
    if (is_regular_file ? stop_signal_is_received() : !stop_signal_wait_readable(stream->fd))
        return ntc_fail(err, NTC_EFAILED, "%s: interrupted by a signal", stream->name);
    ssize_t bytes_read = TEMP_FAILURE_RETRY(read(stream->fd, stream->raw + offset, BLOCK_SIZE - offset));
    if (bytes_read < 0)
        return ntc_fail_errno(err, "%s: cannot read", stream->name);
    stream->position += bytes_read;
    stream->io.in = stream->raw;
    stream->io.in_remaining = offset + bytes_read;
    return bytes_read;
}

static int detect_codec(stream_t *stream, ntc_error_t *err)
{
    struct stat info;
    if (fstat(stream->fd, &info) == 0 && S_ISREG(info.st_mode))
        stream->size = info.st_size;

    ssize_t bytes_read = 1;
    while (bytes_read > 0 && stream->io.in_remaining < CODEC_MAGIC_MAX)
        bytes_read = fill_buffer(stream, stream->io.in_remaining, err);
    if (bytes_read < 0)
        return (int)bytes_read;
    stream->codec = codec_find(stream->raw, stream->io.in_remaining);
    if (stream->codec && !stream->codec->create_decoder)
        return ntc_fail(err, NTC_EINPUT,
                        "%s: this is a %s file; decompress it first (supported: gzip, zstd, xz, bzip2)",
                        stream->name, stream->codec->name);
    return NTC_OK;
}

static int set_open_error(const char *path, ntc_error_t *err)
{
    int code = ntc_fail_errno(err, "%s: cannot open", path);
    if (code == -ENOENT)
        ntc_error_set(err, "%s; check the path", err->text);
    else if (code == -EACCES)
        ntc_error_set(err, "%s; run as a user with read permission", err->text);
    return code;
}

int stream_open(const char *path, stream_t **out, ntc_error_t *err)
{
    bool is_stdin = strcmp(path, "-") == 0;
    /* With O_NONBLOCK, the wait for a FIFO's writer is in fill_buffer, where a stop signal ends it. */
    int fd =
        is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return set_open_error(path, err);
    if (!is_stdin)
        fcntl(fd, F_SETFL, 0);
    input_registry_add_fd(fd);

    stream_t *stream = g_new(stream_t, 1);
    memset(stream, 0,
           offsetof(stream_t, raw)); /* Skip the buffers: a small file touches few of their pages. */
    stream->name = g_strdup(is_stdin ? "standard input" : path);
    stream->fd = fd;
    int ret = detect_codec(stream, err);
    if (ret != NTC_OK) {
        stream_close(stream);
        return ret;
    }
    *out = stream;
    return NTC_OK;
}

void stream_close(stream_t *stream)
{
    if (!stream)
        return;
    if (stream->decoder)
        stream->codec->free_decoder(stream->decoder);
    close(stream->fd);
    g_free(stream->name);
    g_free(stream);
}

/* Runs the decoder once on the buffered input, and returns the output size. */
static size_t decompress_block(stream_t *stream)
{
    codec_io_t *io = &stream->io;
    if (!stream->decoder) {
        for (; io->in_remaining > 0 && *io->in == 0; io->in_remaining--) /* Padding after a member. */
            io->in++;
        if (io->in_remaining == 0)
            return 0;
        stream->decoder = stream->codec->create_decoder();
    }
    io->out = stream->decompressed;
    io->out_remaining = BLOCK_SIZE;
    codec_result_t result = stream->codec->decompress(stream->decoder, io);
    stream->is_corrupt = result == CODEC_CORRUPT;
    if (result == CODEC_END)
        stream->codec->free_decoder(g_steal_pointer(&stream->decoder));
    return BLOCK_SIZE - io->out_remaining;
}

static ssize_t read_decompressed_block(stream_t *stream, ntc_error_t *err)
{
    while (!stream->is_corrupt) {
        size_t size = decompress_block(stream);
        if (size > 0)
            return (ssize_t)size;
        if (stream->is_corrupt || stream->io.in_remaining > 0)
            continue;
        ssize_t bytes_read = fill_buffer(stream, 0, err);
        if (bytes_read == 0 && stream->decoder)
            return ntc_fail(err, NTC_EINPUT, "%s: the %s data is truncated", stream->name,
                            stream->codec->name);
        if (bytes_read <= 0)
            return bytes_read;
    }
    return ntc_fail(err, NTC_EINPUT, "%s: the %s data is corrupt", stream->name, stream->codec->name);
}

ssize_t stream_read_block(stream_t *stream, const uint8_t **block, ntc_error_t *err)
{
    if (stream->codec) {
        *block = stream->decompressed;
        return read_decompressed_block(stream, err);
    }
    ssize_t size =
        stream->io.in_remaining > 0 ? (ssize_t)stream->io.in_remaining : fill_buffer(stream, 0, err);
    stream->io.in_remaining = 0;
    *block = stream->raw;
    return size;
}

uint64_t stream_get_position(const stream_t *stream)
{
    return stream->position;
}

uint64_t stream_get_size(const stream_t *stream)
{
    return stream->size;
}
