#include "export/json_output.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/output_file.h"
#include "record/fields.h"

typedef struct {
    export_output_t output;
    char *path;
    int fd; /* -1 while the file is closed. */
    bool is_regular_file;
    bool needs_newline; /* The file ends in an incomplete line, as after a crash. */

    GString *buffer;     /* The lines that are not completely written. */
    size_t partial_size; /* The bytes of the first line that are written. */
    FILE *stream;        /* Appends to `buffer`. */
    writer_t *writer;
} json_output_t;

static bool has_incomplete_last_line(const char *path, off_t size)
{
    char last_byte = '\n';
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_incomplete = size > 0 && pread(fd, &last_byte, 1, size - 1) == 1 && last_byte != '\n';
    close(fd);
    return is_incomplete;
}

static int open_file(json_output_t *json, ntc_error_t *err)
{
    json->fd = open(json->path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0640);
    if (json->fd < 0 && errno == ENXIO)
        return ntc_fail(err, -ENXIO, "no process reads from %s", json->path);
    if (json->fd < 0)
        return ntc_fail_errno(err, "cannot open %s", json->path);
    struct stat status;
    json->is_regular_file = fstat(json->fd, &status) == 0 && S_ISREG(status.st_mode);
    json->needs_newline = json->is_regular_file && has_incomplete_last_line(json->path, status.st_size);
    return NTC_OK;
}

/* Removes an incomplete last line from the file, so that the next file receives the whole line. */
static void close_file(json_output_t *json)
{
    if (json->fd < 0)
        return;
    if (json->is_regular_file && json->partial_size > 0) {
        off_t line_offset = lseek(json->fd, 0, SEEK_CUR) - (off_t)json->partial_size;
        json->needs_newline = ftruncate(json->fd, line_offset) != 0;
    }
    json->partial_size = 0;
    close(json->fd);
    json->fd = -1;
}

/* Accounts for `size` more written bytes, and removes the completed lines from the buffer. */
static void consume_bytes(json_output_t *json, size_t size)
{
    const char *line = json->buffer->str, *end = line + json->partial_size + size;
    for (const char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1)
        json->output.written_count++;
    json->partial_size = end - line;
    g_string_erase(json->buffer, 0, line - json->buffer->str);
}

static int write_buffer(json_output_t *json, ntc_error_t *err)
{
    while (json->buffer->len > 0) {
        ssize_t size = json->needs_newline ? write(json->fd, "\n", 1)
                                           : write(json->fd, json->buffer->str + json->partial_size,
                                                   json->buffer->len - json->partial_size);
        if (size < 0 && errno != EAGAIN)
            return ntc_fail_errno(err, "cannot write to %s", json->path);
        if (size < 0 && poll(&(struct pollfd){ json->fd, POLLOUT }, 1, EXPORT_POLL_TIMEOUT_MS) <= 0)
            return ntc_fail(err, -EAGAIN, "the reader of %s accepts no data", json->path);
        if (size > 0 && json->needs_newline)
            json->needs_newline = false;
        else if (size > 0)
            consume_bytes(json, size);
    }
    return NTC_OK;
}

static int flush_lines(export_output_t *output, ntc_error_t *err)
{
    json_output_t *json = (json_output_t *)output;
    fflush(json->stream);
    int ret = json->fd < 0 ? open_file(json, err) : NTC_OK;
    if (ret == NTC_OK)
        ret = write_buffer(json, err);
    if (ret != NTC_OK && ret != -EAGAIN)
        close_file(json);
    return ret;
}

/* A pipe stays open, because its reader would see the end of the file. */
static void reopen_file(export_output_t *output)
{
    json_output_t *json = (json_output_t *)output;
    if (json->is_regular_file)
        close_file(json);
}

static void add_record(export_output_t *output, const flow_record_t *record)
{
    flow_record_t row = *record;
    row.ground_truth = record->label_source == LABEL_SOURCE_RULE ? record->predicted_class : nullptr;
    record_write(((json_output_t *)output)->writer, &row, writer_write_row);
}

static void add_lines(export_output_t *output, const char *lines)
{
    fputs(lines, ((json_output_t *)output)->stream);
}

static void destroy_output(export_output_t *output)
{
    json_output_t *json = (json_output_t *)output;
    close_file(json);
    writer_finish(json->writer);
    fclose(json->stream);
    g_string_free(json->buffer, true);
    g_free(json->path);
    g_free(json);
}

static ssize_t append_to_string(void *string, const char *data, size_t size)
{
    g_string_append_len(string, data, (gssize)size);
    return (ssize_t)size;
}

int json_output_new(const char *path, export_output_t **out, ntc_error_t *err)
{
    int ret = output_file_check_not_input(path, err);
    if (ret != NTC_OK)
        return ret;
    g_autoptr(GString) buffer = g_string_new(nullptr);
    FILE *stream = fopencookie(buffer, "w", (cookie_io_functions_t){ .write = append_to_string });
    if (!stream)
        return ntc_fail(err, NTC_ENOMEM, "out of memory");
    __fsetlocking(stream, FSETLOCKING_BYCALLER);
    json_output_t *json = g_new(json_output_t, 1);
    *json = (json_output_t){ .output = { add_record, add_lines, flush_lines, reopen_file, destroy_output },
                             .path = g_strdup(path),
                             .buffer = g_steal_pointer(&buffer),
                             .stream = stream,
                             .writer = writer_new_json(stream) };
    ret = open_file(json, err);
    if (ret != NTC_OK && ret != -ENOSPC && ret != -EDQUOT && ret != -ENXIO) {
        destroy_output(&json->output);
        return ret;
    }
    *out = &json->output;
    return NTC_OK;
}
