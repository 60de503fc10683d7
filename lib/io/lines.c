#include "io/lines.h"

#include <glib.h>
#include <inttypes.h>
#include <string.h>

#include "io/stream.h"

enum {
    HEAD_BYTES = 256 << 10
};

struct line_reader {
    char *path;
    stream_t *stream;
    GString *buffer;
    size_t start; /* Offset of the next line in `buffer`. */
    uint64_t line_number;
    bool at_eof, after_cr;
};

/** Discards the lines already returned and appends the next block of the stream. */
static int refill_buffer(line_reader_t *reader, ntc_error_t *err)
{
    const uint8_t *block = nullptr;
    ssize_t size = stream_read_block(reader->stream, &block, err);
    if (size < 0)
        return (int)size;
    g_string_erase(reader->buffer, 0, (gssize)reader->start);
    g_string_append_len(reader->buffer, (const char *)block, size);
    reader->start = 0;
    reader->at_eof = size == 0;
    return NTC_OK;
}

static size_t get_byte_order_mark_length(const line_reader_t *reader)
{
    return strncmp(reader->buffer->str + reader->start, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

int line_reader_open(const char *path, line_reader_t **out, ntc_error_t *err)
{
    line_reader_t *reader = g_new0(line_reader_t, 1);
    reader->path = g_strdup(path);
    reader->buffer = g_string_new(nullptr);
    int ret = stream_open(path, &reader->stream, err);
    while (ret == NTC_OK && !reader->at_eof && reader->buffer->len < HEAD_BYTES)
        ret = refill_buffer(reader, err);
    if (ret != NTC_OK) {
        line_reader_close(reader);
        return ret;
    }
    reader->start = get_byte_order_mark_length(reader);
    *out = reader;
    return NTC_OK;
}

line_reader_t *line_reader_from_text(const char *name, const char *text)
{
    line_reader_t reader = { .path = g_strdup(name), .buffer = g_string_new(text), .at_eof = true };
    return g_memdup2(&reader, sizeof(reader));
}

void line_reader_close(line_reader_t *reader)
{
    if (!reader)
        return;
    stream_close(reader->stream);
    g_string_free(reader->buffer, TRUE);
    g_free(reader->path);
    g_free(reader);
}

/** Reads until the buffer contains the complete next line, and sets *length to its length. */
static int buffer_next_line(line_reader_t *reader, size_t *length, ntc_error_t *err)
{
    const GString *buffer = reader->buffer;
    for (*length = 0;;) {
        if (reader->after_cr && reader->start < buffer->len) {
            reader->start += buffer->str[reader->start] == '\n';
            reader->after_cr = false;
        }
        *length += strcspn(buffer->str + reader->start + *length, "\r\n");
        if (*length > LINE_MAX_BYTES)
            return ntc_fail(err, NTC_ELIMIT, "%s, line %" PRIu64 ": longer than the limit of %d MiB",
                            reader->path, reader->line_number + 1, LINE_MAX_BYTES >> 20);
        if (reader->start + *length < buffer->len || reader->at_eof)
            return NTC_OK;
        int ret = refill_buffer(reader, err);
        if (ret != NTC_OK)
            return ret;
    }
}

int line_reader_next(line_reader_t *reader, line_t *line, ntc_error_t *err)
{
    size_t length;
    int ret = buffer_next_line(reader, &length, err);
    if (ret != NTC_OK)
        return ret;
    size_t mark_length = get_byte_order_mark_length(reader); /* Concatenated files each have one. */
    reader->start += mark_length;
    length -= mark_length;
    if (reader->start == reader->buffer->len)
        return 0;

    *line = (line_t){ reader->buffer->str + reader->start, length, ++reader->line_number };
    reader->start += length;
    if (reader->start == reader->buffer->len)
        return 1;
    if (line->text[length] == '\0')
        return ntc_fail(err, NTC_EINPUT,
                        "%s, line %" PRIu64 ": contains a NUL byte (binary or UTF-16 file); save it as "
                        "UTF-8 text",
                        reader->path, line->number);
    reader->after_cr = line->text[length] == '\r';
    line->text[length] = '\0';
    reader->start++;
    return 1;
}

const char *line_reader_peek_head(const line_reader_t *reader)
{
    return reader->buffer->str + reader->start;
}

const char *line_reader_get_path(const line_reader_t *reader)
{
    return reader->path;
}

double line_reader_get_progress(const line_reader_t *reader)
{
    uint64_t size = reader->stream ? stream_get_size(reader->stream) : 0;
    return size ? (double)stream_get_position(reader->stream) / (double)size : 0;
}
